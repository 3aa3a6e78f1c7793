//! Rows on standard output: a table for people, or lines of JSON.

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use arrow::util::display::FormatOptions;
use arrow::util::pretty::pretty_format_batches_with_options;
use swiftwater_connectors::formats::JsonEncoder;
use swiftwater_engine::Result;

use super::terminal::{harmless, try_print};

pub(super) fn print_table(schema: SchemaRef, batches: Vec<RecordBatch>) -> Result<()> {
    try_print_table(schema, batches).map(drop)
}

/// Says whether there still is a reader.
pub(super) fn try_print_table(schema: SchemaRef, mut batches: Vec<RecordBatch>) -> Result<bool> {
    if batches.is_empty() {
        batches.push(RecordBatch::new_empty(schema));
    }
    try_print(harmless(pretty_format_batches_with_options(&batches, &FormatOptions::new().with_null("NULL"))?))
}

pub(super) fn print_json(batches: &[RecordBatch]) -> Result<()> {
    batches.iter().try_for_each(|batch| try_print_json(batch).map(drop))
}

/// Says whether there still is a reader.
pub(super) fn try_print_json(batch: &RecordBatch) -> Result<bool> {
    let encoder = JsonEncoder::new(batch.schema_ref().fields(), false)?;
    let (rows, mut lines) = (encoder.bind(batch.columns())?, Vec::new());
    for row in 0..batch.num_rows() {
        rows.write(row, &mut lines);
        lines.push(b'\n');
    }
    lines.pop().map_or(Ok(true), |_| try_print(String::from_utf8_lossy(&lines)))
}
