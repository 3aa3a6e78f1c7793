//! Rows made up at a steady rate: a `timestamp`, and a `value` that counts from 0.
//!
//! Each row is fixed by the schedule and the time of the first start. Both are spelled in the name of the topic, so
//! the checkpoint holds them and a restarted flow makes the same rows again.

mod schedule;

use std::num::{NonZeroU16, NonZeroU32};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use arrow::array::{Int64Array, RecordBatch, TimestampMicrosecondArray};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use async_trait::async_trait;
use schedule::Schedule;
use swiftwater_engine::time::now_micros;
use swiftwater_engine::{
    Batch, Error, FlowContext, OpenSource, Output, Positions, Read, ReadRequest, Reader, Result, Source, Tag, Tracker,
};
use tokio::time::Sleep;

use super::cursor::{Cursor, Cursors};
use crate::formats::timestamp_type;
use crate::{IntoSource, Options};

/// The options of a rate source. By default it makes one row a second.
#[derive(Clone, Debug, Default)]
pub struct Rate(Options);

impl Rate {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn rows_per_second(self, rows: u32) -> Self {
        self.option("rowsPerSecond", rows)
    }
}

crate::with_options!(Rate);

impl IntoSource for Rate {
    fn into_source(self) -> Result<Arc<dyn Source>> {
        let mut options = self.0.reader();
        let schedule = Schedule {
            rows_per_second: options.number("rowsPerSecond").unwrap_or(NonZeroU32::MIN),
            ramp_up: options.duration("rampUpTime").unwrap_or_default(),
            partitions: options.number("numPartitions").unwrap_or(NonZeroU16::MIN),
        };
        options.finish()?;
        let fields =
            vec![Field::new("timestamp", timestamp_type(), false), Field::new("value", DataType::Int64, false)];
        Ok(Arc::new(RateSource { schedule, schema: Arc::new(Schema::new(fields)) }))
    }
}

struct RateSource {
    schedule: Schedule,
    schema: SchemaRef,
}

#[async_trait]
impl Source for RateSource {
    fn describe(&self) -> String {
        self.schedule.describe()
    }

    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    async fn open(&self, _: &FlowContext, request: ReadRequest) -> Result<OpenSource> {
        let prefix = format!("{} since ", self.describe());
        let start = match request.resume.iter().flat_map(Positions::iter).next() {
            None => now_micros(),
            Some((saved, ..)) => saved.strip_prefix(&prefix).and_then(|start| start.parse().ok()).ok_or_else(|| {
                Error::checkpoint(format!(
                    "the checkpoint is of `{saved}`, but the source is now `{}`",
                    self.describe()
                ))
                .with_help("put the options back, or start again with `--full-refresh`")
            })?,
        };
        let topic = format!("{prefix}{start}");
        let stream = Arc::new(Stream { schedule: self.schedule, schema: self.schema(), topic, start });
        let reader = |cursors| {
            Box::new(RateReader { stream: stream.clone(), columns: request.columns.clone(), cursors, timer: None }) as _
        };
        let readers =
            Cursors::deal(&stream.topic, self.schedule.partitions.get().into(), &request).map(reader).collect();
        Ok(OpenSource { readers, tracker: stream })
    }
}

/// A schedule that has started.
struct Stream {
    schedule: Schedule,
    schema: SchemaRef,
    topic: String,
    start: i64,
}

impl Stream {
    fn next_due(&self, cursor: &Cursor) -> i64 {
        let value = self.schedule.value_at(cursor.partition.number(), cursor.unread.start);
        self.start.saturating_add(self.schedule.due(value))
    }

    fn batch(&self, tags: Vec<Tag>, columns: &[usize]) -> Result<Batch> {
        let times = TimestampMicrosecondArray::from_iter_values(tags.iter().map(|tag| tag.bus_time));
        let values = tags.iter().map(|tag| self.schedule.value_at(tag.partition.number(), tag.offset));
        let (times, values) = (times.with_data_type(timestamp_type()), Int64Array::from_iter_values(values));
        let rows = RecordBatch::try_new(self.schema.clone(), vec![Arc::new(times), Arc::new(values)])?;
        Ok(Batch { rows: rows.project(columns)?, tags })
    }
}

#[async_trait]
impl Tracker for Stream {
    async fn latest(&self) -> Result<Positions> {
        let elapsed = now_micros() - self.start;
        let partitions = 0..self.schedule.partitions.get().into();
        Ok(partitions.map(|partition| (&self.topic, partition, self.schedule.rows_due(partition, elapsed))).collect())
    }
}

struct RateReader {
    stream: Arc<Stream>,
    columns: Vec<usize>,
    cursors: Cursors,
    /// Wakes the reader when its next row is due.
    timer: Option<Pin<Box<Sleep>>>,
}

impl Reader for RateReader {
    fn read_until(&mut self, end: Option<Positions>) -> Result<()> {
        self.cursors.read_until(end);
        Ok(())
    }

    fn poll_read(&mut self, cx: &mut Context<'_>, max_rows: usize, output: &mut Output) -> Poll<Result<Read>> {
        let (now, mut tags) = (now_micros(), Vec::new());
        for cursor in self.cursors.unfinished() {
            while tags.len() < max_rows
                && !cursor.unread.is_empty()
                && let due = self.stream.next_due(cursor)
                && due <= now
            {
                tags.push(Tag::new(cursor.partition, cursor.unread.start, due, now));
                cursor.unread.start += 1;
            }
        }
        if !tags.is_empty() {
            output.emit(self.stream.batch(tags, &self.columns)?);
            return Poll::Ready(Ok(Read::More));
        }
        let Some(due) = self.cursors.unfinished().map(|cursor| self.stream.next_due(cursor)).min() else {
            return Poll::Ready(Ok(Read::ReachedEnd));
        };
        let wait = Duration::from_micros(due.abs_diff(now));
        ready!(self.timer.insert(Box::pin(tokio::time::sleep(wait))).as_mut().poll(cx));
        Poll::Ready(Ok(Read::More))
    }

    fn positions(&self) -> Positions {
        self.cursors.positions()
    }
}
