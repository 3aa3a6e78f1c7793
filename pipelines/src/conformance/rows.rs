//! Rows as text, so that they can be compared in any order and shown in a failure.

use std::collections::BTreeMap;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use swiftwater_engine::Result;

use super::ensure;

pub(super) type Row = String;

pub(super) fn spell<'a>(batches: impl IntoIterator<Item = &'a RecordBatch>) -> Result<Vec<Row>> {
    let (mut rows, options) = (Vec::new(), FormatOptions::new());
    for batch in batches {
        let formatters = batch.columns().iter().map(|column| ArrayFormatter::try_new(column, &options));
        let columns: Vec<_> = batch.columns().iter().zip(formatters.collect::<Result<Vec<_>, _>>()?).collect();
        rows.extend((0..batch.num_rows()).map(|row| {
            let cells = columns.iter().map(|(column, formatter)| match column.is_null(row) {
                true => "NULL".to_owned(),
                false => format!("{:?}", formatter.value(row).to_string()),
            });
            format!("({})", Vec::from_iter(cells).join(", "))
        }));
    }
    Ok(rows)
}

/// Whether a column may hold nulls is not compared.
pub(super) fn same_columns(found: &Schema, expected: &Schema) -> Result<()> {
    let list = |schema: &Schema| {
        let columns = schema.fields().iter().map(|field| format!("{} {}", field.name(), field.data_type()));
        Vec::from_iter(columns).join(", ")
    };
    let (found, expected) = (list(found), list(expected));
    ensure(found == expected, format!("the columns are [{found}], and should be [{expected}]"))
}

pub(super) fn same_rows(found: &[Row], expected: &[Row]) -> Result<()> {
    none_missing(found, expected)?;
    none_extra(found, expected)
}

pub(super) fn none_missing(found: &[Row], expected: &[Row]) -> Result<()> {
    within(expected, found, "missing")
}

pub(super) fn none_extra(found: &[Row], expected: &[Row]) -> Result<()> {
    within(found, expected, "repeated or out of place")
}

fn within(part: &[Row], whole: &[Row], otherwise: &str) -> Result<()> {
    let mut left = BTreeMap::<_, i64>::new();
    whole.iter().for_each(|row| *left.entry(row).or_default() += 1);
    let beyond = part.iter().filter(|&row| *left.entry(row).and_modify(|count| *count -= 1).or_insert(-1) < 0);
    let beyond = Vec::from_iter(beyond);
    let Some(first) = beyond.first() else { return Ok(()) };
    ensure(false, format!("rows are {otherwise}: {} of {}, such as {first}", beyond.len(), part.len()))
}
