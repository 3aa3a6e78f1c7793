//! A source's schema, and the making of the columns that a query asks for.

use std::ops::Range;
use std::sync::Arc;
use std::task::{Context, Poll};

use arrow::array::{ArrayRef, StringArray, TimestampMicrosecondArray, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::{DataType, Field};
use swiftwater_engine::time::now_micros;
use swiftwater_engine::{BadRow, Batch, Output, Partition, Result, Tag};

use super::api::shard_id;
use super::page::Page;
use crate::OptionReader;
use crate::formats::messages::{MessageFormat, Origin, Selection};
use crate::formats::{Pushed, ReadFormat, ValueDecoder, timestamp_type};

/// What Kinesis itself knows of a record.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Key,
    Data,
    Stream,
    Shard,
    Sequence,
    Arrival,
}

const PARTS: [(&str, Part); 6] = [
    ("partitionKey", Part::Key),
    ("data", Part::Data),
    ("stream", Part::Stream),
    ("shardId", Part::Shard),
    ("sequenceNumber", Part::Sequence),
    ("approximateArrivalTimestamp", Part::Arrival),
];

pub type Format = MessageFormat<Part>;

impl Format {
    /// `stream` names a registry's subject.
    pub fn read(options: &mut OptionReader, stream: Option<&str>) -> Self {
        let value = ReadFormat::read(options, stream);
        let column = |(name, part): (&str, Part)| {
            let name = if value.is_some() { format!("_{name}") } else { name.to_owned() };
            let data_type = match part {
                Part::Data => DataType::Binary,
                Part::Arrival => timestamp_type(),
                _ => DataType::Utf8,
            };
            (Field::new(name, data_type, part == Part::Key), part)
        };
        let parts = PARTS.into_iter().filter(|(_, part)| value.is_none() || *part != Part::Data).map(column).collect();
        Self::new(value, parts, "Kinesis'", options)
    }
}

pub type Columns = Selection<Part>;

impl Columns {
    pub fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<()>> {
        self.decoder.as_mut().map_or(Poll::Ready(Ok(())), |decoder| decoder.poll_ready(cx))
    }

    /// Returns the first row that it did not read, which is within `rows` if one waits for [`Columns::poll_ready`].
    pub fn read(
        &mut self,
        page: &Page,
        mut rows: Range<usize>,
        shard: Partition,
        output: &mut Output,
    ) -> Result<usize> {
        let (read_time, mut tags, mut kept) =
            (now_micros(), Vec::with_capacity(rows.len()), Vec::with_capacity(rows.len()));
        for row in rows.clone() {
            let (stamp, data) = (page.stamps[row], page.data.value(row));
            let tag = Tag::new(shard, stamp.offset, stamp.arrival, read_time);
            match self.decoder.as_mut().map_or(Ok(Pushed::Row), |decoder| decoder.push(Some(data))) {
                Ok(Pushed::Row) => {
                    tags.push(tag);
                    kept.push(row as u32);
                }
                Ok(Pushed::Nothing) => {}
                Ok(Pushed::NotYet) => {
                    rows.end = row;
                    break;
                }
                Err(malformed) => {
                    let reason = format!("sequence number {}: {malformed}", page.sequences.value(row));
                    output.reject(BadRow::message(tag, Some(page.keys.value(row).as_bytes()), Some(data), reason));
                }
            }
        }
        if !tags.is_empty() {
            output.emit(self.finish(page, &kept.into(), tags)?);
        }
        Ok(rows.end)
    }

    fn finish(&mut self, page: &Page, rows: &UInt32Array, tags: Vec<Tag>) -> Result<Batch> {
        let fields = self.decoder.as_mut().map(ValueDecoder::finish).unwrap_or_default();
        let repeated = |text: &str| -> ArrayRef { Arc::new(StringArray::new_repeated(text, tags.len())) };
        let column = |origin: &Origin<Part>| match origin {
            Origin::Field(position) => Ok(fields[*position].clone()),
            Origin::Part(Part::Key) => take(&page.keys, rows, None),
            Origin::Part(Part::Data) => take(&page.data, rows, None),
            Origin::Part(Part::Sequence) => take(&page.sequences, rows, None),
            Origin::Part(Part::Stream) => Ok(repeated(&tags[0].partition.topic())),
            Origin::Part(Part::Shard) => Ok(repeated(&shard_id(tags[0].partition.number()))),
            Origin::Part(Part::Arrival) => {
                let times = TimestampMicrosecondArray::from_iter_values(tags.iter().map(|tag| tag.bus_time));
                Ok(Arc::new(times.with_data_type(timestamp_type())) as ArrayRef)
            }
        };
        let columns = self.origins.iter().map(column).collect::<Result<_, _>>()?;
        Batch::new(self.schema.clone(), columns, tags)
    }
}
