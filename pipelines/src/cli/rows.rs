//! Rows on standard output: a table for people, or lines of JSON.

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use arrow::util::display::FormatOptions;
use arrow::util::pretty::pretty_format_batches_with_options;
use swiftwater_connectors::formats::JsonEncoder;
use swiftwater_engine::Result;

use super::terminal::{harmless, print, try_print};

pub(super) fn print_table(schema: SchemaRef, mut batches: Vec<RecordBatch>) -> Result<()> {
    if batches.is_empty() {
        batches.push(RecordBatch::new_empty(schema));
    }
    print(harmless(pretty_format_batches_with_options(&batches, &FormatOptions::new().with_null("NULL"))?))
}

pub(super) fn print_json(batches: &[RecordBatch]) -> Result<()> {
    for batch in batches {
        let encoder = JsonEncoder::new(batch.schema_ref().fields(), false)?;
        let (rows, mut line) = (encoder.bind(batch.columns())?, Vec::new());
        for row in 0..batch.num_rows() {
            line.clear();
            rows.write(row, &mut line);
            if !try_print(String::from_utf8_lossy(&line))? {
                return Ok(());
            }
        }
    }
    Ok(())
}
