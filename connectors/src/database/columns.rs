//! A table's columns as the server has them, and as queries see them.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::compute::{CastOptions, can_cast_types, cast, cast_with_options};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use swiftwater_engine::{Error, Result};

use super::Dialect;
use super::names::find_column;
use crate::formats::type_name;

#[derive(Clone, Debug)]
pub struct Column {
    pub name: String,
    /// What `expression` is read as. A timestamp has a zone only if it has one in the database.
    pub data_type: DataType,
    /// What is selected and compared: the quoted name, or SQL that converts it.
    pub expression: String,
    pub comparable: Comparable,
}

/// Which filters the server can apply to a column without losing a row that the query wants.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Comparable {
    Never,
    /// `IS NULL` and `IS NOT NULL`.
    Nulls,
    /// `=` and `IN` too. This is right for text under any collation, which can only make more values equal.
    Equality,
    /// Every comparison: the server orders the values as Arrow does, and they are read exactly.
    Order,
}

impl Column {
    /// A column that is selected by its name.
    pub fn new(dialect: &dyn Dialect, name: impl Into<String>, data_type: DataType, comparable: Comparable) -> Self {
        let name = name.into();
        Self { expression: dialect.quote(&name), name, data_type, comparable }
    }
}

/// The schema that queries see. Columns that `custom` changes are compared by the engine alone.
pub(super) fn present(
    columns: &mut [Column],
    dialect: &dyn Dialect,
    custom: Option<&SchemaRef>,
    prefer_ntz: bool,
) -> Result<SchemaRef> {
    let shown = |column: &Column| if prefer_ntz { column.data_type.clone() } else { in_utc(&column.data_type) };
    let mut fields: Vec<_> = columns.iter().map(|column| Field::new(&column.name, shown(column), true)).collect();
    for wanted in custom.iter().flat_map(|custom| custom.fields()) {
        let index = find_column(wanted.name(), columns.iter().map(|column| column.name.as_str()))?;
        let (column, to) = (&mut columns[index], wanted.data_type());
        fields[index].set_data_type(to.clone());
        if let Some(expression) = dialect.cast(column, to) {
            (column.expression, column.data_type, column.comparable) = (expression, to.clone(), Comparable::Never);
        } else if !can_cast_types(&column.data_type, to) {
            let (name, from, to) = (&column.name, type_name(&column.data_type), type_name(to));
            return Err(Error::invalid(format!("column `{name}` is {from}, which cannot be read as {to}")));
        } else if column.data_type != *to {
            column.comparable = Comparable::Never;
        }
    }
    Ok(Arc::new(Schema::new(fields)))
}

fn in_utc(data_type: &DataType) -> DataType {
    match data_type {
        DataType::Timestamp(unit, None) => DataType::Timestamp(*unit, Some("UTC".into())),
        DataType::List(item) => DataType::new_list(in_utc(item.data_type()), true),
        other => other.clone(),
    }
}

/// Gives the first columns of `batch` the names and types of `schema`.
pub(crate) fn conform(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let columns = batch.columns().iter().zip(schema.fields()).map(|(column, field)| {
        convert(column, field.data_type())
            .map_err(|cause| Error::external(format!("column `{}`: {cause}", field.name())))
    });
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(schema.clone(), columns.collect::<Result<_>>()?, &options)?)
}

fn convert(column: &ArrayRef, to: &DataType) -> Result<ArrayRef, arrow::error::ArrowError> {
    match (column.data_type(), to) {
        // The zone is UTC, so only the label changes. Arrow would work out every value's offset.
        (DataType::Timestamp(from, None), DataType::Timestamp(unit, Some(_))) if from == unit => {
            cast(&cast(column, &DataType::Int64)?, to)
        }
        _ => cast_with_options(column, to, &CastOptions { safe: false, ..Default::default() }),
    }
}
