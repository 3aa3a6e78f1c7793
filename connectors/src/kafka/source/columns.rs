//! A source's schema, and the builders that turn messages into the columns that a query asks for.

use std::sync::Arc;
use std::task::{Context, Poll};

use arrow::array::{
    ArrayBuilder, ArrayRef, BinaryBuilder, Int32Array, Int32Builder, Int64Array, ListBuilder, StringBuilder,
    StructBuilder, TimestampMicrosecondBuilder,
};
use arrow::datatypes::{DataType, Field, Fields, SchemaRef};
use swiftwater_engine::{BadRow, Batch, Output, Partition, Result, Tag};

use crate::OptionReader;
use crate::formats::messages::{MessageFormat, Origin, Selection};
use crate::formats::{Pushed, ReadFormat, ValueDecoder, timestamp_type};
use crate::kafka::ffi::Message;

/// What Kafka itself knows of a message.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Key,
    Value,
    Topic,
    Partition,
    Offset,
    Timestamp,
    TimestampType,
    Headers,
}

const SPARK_COLUMNS: &[(&str, Part)] = &[
    ("key", Part::Key),
    ("value", Part::Value),
    ("topic", Part::Topic),
    ("partition", Part::Partition),
    ("offset", Part::Offset),
    ("timestamp", Part::Timestamp),
    ("timestampType", Part::TimestampType),
    ("headers", Part::Headers),
];

const HIDDEN_COLUMNS: &[(&str, Part)] = &[
    ("_key", Part::Key),
    ("_topic", Part::Topic),
    ("_partition", Part::Partition),
    ("_offset", Part::Offset),
    ("_timestamp", Part::Timestamp),
    ("_headers", Part::Headers),
];

impl Part {
    fn field(self, name: &str) -> Field {
        let (data_type, nullable) = match self {
            Self::Key | Self::Value => (DataType::Binary, true),
            Self::Topic => (DataType::Utf8, false),
            Self::Partition | Self::TimestampType => (DataType::Int32, false),
            Self::Offset => (DataType::Int64, false),
            Self::Timestamp => (timestamp_type(), true),
            Self::Headers => (DataType::new_list(DataType::Struct(header_fields()), true), true),
        };
        Field::new(name, data_type, nullable)
    }
}

fn header_fields() -> Fields {
    vec![Field::new("key", DataType::Utf8, true), Field::new("value", DataType::Binary, true)].into()
}

pub type Format = MessageFormat<Part>;

impl Format {
    /// `topic` names a registry's subject.
    pub fn read(options: &mut OptionReader, topic: Option<&str>) -> Self {
        let with_headers = options.flag("includeHeaders").unwrap_or(false);
        let value = ReadFormat::read(options, topic);
        let raw_columns = &SPARK_COLUMNS[..SPARK_COLUMNS.len() - usize::from(!with_headers)];
        let parts = if value.is_some() { HIDDEN_COLUMNS } else { raw_columns };
        Self::new(value, parts.iter().map(|&(name, part)| (part.field(name), part)).collect(), "Kafka's", options)
    }

    /// Builders for the `wanted` columns of the schema, and no others.
    pub fn columns(&self, wanted: &[usize]) -> Result<Columns> {
        let Selection { schema, origins, decoder } = self.select(wanted)?;
        let wants = |part| origins.contains(&Origin::Part(part));
        Ok(Columns {
            schema,
            decoder,
            keys: wants(Part::Key).then(BinaryBuilder::new),
            values: wants(Part::Value).then(BinaryBuilder::new),
            timestamps: wants(Part::Timestamp)
                .then(|| TimestampMicrosecondBuilder::new().with_data_type(timestamp_type())),
            timestamp_types: wants(Part::TimestampType).then(Int32Builder::new),
            headers: wants(Part::Headers).then(|| ListBuilder::new(StructBuilder::from_fields(header_fields(), 0))),
            tags: Vec::new(),
            origins,
        })
    }
}

/// The batch that is being read.
pub struct Columns {
    schema: SchemaRef,
    origins: Vec<Origin<Part>>,
    decoder: Option<ValueDecoder>,
    keys: Option<BinaryBuilder>,
    values: Option<BinaryBuilder>,
    timestamps: Option<TimestampMicrosecondBuilder>,
    timestamp_types: Option<Int32Builder>,
    headers: Option<ListBuilder<StructBuilder>>,
    tags: Vec<Tag>,
}

impl Columns {
    /// Returns `false` for a message that must wait for [`Columns::poll_ready`], and be pushed again.
    #[inline]
    #[must_use]
    pub fn push(&mut self, message: &Message, partition: Partition, read_time: i64, output: &mut Output) -> bool {
        let (millis, timestamp_type) = message.timestamp();
        let timestamp = millis.checked_mul(1000).filter(|_| millis != -1);
        let tag = Tag::new(partition, message.offset(), timestamp.unwrap_or(read_time), read_time);
        match self.decoder.as_mut().map_or(Ok(Pushed::Row), |decoder| decoder.push(message.value())) {
            Ok(Pushed::Row) => self.push_parts(message, tag, timestamp, timestamp_type),
            Ok(Pushed::Nothing) => {}
            Ok(Pushed::NotYet) => return false,
            Err(malformed) => output.reject(BadRow::message(tag, message.key(), message.value(), malformed)),
        }
        true
    }

    pub fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<()>> {
        self.decoder.as_mut().map_or(Poll::Ready(Ok(())), |decoder| decoder.poll_ready(cx))
    }

    #[inline]
    fn push_parts(&mut self, message: &Message, tag: Tag, timestamp: Option<i64>, timestamp_type: i32) {
        self.tags.push(tag);
        if let Some(keys) = &mut self.keys {
            keys.append_option(message.key());
        }
        if let Some(values) = &mut self.values {
            values.append_option(message.value());
        }
        if let Some(timestamps) = &mut self.timestamps {
            timestamps.append_option(timestamp);
        }
        if let Some(types) = &mut self.timestamp_types {
            types.append_value(timestamp_type);
        }
        if let Some(headers) = &mut self.headers {
            push_headers(headers, message);
        }
    }

    pub fn finish(&mut self, output: &mut Output) -> Result<()> {
        if self.tags.is_empty() {
            return Ok(());
        }
        // The next batch is likely to be of this one's size, and growing a buffer means copying it.
        let next_tags = Vec::with_capacity(self.tags.len());
        let tags = std::mem::replace(&mut self.tags, next_tags);
        let fields = self.decoder.as_mut().map(ValueDecoder::finish).unwrap_or_default();
        let mut columns: Vec<ArrayRef> = Vec::with_capacity(self.origins.len());
        for origin in self.origins.clone() {
            let repeated = self.origins[..columns.len()].iter().position(|earlier| *earlier == origin);
            columns.push(match (origin, repeated) {
                (_, Some(earlier)) => columns[earlier].clone(),
                (Origin::Field(position), _) => fields[position].clone(),
                (Origin::Part(part), _) => self.finish_part(part, &tags).expect("a wanted part has a builder"),
            });
        }
        output.emit(Batch::new(self.schema.clone(), columns, tags)?);
        Ok(())
    }

    fn finish_part(&mut self, part: Part, tags: &[Tag]) -> Option<ArrayRef> {
        Some(match part {
            Part::Key => finish_bytes(self.keys.as_mut()?),
            Part::Value => finish_bytes(self.values.as_mut()?),
            Part::Topic => topics(tags),
            Part::Partition => Arc::new(Int32Array::from_iter_values(tags.iter().map(|tag| tag.partition.number()))),
            Part::Offset => Arc::new(Int64Array::from_iter_values(tags.iter().map(|tag| tag.offset))),
            Part::Timestamp => Arc::new(self.timestamps.as_mut()?.finish()),
            Part::TimestampType => Arc::new(self.timestamp_types.as_mut()?.finish()),
            Part::Headers => Arc::new(self.headers.as_mut()?.finish()),
        })
    }
}

fn finish_bytes(builder: &mut BinaryBuilder) -> ArrayRef {
    let bytes = builder.values_slice().len();
    let next = BinaryBuilder::with_capacity(builder.len(), bytes + bytes / 8);
    Arc::new(std::mem::replace(builder, next).finish())
}

fn topics(tags: &[Tag]) -> ArrayRef {
    let mut topics = StringBuilder::with_capacity(tags.len(), 0);
    for run in tags.chunk_by(|a, b| a.partition == b.partition) {
        topics.append_value_n(run[0].partition.topic(), run.len());
    }
    Arc::new(topics.finish())
}

fn push_headers(lists: &mut ListBuilder<StructBuilder>, message: &Message) {
    let (entries, mut any) = (lists.values(), false);
    for (name, value) in message.headers() {
        entries.field_builder::<StringBuilder>(0).expect("made from `header_fields`").append_value(name);
        entries.field_builder::<BinaryBuilder>(1).expect("made from `header_fields`").append_option(value);
        entries.append(true);
        any = true;
    }
    lists.append(any);
}
