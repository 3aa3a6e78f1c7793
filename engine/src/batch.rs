//! Rows on their way through a flow, each with a tag that says where and when it came from.

use std::fmt;
use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, BooleanArray, RecordBatch, RecordBatchOptions, UInt32Array};
use arrow::compute::{concat_batches, filter_record_batch, take_arrays};
use arrow::datatypes::SchemaRef;
use parking_lot::RwLock;

use crate::Result;
use crate::time::{NO_WATERMARK, format_time, now_micros};

/// One partition of a source's topic, interned so that every row can name it cheaply.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Partition {
    topic: u32,
    number: i32,
}

static TOPICS: LazyLock<RwLock<Vec<Arc<str>>>> = LazyLock::new(RwLock::default);

static TIMERS: LazyLock<Partition> = LazyLock::new(|| Partition::new("(timer)", -1));

impl Partition {
    /// Takes a lock: call it once a partition, not once a row.
    pub fn new(topic: &str, number: i32) -> Self {
        let mut topics = TOPICS.write();
        let index = topics.iter().position(|known| **known == *topic).unwrap_or_else(|| {
            topics.push(topic.into());
            topics.len() - 1
        });
        Self { topic: index as u32, number }
    }

    pub fn topic(self) -> Arc<str> {
        TOPICS.read()[self.topic as usize].clone()
    }

    pub fn number(self) -> i32 {
        self.number
    }
}

/// What travels beside a row. An output row inherits the tag of the input row that caused it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tag {
    pub partition: Partition,
    pub offset: i64,
    /// When the message was written to the bus, in microseconds since 1970.
    pub bus_time: i64,
    /// When the flow read it, likewise.
    pub read_time: i64,
    /// The watermark of the row's partition when the row was read. Judging lateness by it as well as by the
    /// operator's own makes the verdict the same whatever the batches, and in a replay.
    pub watermark: i64,
    /// The row says that its key has left the result. Only sinks with a key receive such rows.
    pub deleted: bool,
}

impl Tag {
    pub fn new(partition: Partition, offset: i64, bus_time: i64, read_time: i64) -> Self {
        Self { partition, offset, bus_time, read_time, watermark: NO_WATERMARK, deleted: false }
    }

    /// For a row that time caused, such as a timer's or a closed window's, `overdue` microseconds ago.
    pub fn of_timer(overdue: i64) -> Self {
        let now = now_micros();
        Self::new(*TIMERS, -1, now.saturating_sub(overdue), now)
    }
}

impl fmt::Display for Partition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "topic {}, partition {}", self.topic(), self.number)
    }
}

impl fmt::Display for Tag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.partition == *TIMERS {
            return write!(f, "a timer that was due at {}", format_time(self.bus_time));
        }
        write!(f, "{}, offset {}", self.partition, self.offset)
    }
}

/// Arrow rows and one tag for each.
#[derive(Clone, Debug)]
pub struct Batch {
    pub rows: RecordBatch,
    pub tags: Vec<Tag>,
}

impl Batch {
    /// Works with no columns too, as `count(*)` needs.
    pub fn new(schema: SchemaRef, columns: Vec<ArrayRef>, tags: Vec<Tag>) -> Result<Self> {
        let options = RecordBatchOptions::new().with_row_count(Some(tags.len()));
        Ok(Self { rows: RecordBatch::try_new_with_options(schema, columns, &options)?, tags })
    }

    pub fn len(&self) -> usize {
        self.tags.len()
    }

    pub fn is_empty(&self) -> bool {
        self.tags.is_empty()
    }

    /// The memory that the batch keeps alive.
    pub fn bytes(&self) -> usize {
        self.rows.get_array_memory_size() + size_of_val(&*self.tags)
    }

    pub fn slice(&self, offset: usize, len: usize) -> Self {
        Self { rows: self.rows.slice(offset, len), tags: self.tags[offset..offset + len].to_vec() }
    }

    /// The rows at `indices`, which may repeat and hold no nulls.
    pub fn take(&self, indices: &UInt32Array) -> Result<Self> {
        let tags = indices.values().iter().map(|&row| self.tags[row as usize]).collect();
        Self::new(self.rows.schema(), take_arrays(self.rows.columns(), indices, None)?, tags)
    }

    /// The rows where `keep` is true; null counts as false.
    pub fn filter(mut self, keep: &BooleanArray) -> Result<Self> {
        let mut kept = keep.iter();
        self.tags.retain(|_| kept.next() == Some(Some(true)));
        Ok(Self { rows: filter_record_batch(&self.rows, keep)?, tags: self.tags })
    }

    /// Joins at least one batch, all of one schema.
    pub fn concat(mut batches: Vec<Batch>) -> Result<Self> {
        if batches.len() == 1 {
            return Ok(batches.remove(0));
        }
        let rows = concat_batches(batches[0].rows.schema_ref(), batches.iter().map(|batch| &batch.rows))?;
        Ok(Self { rows, tags: batches.into_iter().flat_map(|batch| batch.tags).collect() })
    }
}
