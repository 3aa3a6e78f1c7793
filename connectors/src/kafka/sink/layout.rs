//! Which columns become which parts of a message.

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, Int32Array, ListArray, RecordBatch, StringArray};
use arrow::compute::{CastOptions, can_cast_types, cast, cast_with_options};
use arrow::datatypes::{DataType, Field, Schema};
use swiftwater_engine::{Error, Result, RowKind, SinkInput};

use super::KafkaSink;
use crate::formats::{Encoded, Malformed, ValueEncoder, WriteFormat, type_name};
use crate::kafka::ffi::Header;
use crate::suggest;

pub struct Layout {
    value: Value,
    key: Option<usize>,
    topic: Option<usize>,
    partition: Option<usize>,
    headers: Option<usize>,
}

enum Value {
    Column(usize),
    WholeRow(Box<ValueEncoder>),
}

impl Layout {
    pub fn new(sink: &KafkaSink, input: &SinkInput) -> Result<Self> {
        let layout = match &sink.format {
            Some(format) => Self::whole_rows(sink, format, &input.schema)?,
            None if input.kind == RowKind::DeadLetters => Self::whole_rows(sink, &WriteFormat::json(), &input.schema)?,
            None => Self::raw(sink, &input.schema)?,
        };
        if sink.topic.is_none() && layout.topic.is_none() {
            return Err(Error::invalid("option `topic` is required")
                .with_help("only without `valueFormat` may a `topic` column take its place"));
        }
        Ok(layout)
    }

    fn whole_rows(sink: &KafkaSink, format: &WriteFormat, schema: &Schema) -> Result<Self> {
        let key = sink.key_column.as_deref().map(|name| {
            let is_text = |found: &DataType| !found.is_nested() && can_cast_types(found, &DataType::Utf8);
            let key = column(schema, name, "one value, not a nested one", |found| is_bytes(found) || is_text(found))?;
            key.ok_or_else(|| missing(schema, name))
        });
        let key = key.transpose().map_err(|error| error.context("option `keyColumn`").for_option("keyColumn"))?;
        let value = Value::WholeRow(format.encoder(schema.fields())?.into());
        Ok(Self { value, key, topic: None, partition: None, headers: None })
    }

    fn raw(sink: &KafkaSink, schema: &Schema) -> Result<Self> {
        if sink.key_column.is_some() {
            return Err(Error::invalid("option `keyColumn` needs `valueFormat`").for_option("keyColumn"));
        }
        let value = column(schema, "value", "STRING or BINARY", is_bytes)?.ok_or_else(|| {
            missing(schema, "value").with_help("add one, or set `valueFormat = \"json\"` to write the whole row")
        })?;
        let topic = || column(schema, "topic", "STRING", |found| found.is_string());
        Ok(Self {
            value: Value::Column(value),
            key: column(schema, "key", "STRING or BINARY", is_bytes)?,
            topic: if sink.topic.is_some() { None } else { topic()? },
            partition: column(schema, "partition", "INT", |found| found.is_integer() || found.is_null())?,
            headers: column(schema, "headers", "ARRAY<STRUCT<key: STRING, value: BINARY>>", is_headers)?,
        })
    }

    pub fn has_key(&self) -> bool {
        self.key.is_some()
    }

    pub fn encoder(&self) -> Option<&ValueEncoder> {
        if let Value::WholeRow(encoder) = &self.value { Some(encoder) } else { None }
    }

    /// `row_bytes` is a guess at the length of a value.
    pub fn encode(&self, rows: &RecordBatch, row_bytes: usize) -> Result<Messages> {
        let converted =
            |index: Option<usize>, to: DataType| index.map(|index| cast(rows.column(index), &to)).transpose();
        Ok(Messages {
            keys: self.key.map(|index| bytes(rows.column(index))).transpose()?,
            encoded: match &self.value {
                Value::Column(index) => Encoded { values: bytes(rows.column(*index))?, refusals: Vec::new() },
                Value::WholeRow(encoder) => encoder.encode(rows, row_bytes)?,
            },
            topics: converted(self.topic, DataType::Utf8)?.map(|topics| topics.as_string().clone()),
            partitions: self.partition.map(|index| partitions(rows.column(index))).transpose()?,
            headers: self.headers.map(|index| Headers::of(rows.column(index))).transpose()?,
        })
    }
}

/// About what Kafka adds to the key and value of a record.
pub const RECORD_OVERHEAD: usize = 12;

/// A batch as the parts of messages.
pub struct Messages {
    keys: Option<BinaryArray>,
    encoded: Encoded,
    pub topics: Option<StringArray>,
    pub partitions: Option<Int32Array>,
    headers: Option<Headers>,
}

impl Messages {
    #[inline]
    pub fn key(&self, row: usize) -> Option<&[u8]> {
        present(self.keys.as_ref()?, row)
    }

    #[inline]
    pub fn value(&self, row: usize) -> Option<&[u8]> {
        present(&self.encoded.values, row)
    }

    /// Why the row has no value in the sink's format.
    #[inline]
    pub fn refusal(&self, row: usize) -> Option<&Malformed> {
        self.encoded.refusal(row)
    }

    #[inline]
    pub fn partition(&self, row: usize) -> Option<i32> {
        self.partitions.as_ref().filter(|partitions| partitions.is_valid(row)).map(|partitions| partitions.value(row))
    }

    /// `None` if a header has no key, which Kafka cannot store.
    #[inline]
    pub fn headers(&self, row: usize) -> Option<Vec<Header<'_>>> {
        let Some(headers) = self.headers.as_ref().filter(|headers| headers.lists.is_valid(row)) else {
            return Some(Vec::new());
        };
        let (offsets, entries) = (headers.lists.value_offsets(), headers.lists.values());
        let header = |entry| {
            let has_key = entries.is_valid(entry) && headers.keys.is_valid(entry);
            has_key.then(|| (headers.keys.value(entry), present(&headers.values, entry)))
        };
        (offsets[row] as usize..offsets[row + 1] as usize).map(header).collect()
    }

    /// About what they take in a request.
    pub fn bytes(&self) -> usize {
        let span = |array: &BinaryArray| (array.value_offsets()[array.len()] - array.value_offsets()[0]) as usize;
        span(&self.encoded.values) + self.keys.as_ref().map_or(0, span) + self.encoded.values.len() * RECORD_OVERHEAD
    }
}

struct Headers {
    lists: ListArray,
    keys: StringArray,
    values: BinaryArray,
}

impl Headers {
    fn of(column: &ArrayRef) -> Result<Self> {
        let lists = column.as_list::<i32>().clone();
        let entries = lists.values().as_struct();
        let (keys, values) = (cast(entries.column(0), &DataType::Utf8)?.as_string().clone(), bytes(entries.column(1))?);
        Ok(Self { lists, keys, values })
    }
}

#[inline]
fn present(array: &BinaryArray, row: usize) -> Option<&[u8]> {
    array.is_valid(row).then(|| array.value(row))
}

/// Strings and bytes as they are, and anything else as its text.
fn bytes(column: &ArrayRef) -> Result<BinaryArray> {
    let strictly = CastOptions { safe: false, ..CastOptions::default() };
    let column =
        if is_bytes(column.data_type()) { column } else { &cast_with_options(column, &DataType::Utf8, &strictly)? };
    Ok(cast(column, &DataType::Binary)?.as_binary().clone())
}

/// A number that does not fit becomes one that no topic has, and not a NULL, which would choose any partition.
fn partitions(column: &ArrayRef) -> Result<Int32Array> {
    let numbers = cast(column, &DataType::Int32)?;
    let numbers: &Int32Array = numbers.as_primitive();
    Ok(Int32Array::new(numbers.iter().map(|number| number.unwrap_or(i32::MAX)).collect(), column.logical_nulls()))
}

fn is_bytes(data_type: &DataType) -> bool {
    match data_type {
        DataType::Dictionary(_, values) => is_bytes(values),
        DataType::Binary | DataType::LargeBinary | DataType::BinaryView | DataType::FixedSizeBinary(_) => true,
        other => other.is_string() || other.is_null(),
    }
}

fn is_headers(data_type: &DataType) -> bool {
    let DataType::List(entry) = data_type else { return false };
    let DataType::Struct(fields) = entry.data_type() else { return false };
    let is_named = |field: &Field, name| field.name().eq_ignore_ascii_case(name);
    matches!(&fields[..], [key, value]
        if is_named(key, "key") && key.data_type().is_string() && is_named(value, "value") && is_bytes(value.data_type()))
}

/// Prefers the exact spelling of `name`, and then ignores case.
fn column(schema: &Schema, name: &str, expected: &str, fits: impl Fn(&DataType) -> bool) -> Result<Option<usize>> {
    let in_any_case = || schema.fields().iter().position(|field| field.name().eq_ignore_ascii_case(name));
    let index = schema.index_of(name).ok().or_else(in_any_case);
    match index.map(|index| schema.field(index).data_type()) {
        Some(found) if !fits(found) => {
            Err(Error::invalid(format!("column `{name}` is {}, but Kafka needs {expected}", type_name(found)))
                .with_help("convert it in the query"))
        }
        _ => Ok(index),
    }
}

fn missing(schema: &Schema, name: &str) -> Error {
    Error::invalid(format!("the rows for Kafka have no column `{name}`"))
        .with_help(suggest(name, schema.fields().iter().map(|field| field.name().as_str())))
}
