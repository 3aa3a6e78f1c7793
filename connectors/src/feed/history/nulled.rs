//! Keeps the values that their column's type cannot hold, such as a NaN in a DECIMAL.
//!
//! Such a value is null in its own column, and its text is in one more, which a history gains when it first needs it.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field, Schema};
use swiftwater_engine::{Error, Result};

use crate::postgres::changes::rows::{Rows, table_fields};

/// Holds a JSON object, from the names of columns to their values as Postgres writes them.
pub const NULLED: &str = "_pg_nulled";

/// The rows so far, with all of their values.
pub fn finish_whole(rows: &mut Rows) -> Result<RecordBatch> {
    let (unfit, batch) = (std::mem::take(&mut rows.unfit), rows.finish()?);
    if unfit.is_empty() {
        return Ok(batch);
    }
    rows.nulled += unfit.len() as u64;
    let (schema, mut columns, count) = batch.into_parts();
    let mut objects = vec![None; count];
    for of_row in unfit.chunk_by(|one, other| one.row == other.row) {
        let values: BTreeMap<_, _> =
            of_row.iter().map(|value| (schema.field(value.column).name(), &value.text)).collect();
        objects[of_row[0].row] = Some(serde_json::to_string(&values).map_err(Error::internal)?);
    }
    let (objects, mut fields) = (Arc::new(StringArray::from(objects)), schema.fields().to_vec());
    if let Ok(place) = schema.index_of(NULLED) {
        columns[place] = objects;
    } else {
        let place = table_fields(&schema).len();
        fields.insert(place, Arc::new(Field::new(NULLED, DataType::Utf8, true)));
        columns.insert(place, objects);
    }
    Ok(RecordBatch::try_new(Arc::new(Schema::new(fields)), columns)?)
}
