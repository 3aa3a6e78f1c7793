//! Bad rows as ordinary rows, so that any sink can take them.

use std::sync::{Arc, LazyLock};

use arrow::array::{
    ArrayRef, BinaryArray, Int32Array, Int64Array, RecordBatch, StringArray, TimestampMicrosecondArray,
};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit};
use arrow::json::WriterBuilder;
use arrow::json::writer::LineDelimited;

use crate::time::now_micros;
use crate::{BadContent, BadRow, Batch, Result, Tag};

static SCHEMA: LazyLock<SchemaRef> = LazyLock::new(|| {
    Arc::new(Schema::new(vec![
        Field::new("flow", DataType::Utf8, false),
        Field::new("step", DataType::Utf8, false),
        Field::new("reason", DataType::Utf8, false),
        Field::new("failed_at", DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())), false),
        Field::new("source_topic", DataType::Utf8, false),
        Field::new("source_partition", DataType::Int32, false),
        Field::new("source_offset", DataType::Int64, false),
        Field::new("source_key", DataType::Binary, true),
        Field::new("source_value", DataType::Binary, true),
        Field::new("row_values", DataType::Utf8, true),
    ]))
});

/// A message that could not be decoded has `source_key` and `source_value`. Any other row has `row_values`, in JSON.
pub fn dead_letter_schema() -> SchemaRef {
    SCHEMA.clone()
}

pub(crate) fn to_batch(flow: &str, step: &str, rows: &[BadRow]) -> Result<Batch> {
    let tags: Vec<_> = rows.iter().map(|row| Tag { deleted: false, ..row.tag }).collect();
    let (mut keys, mut values, mut decoded) = (Vec::new(), Vec::new(), Vec::new());
    for row in rows {
        let (key, value, json) = match &row.content {
            BadContent::Message { key, value } => (key.as_deref(), value.as_deref(), None),
            BadContent::Row(row) => (None, None, Some(to_json(row))),
        };
        keys.push(key);
        values.push(value);
        decoded.push(json);
    }
    let columns: Vec<ArrayRef> = vec![
        Arc::new(StringArray::new_repeated(flow, rows.len())),
        Arc::new(StringArray::new_repeated(step, rows.len())),
        // A reason may quote the very NUL that Postgres refused.
        Arc::new(StringArray::from_iter_values(rows.iter().map(|row| row.reason.replace('\0', "\\0")))),
        Arc::new(TimestampMicrosecondArray::from_value(now_micros(), rows.len()).with_timezone("UTC")),
        Arc::new(StringArray::from_iter_values(tags.iter().map(|tag| tag.partition.topic()))),
        Arc::new(Int32Array::from_iter_values(tags.iter().map(|tag| tag.partition.number()))),
        Arc::new(Int64Array::from_iter_values(tags.iter().map(|tag| tag.offset))),
        Arc::new(BinaryArray::from(keys)),
        Arc::new(BinaryArray::from(values)),
        Arc::new(StringArray::from(decoded)),
    ];
    Batch::new(dead_letter_schema(), columns, tags)
}

/// A row that has no JSON form is still set aside, with its position, and says why its values are missing.
fn to_json(row: &RecordBatch) -> String {
    let mut writer = WriterBuilder::new().with_explicit_nulls(true).build::<_, LineDelimited>(Vec::new());
    match writer.write(row) {
        Ok(()) => String::from_utf8_lossy(writer.into_inner().trim_ascii_end()).into_owned(),
        Err(error) => serde_json::json!({ "_unprintable": error.to_string() }).to_string(),
    }
}
