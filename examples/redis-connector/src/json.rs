//! Rows as the JSON objects that Redis holds.

use swiftwater::arrow::datatypes::DataType;
use swiftwater::custom::*;

/// The field of a stream's entry that holds the row.
pub const FIELD: &str = "value";

/// Calls `take` with each row's number and object.
pub fn encode(rows: &RecordBatch, mut take: impl FnMut(usize, &[u8])) -> Result<()> {
    let encoder = JsonEncoder::new(rows.schema_ref().fields(), false)?;
    let (objects, mut object) = (encoder.bind(rows.columns())?, Vec::new());
    for row in 0..rows.num_rows() {
        object.clear();
        objects.write(row, &mut object);
        take(row, &object);
    }
    Ok(())
}

/// Finds the column that names each row in a hash.
pub fn key_column(schema: &SchemaRef, name: &str) -> Result<usize> {
    let is_usable = |kind: &DataType| kind.is_integer() || *kind == DataType::Utf8;
    let found = schema.column_with_name(name).filter(|(_, field)| is_usable(field.data_type()));
    found.map(|(index, _)| index).ok_or_else(|| {
        Error::invalid(format!("there is no column `{name}` of text or whole numbers")).for_option("keyColumn")
    })
}
