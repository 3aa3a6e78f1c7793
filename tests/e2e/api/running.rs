//! Starting and stopping, handles, listeners and dead letters.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::json;
use swiftwater::{Error, ErrorKind, Result};
use swiftwater_tests::eventually;

use super::*;

/// Adds a flow, and a sink of the same name, that writes `100 / n` for each `n` of `numbers`.
fn divide(pipeline: &mut Pipeline, name: &str, numbers: &[i64]) -> (MemorySource, MemorySink) {
    let (source, sink) = (MemorySource::new("n BIGINT", 1).unwrap(), MemorySink::new());
    push(&source, numbers);
    pipeline.create_sink(name, sink.clone()).unwrap();
    pipeline.append_flow(name, name, quotients(pipeline, &source));
    (source, sink)
}

fn quotients(pipeline: &Pipeline, numbers: &MemorySource) -> Stream {
    pipeline.read_stream(numbers.clone()).unwrap().select(["100 / n AS q"]).unwrap()
}

fn push(source: &MemorySource, numbers: &[i64]) {
    numbers.iter().for_each(|n| source.push_json(0, &[&json!({"n": n}).to_string()]).unwrap());
}

#[derive(Clone, Default)]
struct Diary(Arc<Mutex<Vec<String>>>);

impl Diary {
    fn has(&self, entry: &str) -> bool {
        self.0.lock().iter().any(|known| known == entry)
    }
}

impl Listener for Diary {
    fn on_started(&self, event: &FlowEvent) {
        self.0.lock().push(format!("{} started", event.name));
    }

    fn on_progress(&self, progress: &Progress) {
        self.0.lock().push(format!("{} read {}", progress.name, progress.num_input_rows));
    }

    fn on_idle(&self, event: &FlowEvent) {
        self.0.lock().push(format!("{} idle", event.name));
    }

    fn on_terminated(&self, event: &FlowEvent, error: Option<&Error>) {
        self.0.lock().push(format!("{} ended {:?}", event.name, error.map(Error::kind)));
    }
}

#[tokio::test]
async fn a_handle_follows_its_flow_from_start_to_stop() -> Result<()> {
    let mut pipeline = Pipeline::new("test");
    let (source, sink) = divide(&mut pipeline, "flow", &[1]);
    let running = pipeline.start().await?;
    let flow = running.flow("flow").unwrap();
    assert!(flow.is_active() && flow.explain().contains("RealTime") && running.flow("other").is_none());

    push(&source, &[4]);
    running.process_all_available().await?;
    assert_eq!(sink.json_rows(), [json!({"q": 100}), json!({"q": 25})]);

    running.stop().await?;
    assert_eq!((flow.is_active(), flow.status().message.as_str(), flow.exception()), (false, "Stopped", None));
    assert_eq!(flow.recent_progress().iter().map(|report| report.sink.num_output_rows).sum::<u64>(), 2);
    assert_eq!(flow.last_progress().unwrap().lag(), Some(0));
    Ok(())
}

#[tokio::test]
async fn listeners_hear_of_start_idleness_progress_and_end() -> Result<()> {
    let (mut pipeline, diary, reports) = (Pipeline::new("test"), Diary::default(), Arc::new(Mutex::new(Vec::new())));
    let (source, _) = divide(&mut pipeline, "flow", &[]);
    let seen = reports.clone();
    pipeline.add_listener(diary.clone()).report_every(Duration::from_millis(20));
    pipeline.on_progress(move |report| seen.lock().push(serde_json::to_value(report).unwrap()));

    let running = pipeline.start().await?;
    assert_eq!(diary.0.lock()[0], "flow started");
    eventually("an idle event", async || diary.has("flow idle")).await;
    push(&source, &[5]);
    eventually("a report", async || diary.has("flow read 1")).await;
    running.stop().await?;
    assert_eq!(diary.0.lock().last().unwrap(), "flow ended None");
    let has_latency = |report: &Value| report["latencies"]["e2eLatencyMs"]["P99"].as_f64() > Some(0.0);
    assert!(reports.lock().iter().any(has_latency), "{reports:?}");
    Ok(())
}

#[tokio::test]
async fn a_restart_goes_on_from_the_checkpoint_and_a_full_refresh_does_not() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let mut pipeline = Pipeline::new("test").storage(folder.path());
    let (source, sink) = divide(&mut pipeline, "flow", &[1]);
    let first = pipeline.start().await?;
    eventually("the first row", async || sink.json_rows().len() == 1).await;
    first.stop().await?;

    push(&source, &[2]);
    let second = pipeline.start_with(DRAIN).await?;
    second.await_termination().await?;
    assert_eq!(sink.json_rows(), [json!({"q": 100}), json!({"q": 50})]);
    let (first, second) = (&first.flows()[0], &second.flows()[0]);
    assert!(first.id() == second.id() && first.run_id() != second.run_id());

    pipeline.start_with(RunOptions { full_refresh: true, ..DRAIN }).await?.await_termination().await?;
    assert_eq!(sink.json_rows().len(), 4);
    Ok(())
}

#[tokio::test]
async fn one_flows_failure_leaves_the_others_running_and_is_the_outcome() -> Result<()> {
    let (mut pipeline, diary) = (Pipeline::new("test"), Diary::default());
    let (source, sink) = divide(&mut pipeline, "sound", &[1]);
    divide(&mut pipeline, "broken", &[1, 0]);
    pipeline.add_listener(diary.clone());
    // Spawning shows that a pipeline can run on any task.
    let running = tokio::spawn(async move { pipeline.start().await }).await.unwrap()?;
    let sound = running.flow("sound").unwrap();
    let outlive = async {
        running.flow("broken").unwrap().await_termination().await.unwrap_err();
        push(&source, &[2]);
        sound.process_all_available().await.unwrap();
        assert!(sound.is_active() && sink.json_rows().len() == 2);
        sound.stop().await.unwrap();
    };
    let (outcome, ()) = tokio::join!(running.await_termination(), outlive);
    assert_eq!(outcome.as_ref().map_err(Error::kind), Err(ErrorKind::BadRow));
    assert_refused(outcome, &["flow `broken`", "offset 1"]);
    assert!(diary.has("sound ended None") && diary.has("broken ended Some(BadRow)"), "{:?}", diary.0);
    Ok(())
}

#[tokio::test]
async fn a_flow_that_cannot_start_stops_those_before_it() -> Result<()> {
    let (folder, diary) = (tempfile::tempdir().unwrap(), Diary::default());
    let mut earlier = pipeline().await.storage(folder.path());
    earlier.create_sink("out", MemorySink::new())?;
    earlier.append_flow("second", "out", earlier.sql("SELECT * FROM payments")?);
    drain(&earlier).await?;

    let mut pipeline = Pipeline::new("test").storage(folder.path());
    divide(&mut pipeline, "first", &[]);
    divide(&mut pipeline, "second", &[]);
    pipeline.add_listener(diary.clone());
    assert_refused(pipeline.start().await, &["flow `second`", "positions for source `payments`"]);
    assert!(diary.has("first ended None"), "{:?}", diary.0);
    Ok(())
}

#[tokio::test]
async fn a_bad_row_can_be_skipped_or_set_aside() -> Result<()> {
    let mut pipeline = Pipeline::new("test");
    let numbers = source("n BIGINT", &[r#"{"n": 1}"#, r#"{"n": 0}"#, r#"{"n": 2}"#]);
    let [skipping, careful, letters] = [(); 3].map(|()| MemorySink::new());
    pipeline.create_sink("skipping", skipping.clone())?;
    pipeline.create_sink("careful", careful.clone())?;
    pipeline.create_sink("letters", letters.clone())?;
    pipeline.append_flow("skips", "skipping", quotients(&pipeline, &numbers)).on_bad_row(OnBadRow::Skip);
    pipeline.append_flow("keeps", "careful", quotients(&pipeline, &numbers)).dead_letter("letters");
    drain(&pipeline).await?;

    assert_eq!(skipping.json_rows(), [json!({"q": 100}), json!({"q": 50})]);
    assert_eq!(careful.json_rows(), skipping.json_rows());
    let [letter] = &letters.json_rows()[..] else { panic!("expected one dead letter") };
    assert_eq!(
        json!([letter["flow"], letter["source_offset"], letter["row_values"]]),
        json!(["keeps", 1, r#"{"n":0}"#])
    );

    pipeline.append_flow("loops", "letters", quotients(&pipeline, &numbers)).dead_letter("letters");
    assert_refused(pipeline.check().await, &["both the flow's rows and its dead letters"]);
    Ok(())
}

#[tokio::test]
async fn state_is_refused_once_the_fields_of_a_struct_have_changed_places() -> Result<()> {
    for (key, aggregate) in [("at", "count(*)"), ("id", "count(DISTINCT at)"), ("id", "first_value(at)")] {
        let storage = tempfile::tempdir().unwrap();
        let run = async |fields: &str| {
            let mut pipeline = Pipeline::new("test").storage(&storage);
            let points = source(&format!("id INT, at STRUCT<{fields}>"), &[r#"{"at": {"x": 1, "y": 2}}"#]);
            let groups = pipeline.read_stream(points)?.group_by([key]).agg([aggregate])?;
            pipeline.create_sink("out", MemorySink::new())?;
            pipeline.update_flow("flow", "out", groups);
            drain(&pipeline).await
        };
        run("x: INT, y: INT").await?;
        assert_refused(run("y: INT, x: INT").await, &["STRUCT<x: INT, y: INT>", "STRUCT<y: INT, x: INT>"]);
    }
    Ok(())
}
