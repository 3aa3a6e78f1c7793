use chrono::Utc;

use super::*;
use crate::progress::{ActorProgress, FailureProgress, StageKind, StageProgress, StepProgress, Tally};
use crate::{FlowContext, Routing};

/// Each actor's rows, load and backpressure.
type Actors<'a> = &'a [(u64, f64, f64)];

const CALM: Actors = &[(500, 0.1, 0.0), (500, 0.1, 0.0)];
const WAITING: Actors = &[(500, 0.1, 0.85), (500, 0.1, 0.85)];
const BUSY: Actors = &[(500, 0.99, 0.0), (500, 0.99, 0.0)];

/// A source, an aggregate and a sink, which read 1,000 rows a second.
fn report(lag: i64, actors: [Actors; 3]) -> Progress {
    let mut tally = Tally::of(Vec::new());
    tally.sources.entry("orders".to_owned()).or_default().latest = Some([("t", 0, lag)].into_iter().collect());
    let mut report = tally.report_since(&Tally::of(Vec::new()), &FlowContext::new("p", "f"), "Postgres");
    (report.rows.read, report.processed_rows_per_second) = (1000, 1000.0);
    report.stages = vec![
        StageProgress::without_steps(StageKind::Source, "orders".into(), Vec::new(), &Routing::Forward),
        StageProgress::without_steps(StageKind::Shuffle, "stage 2".into(), vec![0], &Routing::ByKey(vec![0])),
        StageProgress::without_steps(StageKind::Sink, "Postgres".into(), vec![1], &Routing::Forward),
    ];
    report.stages[1].steps.push(StepProgress { description: "aggregate".into(), ..StepProgress::default() });
    for (stage, actors) in report.stages.iter_mut().zip(actors) {
        stage.actors.extend(actors.iter().map(|&(rows_in, load, backpressure)| ActorProgress {
            rows_in,
            load,
            backpressure,
        }));
    }
    report
}

fn cause(lag: i64, actors: [Actors; 3]) -> (Cause, Option<usize>) {
    let Diagnosis { cause, stage, .. } = Diagnosis::of(&report(lag, actors), &Signs::default());
    (cause, stage)
}

#[test]
fn the_last_stage_that_others_wait_for_is_the_bottleneck() {
    assert_eq!(
        Diagnosis::of(&report(25_000, [WAITING, WAITING, BUSY]), &Signs { gain: -500.0, ..Signs::default() }).sentence,
        "The bottleneck is the sink (Postgres), which is busy 99% of the time; the lag is 25 thousand and growing."
    );
    assert_eq!(cause(25_000, [WAITING, BUSY, CALM]), (Cause::BusyOperator, Some(1)));
    assert_eq!(cause(25_000, [BUSY, CALM, CALM]), (Cause::Source, Some(0)));
}

#[test]
fn one_actor_with_nearly_all_rows_has_a_hot_key() {
    assert_eq!(cause(25_000, [WAITING, &[(950, 0.99, 0.0), (50, 0.1, 0.0)], CALM]), (Cause::HotKey, Some(1)));
}

#[test]
fn a_flow_that_lags_with_time_to_spare_waits_for_its_source_or_its_trigger() {
    assert_eq!(cause(25_000, [CALM; 3]), (Cause::Source, Some(0)));
    let between_triggers = Signs { has_rested: true, ..Signs::default() };
    assert_eq!(Diagnosis::of(&report(25_000, [CALM; 3]), &between_triggers).health, Health::Healthy);
}

#[test]
fn a_lag_in_bytes_is_weighed_against_the_bytes_that_were_read() {
    let mut report = Progress { batch_duration: 1000.0, ..report(225_000, [CALM; 3]) };
    report.sources[0].end_offset.set("t", 0, 200_000);
    assert_eq!(report.lag(), Some(25_000));
    assert_eq!(Diagnosis::of(&report, &Signs::default()).health, Health::Healthy);
}

#[test]
fn backpressure_without_lag_is_no_cause_for_alarm() {
    assert_eq!(cause(20, [WAITING, WAITING, &[(1000, 0.8, 0.0)]]), (Cause::None, None));
}

#[test]
fn a_sink_that_buffers_is_named_before_any_lag_builds_up() {
    let after = |millis| {
        let signs = Signs { time_in_sink: Duration::from_millis(millis), ..Signs::default() };
        Diagnosis::of(&report(0, [CALM; 3]), &signs)
    };
    assert_eq!((after(50).cause, after(3500).stage), (Cause::None, Some(2)));
    assert_eq!(after(3500).sentence, "The bottleneck is the sink (Postgres), which takes 3 s to acknowledge a row.");
}

#[test]
fn a_shrinking_lag_comes_with_an_estimate() {
    let signs = Signs { gain: 500.0, ..Signs::default() };
    assert!(
        Diagnosis::of(&report(25_000, [BUSY, CALM, CALM]), &signs).sentence.ends_with("will be gone in about 50 s.")
    );
}

#[test]
fn a_restart_loop_comes_before_all_else_and_a_past_failure_is_forgotten() {
    let last_failure = Some(FailureProgress { timestamp: Utc::now(), reason: "no disk".into() });
    let report = Progress { last_failure, restarts: 4, ..report(25_000, [WAITING, WAITING, BUSY]) };
    let looping = Diagnosis::of(&report, &Signs { fails_often: true, ..Signs::default() });
    assert_eq!(looping.sentence, "The flow keeps failing, with 4 restarts so far: no disk.");
    assert_eq!(Diagnosis::of(&report, &Signs::default()).cause, Cause::SlowSink);
}

#[test]
fn a_flow_that_skips_many_rows_is_not_healthy() {
    let skipping = |num_bad_rows| Diagnosis::of(&Progress { num_bad_rows, ..report(0, [CALM; 3]) }, &Signs::default());
    assert_eq!((skipping(3).health, skipping(900).cause), (Health::Healthy, Cause::BadRows));
}
