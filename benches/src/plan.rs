//! The runs that the flags ask for.

use crate::engine::Engine::{self, Bare, Flink, Spark, Streams, Swiftwater, SwiftwaterRust, SwiftwaterWatched};
use crate::input::PRIMER;
use crate::measure::{Pace, Run, Schedule, Setting};
use crate::options::{Options, Test};
use crate::workload::{Answers, Workload, windows};

/// Rows a second where a test has one rate.
const RATE: u64 = 10_000;
const BIG_STATE_RATE: u64 = 50_000;
/// Low, so that a soak can share the machine.
const SOAK_RATE: u64 = 2000;
const EXACTLY_ONCE: Setting = Setting::ExactlyOnce { interval_ms: 100 };

/// Each run once. Engines vary fastest, so that those that are compared meet the machine in the same mood.
pub fn one_round(options: &Options) -> Vec<Run> {
    let mut round = Vec::new();
    for &chosen in &options.tests {
        for (test, rate, setting) in cases(chosen, options) {
            for &workload in options.workloads.iter().filter(|workload| workload.tests.contains(&chosen)) {
                let takes_part = |engine: &&Engine| workload.engines.contains(engine) && takes(**engine, test, setting);
                for &engine in options.engines.iter().filter(takes_part) {
                    let pace = pace(test, rate, engine, workload, options);
                    let run = |tuning| Run { test, engine, tuning, workload, pace, setting };
                    let tunings = match (engine, test) {
                        (Bare, Test::Drain) => &options.bare[..],
                        _ if engine.is_peer() => &options.peers[..],
                        _ => &[],
                    };
                    round.extend(tunings.is_empty().then(|| run(None)));
                    round.extend(tunings.iter().copied().map(Some).map(run));
                }
            }
        }
    }
    round
}

/// The tables that a test fills: what is measured, at what rate, and how.
fn cases(test: Test, options: &Options) -> Vec<(Test, u64, Setting)> {
    match test {
        Test::Latency => options.rates.iter().map(|&rate| (test, rate, Setting::Usual)).collect(),
        Test::ExactlyOnce => {
            options.intervals.iter().map(|&interval_ms| (test, RATE, Setting::ExactlyOnce { interval_ms })).collect()
        }
        Test::Recovery => vec![(test, RATE, EXACTLY_ONCE)],
        Test::Soak => vec![(test, SOAK_RATE, EXACTLY_ONCE)],
        Test::Steady => vec![(test, options.first_rate, Setting::Usual)],
        Test::BigState => vec![(test, BIG_STATE_RATE, Setting::Usual)],
        Test::Distant => vec![(Test::Drain, 0, Setting::Distant), (Test::Latency, RATE, Setting::Distant)],
        Test::Drain | Test::Untuned | Test::Timers | Test::Idle | Test::Blocked => vec![(test, 0, Setting::Usual)],
    }
}

fn takes(engine: Engine, test: Test, setting: Setting) -> bool {
    match (test, setting) {
        (Test::Drain | Test::Latency, Setting::Usual) => true,
        _ if matches!(engine, SwiftwaterRust | SwiftwaterWatched) => false,
        (Test::Latency, _) => !engine.is_peer(),
        (Test::ExactlyOnce, _) => matches!(engine, Swiftwater | Flink | Streams),
        (Test::Steady, _) => engine != Spark,
        (Test::Timers | Test::Idle | Test::Blocked | Test::Recovery | Test::Soak, _) => engine == Swiftwater,
        (Test::Drain | Test::Untuned | Test::BigState | Test::Distant, _) => true,
    }
}

fn pace(test: Test, rate: u64, engine: Engine, workload: &Workload, options: &Options) -> Pace {
    let (rows, warm_up) = (options.rows(test, engine, workload), options.warm_up(test, engine, workload));
    let live = |primer, seconds| Pace::Live(Schedule { primer, rate, warm_up, seconds });
    let every_key = workload.shape.users.min(rows);
    match (test, &workload.answers) {
        (Test::Drain | Test::Untuned | Test::Distant, Answers::PerPayment(_)) => Pace::Drain { rows },
        (Test::Drain | Test::Untuned | Test::Distant, Answers::Few { .. }) => {
            Pace::Whole { rows: windows::whole(rows) }
        }
        (Test::Timers, _) => Pace::Timers,
        (Test::Idle, _) => Pace::Idle,
        (Test::Blocked, _) => Pace::Blocked { rows },
        (Test::Latency | Test::ExactlyOnce, _) => live(PRIMER, options.seconds),
        (Test::Steady, _) => live(PRIMER, options.step_seconds),
        (Test::Soak, _) => live(PRIMER, options.soak_seconds),
        (Test::Recovery, _) => live(every_key, 3),
        (Test::BigState, _) => live(every_key, options.checkpoints * 10),
    }
}
