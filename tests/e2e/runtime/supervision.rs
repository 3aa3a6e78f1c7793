//! Which failures restart a flow, and what a restart keeps.

use std::convert::Infallible;
use std::fs;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use swiftwater::engine::{FlowContext, FlowStatus, Sink, SinkInput, SinkPlan, SinkQueue, Work, Writer};
use swiftwater::prelude::*;
use swiftwater::{Error, ErrorKind, Result};
use swiftwater_tests::{Folder, Process, Signal, eventually};

use super::{Bench, COUNT_BY_KEY, finish};
use crate::cli::swiftwater;

/// A sink that fails with the `fault` while there is one, and counts the rows that it stores otherwise.
#[derive(Clone, Default)]
struct Flaky {
    fault: Arc<Mutex<Option<Error>>>,
    rows: Arc<Mutex<usize>>,
}

impl Flaky {
    fn go_away(&self) {
        *self.fault.lock() = Some(Error::unavailable("the sink is away"));
    }

    fn check(&self) -> Result<()> {
        self.fault.lock().clone().map_or(Ok(()), Err)
    }

    /// Copies the bench's events here.
    fn pipeline(&self, bench: &Bench, mut pipeline: Pipeline, trigger: Trigger) -> Pipeline {
        let events = pipeline.read_stream(bench.events.clone()).unwrap();
        pipeline.create_sink("out", self.clone()).unwrap();
        pipeline.report_every(Duration::from_millis(20)).append_flow("flow", "out", events).trigger(trigger);
        pipeline
    }
}

#[async_trait]
impl Sink for Flaky {
    async fn plan(&self, _: &SinkInput) -> Result<Box<dyn SinkPlan>> {
        Ok(Box::new(self.clone()))
    }
}

#[async_trait]
impl SinkPlan for Flaky {
    fn describe(&self) -> String {
        "flaky".to_owned()
    }

    /// Lets a first start through, so that a test can have the very first row fail.
    async fn open(&self, flow: &FlowContext, count: usize) -> Result<Vec<Box<dyn Writer>>> {
        if flow.restarts > 0 {
            self.check()?;
        }
        Ok((0..count).map(|_| Box::new(self.clone()) as _).collect())
    }
}

#[async_trait(?Send)]
impl Writer for Flaky {
    async fn run(self: Box<Self>, mut queue: SinkQueue) -> Result<Infallible> {
        loop {
            if let Work::Rows(parcel) = queue.next().await {
                self.check()?;
                *self.rows.lock() += parcel.batch().len();
                parcel.confirm();
            }
        }
    }
}

fn with_storage(bench: &Bench) -> Pipeline {
    Pipeline::new("runtime").storage(bench.storage.path())
}

/// A flow whose sink has gone away, once a restart has failed too.
async fn waiting_to_restart(bench: &Bench, sink: &Flaky, options: RunOptions) -> FlowHandle {
    let running = sink.pipeline(bench, with_storage(bench), Trigger::default()).start_with(options).await.unwrap();
    let flow = running.flows()[0].clone();
    bench.push("ann");
    flow.process_all_available().await.unwrap();
    sink.go_away();
    bench.push("bob");
    eventually("a report", async || flow.last_progress().is_some_and(|report| report.restarts > 0)).await;
    flow
}

#[tokio::test]
async fn a_passing_failure_restarts_the_flow_visibly_from_its_checkpoint_and_repeats_no_full_refresh() {
    let (bench, sink) = (Bench::new(), Flaky::default());
    let flow = waiting_to_restart(&bench, &sink, RunOptions { full_refresh: true, available_now: false }).await;
    let report = flow.last_progress().unwrap();
    assert!(flow.is_active() && flow.status().message.contains("the sink is away"), "{flow:?}");
    assert!(report.troubles[0].starts_with("restart ") && report.lag().is_none(), "{report:?}");

    *sink.fault.lock() = None;
    flow.process_all_available().await.unwrap();
    assert!(!flow.status().message.contains("restart"), "{flow:?}");
    flow.stop().await.unwrap();
    assert_eq!(*sink.rows.lock(), 2);
    let last = flow.last_progress().unwrap();
    assert_eq!((last.id, last.run_id, last.restarts), (report.id, report.run_id, flow.status().restarts));
}

#[tokio::test]
async fn a_flow_that_waits_to_restart_keeps_its_folder_and_stops_when_asked() {
    let (bench, sink) = (Bench::new(), Flaky::default());
    let flow = waiting_to_restart(&bench, &sink, RunOptions::default()).await;
    assert!(bench.drain(COUNT_BY_KEY).await.unwrap_err().message().contains("in use"));

    let restarts = flow.status().restarts;
    let error = flow.stop().await.unwrap_err();
    assert_eq!(error.message(), "flow `flow`: stopped while waiting to restart: the sink is away");
    assert_eq!(flow.status().restarts, restarts, "the stop waited for the pause to end");
}

#[tokio::test]
async fn a_restart_ends_at_a_permanent_failure_and_never_starts_afresh() {
    let (bench, sink) = (Bench::new(), Flaky::default());
    let flow = waiting_to_restart(&bench, &sink, RunOptions::default()).await;
    *sink.fault.lock() = Some(Error::external("the sink was dropped"));
    assert_eq!(flow.await_termination().await.unwrap_err().message(), "flow `flow`: the sink was dropped");

    let (bench, sink) = (Bench::new(), Flaky::default());
    let flow = waiting_to_restart(&bench, &sink, RunOptions::default()).await;
    let is_paused = |status: FlowStatus| status.message.starts_with(&format!("restart {} ", status.restarts + 1));
    eventually("a pause", async || is_paused(flow.status())).await;
    fs::rename(bench.storage.path().join("flow"), bench.storage.path().join("elsewhere")).unwrap();
    fs::create_dir(bench.storage.path().join("flow")).unwrap();
    assert!(flow.await_termination().await.unwrap_err().message().contains("was removed while the flow ran"));
}

#[tokio::test]
async fn a_job_gives_up_and_a_flow_with_no_storage_is_never_restarted() {
    let (bench, sink) = (Bench::new(), Flaky::default());
    bench.push("ann");
    sink.go_away();
    for (pipeline, trigger, restarts, verdict) in [
        (with_storage(&bench), Trigger::AvailableNow, 3, "gave up after 3 restarts: the sink is away"),
        (with_storage(&bench), Trigger::Once, 3, "gave up after 3 restarts: the sink is away"),
        (Pipeline::new("runtime"), Trigger::default(), 0, "not restarted"),
    ] {
        let running = sink.pipeline(&bench, pipeline, trigger).start().await.unwrap();
        let error = running.await_termination().await.unwrap_err();
        assert!(error.kind() == ErrorKind::Unavailable && error.message().contains(verdict), "{error}");
        assert_eq!(running.flows()[0].status().restarts, restarts);
    }
}

#[tokio::test]
async fn state_is_exact_after_the_checkpoint_disk_was_full() {
    let bench = Bench::new();
    let running = bench.pipeline(COUNT_BY_KEY, |flow| flow).start().await.unwrap();
    bench.push("ann");
    running.process_all_available().await.unwrap();

    // The next manifest is written through this link, to a device that is always full.
    let newest = bench.files("manifest-").remove(0);
    let digits: String = newest.file_name().unwrap().to_string_lossy().matches(char::is_numeric).collect();
    let next = format!("manifest-{:012}.json.partial", digits.parse::<u64>().unwrap() + 1);
    std::os::unix::fs::symlink("/dev/full", newest.with_file_name(next)).unwrap();
    bench.push("ann");
    finish(&running).await;
    assert_eq!(running.flows()[0].status().restarts, 1);
    assert_eq!(bench.files("state-").len(), 2, "the failed checkpoint's file is cleared away");

    bench.push("ann");
    bench.drain(COUNT_BY_KEY).await.unwrap();
    assert_eq!(bench.count_of("ann"), 3);
}

#[tokio::test]
async fn a_failed_flow_is_logged_at_once_and_fails_the_run_at_its_end() {
    let folder = Folder::new("two-flows");
    let pipeline = r#"
        sources.ticks = { format = "rate", rowsPerSecond = 50 }
        sinks.out.format = "console"
        flows.broken = { target = "out", sql = "SELECT 1 / (value - value) AS never FROM ticks" }
        flows.sound = { target = "out", sql = "SELECT value FROM ticks" }
    "#;
    folder.write("p.toml", pipeline);
    let mut run = Process::spawn(&mut swiftwater(&folder, &["run", "p.toml"]));
    run.wait_for_output("ERROR flow `broken`").await;
    let rows = run.stdout().lines().count();
    run.wait_until("more rows", async |run| run.stdout().lines().count() > rows + 10).await;
    assert_eq!(run.stop(Signal::SIGTERM).await.code(), Some(1));
}
