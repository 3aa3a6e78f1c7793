//! The order of the runs, and keeping the servers up for runs by hand.

use anyhow::{Context, Result, ensure};
use swiftwater_tests::{Folder, connect};

use crate::engine::{Binaries, Engine, Places};
use crate::input::PARTITIONS;
use crate::measure::{Pace, Run};
use crate::options::{Options, Test};
use crate::output::create_totals_table;
use crate::report::{self, Verdict};
use crate::servers::Servers;
use crate::workload::{Answers, COPY, Target, windows};

pub async fn run(options: &Options) -> Result<()> {
    let round = one_round(options);
    ensure!(!round.is_empty(), "none of these engines has any of these workloads in any of these tests");
    for engine in options.engines.iter().filter(|&&engine| round.iter().any(|run| run.engine == engine)) {
        engine.prepare()?;
    }
    let needs_database = round.iter().any(|run| run.workload.target == Target::Table);
    let servers = Servers::open(options.brokers.as_deref(), options.database_url.as_deref(), needs_database).await;
    if options.brokers.is_none() {
        warm_broker(&servers, options.broker_warm_up).await?;
    }

    let (mut outcomes, total) = (Vec::new(), round.len() * options.repeats as usize);
    for run in round.iter().cycle().take(total) {
        let outcome = run.measure(&servers, &options.binaries).await?;
        eprintln!("[{}/{total}] {outcome}", outcomes.len() + 1);
        report::append(&options.results, &outcome)?;
        outcomes.push(outcome);
    }
    print!("{}", report::table(&outcomes));
    let failures = outcomes.iter().filter(|outcome| matches!(outcome.verdict, Verdict::Failed(_))).count();
    ensure!(failures == 0, "{failures} of {total} runs failed");
    Ok(())
}

/// Each run once. Engines vary fastest, so that those that are compared meet the machine in the same mood.
fn one_round(options: &Options) -> Vec<Run> {
    let rates_of = |&test: &Test| match test {
        Test::Latency => options.rates.iter().map(|&rate| (test, rate)).collect(),
        _ => vec![(test, 0)],
    };
    let mut round = Vec::new();
    for (test, rate) in options.tests.iter().flat_map(rates_of) {
        for &workload in options.workloads.iter().filter(|workload| workload.tests.contains(&test)) {
            let takes_part = |engine: &&Engine| {
                workload.engines.contains(engine) && (test.is_contest() || **engine == Engine::Swiftwater)
            };
            for &engine in options.engines.iter().filter(takes_part) {
                let (rows, warm_up) = (options.rows(engine, workload), options.warm_up(engine, workload));
                let pace = match (test, &workload.answers) {
                    (Test::Drain, Answers::PerPayment(_)) => Pace::Drain { rows },
                    (Test::Drain, Answers::Few { .. }) => Pace::Whole { rows: windows::whole(rows) },
                    (Test::Latency, _) => Pace::Steady { rate, warm_up, seconds: options.seconds },
                    (Test::Timers, _) => Pace::Timers,
                    (Test::Idle, _) => Pace::Idle,
                    (Test::Blocked, _) => Pace::Blocked { rows },
                };
                let run = |tuning| Run { engine, tuning, workload, pace };
                if engine == Engine::Bare && test == Test::Drain {
                    round.extend(options.bare.iter().copied().map(Some).map(run));
                } else {
                    round.push(run(None));
                }
            }
        }
    }
    round
}

/// The broker is a JVM too. Without this, the first engine would pay for its compilation.
async fn warm_broker(servers: &Servers, seconds: u64) -> Result<()> {
    if seconds > 0 {
        eprintln!("Warming the broker for {seconds} s");
        let pace = Pace::Steady { rate: 40_000, warm_up: 0, seconds };
        Run { engine: Engine::Relay, tuning: None, workload: &COPY, pace }
            .measure(servers, &Binaries::default())
            .await?;
    }
    Ok(())
}

/// Prints the environment for the files in `examples/`, and waits for Ctrl-C.
pub async fn serve(rows: u64, broker_warm_up: u64) -> Result<()> {
    let servers = Servers::open(None, None, true).await;
    warm_broker(&servers, broker_warm_up).await?;
    let backlog = servers.backlog(rows).await?;
    let places = Places { servers: &servers, input: &backlog, output: "by_hand", folder: Folder::new("serve") };
    // Nobody deletes this topic between runs, so the broker keeps it small.
    let limits = [("segment.bytes", "268435456"), ("retention.bytes", "268435456"), ("file.delete.delay.ms", "0")];
    servers.broker.create_topic(places.output, PARTITIONS, &limits).await;
    let url = servers.database_url.as_deref().context("no database")?;
    create_totals_table(&connect(url).await, places.output).await?;

    for (name, value) in places.environment() {
        println!("export {name}='{value}'");
    }
    eprintln!("Ready. By hand:  swiftwater run examples/totals.toml --available-now --full-refresh");
    eprintln!("To measure:      benches/run --brokers {} --database-url {url}", servers.broker.brokers());
    Ok(tokio::signal::ctrl_c().await?)
}
