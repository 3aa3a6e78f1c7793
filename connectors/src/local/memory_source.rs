//! A stream that the program feeds, for tests and experiments.

use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use parking_lot::Mutex;
use swiftwater_engine::time::now_micros;
use swiftwater_engine::{
    Batch, Error, FlowContext, OpenSource, Output, Positions, Read, ReadRequest, Reader, Result, Source, Tag, Tracker,
};

use super::cursor::{Cursor, Cursors};
use crate::formats::{JsonDecoder, parse_schema};

const TOPIC: &str = "memory";

/// Keeps every row that it is given, so a restarted flow can read them again. Clones share the rows.
///
/// Each push reaches the flow as one batch, whatever its size.
#[derive(Clone)]
pub struct MemorySource {
    schema: SchemaRef,
    log: Arc<Mutex<Log>>,
}

struct Log {
    partitions: Vec<Vec<Push>>,
    waiting: Vec<Waker>,
}

struct Push {
    rows: RecordBatch,
    /// The offset after the last row.
    end: i64,
    time: i64,
}

impl MemorySource {
    /// `schema` is spelled like `id BIGINT, name STRING`.
    pub fn new(schema: &str, partitions: usize) -> Result<Self> {
        Self::with_schema(parse_schema(schema)?, partitions)
    }

    pub fn with_schema(schema: SchemaRef, partitions: usize) -> Result<Self> {
        if partitions == 0 {
            return Err(Error::invalid("a memory source needs at least one partition"));
        }
        let log = Log { partitions: (0..partitions).map(|_| Vec::new()).collect(), waiting: Vec::new() };
        Ok(Self { schema, log: Arc::new(Mutex::new(log)) })
    }

    /// Adds rows whose columns have the schema's types, in its order.
    pub fn push(&self, partition: usize, rows: RecordBatch) -> Result<()> {
        let rows = RecordBatch::try_new(self.schema.clone(), rows.columns().to_vec())
            .map_err(|cause| Error::invalid(format!("the rows do not fit the memory source: {cause}")))?;
        let Log { partitions, waiting } = &mut *self.log.lock();
        let pushes = partitions.get_mut(partition);
        let pushes = pushes.ok_or_else(|| Error::invalid(format!("the memory source has no partition {partition}")))?;
        pushes.push(Push { end: end_of(pushes) + rows.num_rows() as i64, rows, time: now_micros() });
        waiting.drain(..).for_each(Waker::wake);
        Ok(())
    }

    /// Adds one row for each JSON object, or none at all if one is malformed.
    pub fn push_json(&self, partition: usize, objects: &[&str]) -> Result<()> {
        let mut decoder = JsonDecoder::new(self.schema.fields())?;
        for (index, object) in objects.iter().enumerate() {
            decoder.push(object.as_bytes()).map_err(|cause| Error::invalid(format!("object {index}: {cause}")))?;
        }
        self.push(partition, RecordBatch::try_new(self.schema.clone(), decoder.finish())?)
    }
}

fn end_of(pushes: &[Push]) -> i64 {
    pushes.last().map_or(0, |push| push.end)
}

#[async_trait]
impl Source for MemorySource {
    fn describe(&self) -> String {
        TOPIC.to_owned()
    }

    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    async fn open(&self, _: &FlowContext, request: ReadRequest) -> Result<OpenSource> {
        let partitions = self.log.lock().partitions.len();
        let reader =
            |cursors| Box::new(MemoryReader { log: self.log.clone(), columns: request.columns.clone(), cursors }) as _;
        let readers = Cursors::deal(TOPIC, partitions, &request).map(reader).collect();
        Ok(OpenSource { readers, tracker: Arc::new(self.clone()) })
    }
}

#[async_trait]
impl Tracker for MemorySource {
    async fn latest(&self) -> Result<Positions> {
        Ok((0..).zip(&self.log.lock().partitions).map(|(number, pushes)| (TOPIC, number, end_of(pushes))).collect())
    }
}

struct MemoryReader {
    log: Arc<Mutex<Log>>,
    columns: Vec<usize>,
    cursors: Cursors,
}

impl Reader for MemoryReader {
    fn read_until(&mut self, end: Option<Positions>) -> Result<()> {
        self.cursors.read_until(end);
        Ok(())
    }

    fn poll_read(&mut self, cx: &mut Context<'_>, _max_rows: usize, output: &mut Output) -> Poll<Result<Read>> {
        if self.cursors.reached_end() {
            return Poll::Ready(Ok(Read::ReachedEnd));
        }
        let mut log = self.log.lock();
        let Some(batch) = self.cursors.unfinished().find_map(|cursor| log.read(cursor)) else {
            log.waiting.retain(|waker| !waker.will_wake(cx.waker()));
            log.waiting.push(cx.waker().clone());
            return Poll::Pending;
        };
        output.emit(Batch { rows: batch.rows.project(&self.columns)?, tags: batch.tags });
        Poll::Ready(Ok(Read::More))
    }

    fn positions(&self) -> Positions {
        self.cursors.positions()
    }
}

impl Log {
    /// What is left of the push that the cursor is in.
    fn read(&self, Cursor { partition, unread }: &mut Cursor) -> Option<Batch> {
        let pushes = &self.partitions[partition.number() as usize];
        let push = pushes.get(pushes.partition_point(|push| push.end <= unread.start))?;
        let (offsets, now) = (unread.start..push.end.min(unread.end), now_micros());
        let skipped = push.rows.num_rows() - (push.end - offsets.start) as usize;
        unread.start = offsets.end;
        let tags: Vec<_> = offsets.map(|offset| Tag::new(*partition, offset, push.time, now)).collect();
        Some(Batch { rows: push.rows.slice(skipped, tags.len()), tags })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn each_push_is_one_batch_from_the_saved_position_on() {
        let source = MemorySource::new("n INT", 1).unwrap();
        [3, 1, 4].into_iter().try_for_each(|rows| source.push_json(0, &vec!["{}"; rows])).unwrap();
        let resume = Some([(TOPIC, 0, 1)].into_iter().collect());
        let request = ReadRequest { name: "numbers".into(), columns: Vec::new(), parallelism: 1, resume };
        let mut reader = source.open(&FlowContext::new("p", "f"), request).await.unwrap().readers.remove(0);
        reader.read_until(None).unwrap();
        let mut output = Output::default();
        while reader.poll_read(&mut Context::from_waker(Waker::noop()), 1, &mut output).is_ready() {}
        assert_eq!(output.batches.iter().map(Batch::len).collect::<Vec<_>>(), [2, 1, 4]);
        assert_eq!(reader.positions(), source.latest().await.unwrap());
    }
}
