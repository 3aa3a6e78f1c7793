//! A stream that is read a page at a time, in real flows.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::json;
use swiftwater::ErrorKind;
use swiftwater_tests::{Folder, eventually_eq};

use super::*;

/// Pages of two JSON objects.
#[derive(Clone, Default)]
struct Ledger {
    lines: Arc<Mutex<Vec<String>>>,
    committed: Arc<Mutex<usize>>,
    is_stuck: bool,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Bookmark {
    line: usize,
}

#[async_trait]
impl SimpleSource for Ledger {
    type Offset = Bookmark;

    fn describe(&self) -> String {
        "ledger".to_owned()
    }

    fn schema(&self) -> SchemaRef {
        parse_schema("id BIGINT").unwrap()
    }

    fn poll_interval(&self) -> Duration {
        Duration::from_millis(5)
    }

    async fn initial_offset(&self) -> Result<Bookmark> {
        Ok(Bookmark { line: 0 })
    }

    async fn read(&self, start: &Bookmark) -> Result<Page<Bookmark>> {
        assert!(start.line >= *self.committed.lock(), "a committed line was asked for");
        let (lines, mut decoder) = (self.lines.lock(), JsonDecoder::new(self.schema().fields())?);
        let end = lines.len().min(start.line + 2);
        let decode =
            |line: &String| decoder.push(line.as_bytes()).err().map(|why| (line.clone().into(), why.to_string()));
        let rejected = lines[start.line..end].iter().filter_map(decode).collect();
        let next = Bookmark { line: if self.is_stuck { start.line } else { end } };
        Ok(Page {
            rejected,
            ..Page::new(RecordBatch::try_new(self.schema(), decoder.finish())?, next, end < lines.len())
        })
    }

    async fn commit(&self, end: &Bookmark) -> Result<()> {
        *self.committed.lock() = end.line;
        Ok(())
    }
}

impl Ledger {
    fn add(&self, ids: impl IntoIterator<Item = i64>) {
        self.lines.lock().extend(ids.into_iter().map(|id| json!({ "id": id }).to_string()));
    }

    fn copy(&self, storage: &Folder, out: &MemorySink, trigger: Trigger) -> Result<Pipeline> {
        let mut pipeline = Pipeline::new("ledger").storage(storage.path());
        let lines = pipeline.read_stream(Simple::new(self.clone()))?;
        pipeline.create_sink("out", out.clone())?;
        pipeline.append_flow("copy", "out", lines).trigger(trigger);
        Ok(pipeline)
    }
}

fn ids(sink: &MemorySink) -> Vec<i64> {
    sink.json_rows().iter().map(|row| row["id"].as_i64().unwrap()).collect()
}

#[tokio::test]
async fn every_trigger_goes_on_from_the_offset_that_another_left() -> Result<()> {
    let (ledger, storage, out) = (Ledger::default(), Folder::new("simple"), MemorySink::new());
    let every = Trigger::ProcessingTime(Duration::from_millis(10));
    for (round, trigger) in (0..).zip([Trigger::default(), Trigger::AvailableNow, every, Trigger::Once]) {
        let end = round * 7 + 7;
        ledger.add(round * 7..end);
        let running = ledger.copy(&storage, &out, trigger)?.start().await?;
        match trigger {
            Trigger::AvailableNow | Trigger::Once => running.await_termination().await?,
            _ => running.process_all_available().await.and(running.stop().await)?,
        }
        assert_eq!(ids(&out), Vec::from_iter(0..end));
        assert_eq!(*ledger.committed.lock(), end as usize);
    }
    Ok(())
}

#[tokio::test]
async fn a_real_time_flow_finds_new_rows_and_sets_bad_ones_aside() -> Result<()> {
    let (ledger, out, dead) = (Ledger::default(), MemorySink::new(), MemorySink::new());
    let mut pipeline = Pipeline::new("ledger");
    let lines = pipeline.read_stream(Simple::new(ledger.clone()))?;
    pipeline.create_sink("out", out.clone())?;
    pipeline.create_sink("dead", dead.clone())?;
    pipeline.append_flow("copy", "out", lines).dead_letter("dead");
    let running = pipeline.start().await?;
    ledger.add([1]);
    eventually_eq([1], async || ids(&out)).await;
    ledger.lines.lock().push("two".to_owned());
    ledger.add([3]);
    eventually_eq([1, 3], async || ids(&out)).await;
    running.stop().await?;
    let letters = dead.json_rows();
    assert_eq!((letters.len(), &letters[0]["source_value"]), (1, &json!("dHdv")));
    Ok(())
}

#[tokio::test]
async fn an_offset_that_stands_still_stops_the_flow() -> Result<()> {
    let (ledger, storage, out) =
        (Ledger { is_stuck: true, ..Ledger::default() }, Folder::new("simple"), MemorySink::new());
    ledger.add([1]);
    let running = ledger.copy(&storage, &out, Trigger::default())?.start().await?;
    assert_has(&running.await_termination().await.unwrap_err().to_string(), "does not move the offset on");
    assert_eq!(ids(&out), [0; 0]);
    Ok(())
}

#[tokio::test]
async fn the_checkpoint_of_another_kind_of_source_is_refused() -> Result<()> {
    let (storage, out) = (Folder::new("simple"), MemorySink::new());
    let mut earlier = Pipeline::new("ledger").storage(storage.path());
    let rows = earlier.read_stream(MemorySource::new("id BIGINT", 1)?)?;
    earlier.create_sink("out", out.clone())?;
    earlier.append_flow("copy", "out", rows);
    earlier.start().await?.stop().await?;
    let refusal = Ledger::default().copy(&storage, &out, Trigger::default())?.start().await.unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::Checkpoint, "{refusal}");
    Ok(())
}
