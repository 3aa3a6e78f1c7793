//! MySQL's SQL.

use arrow::datatypes::{DataType, Field};
use swiftwater_engine::{Literal, Result};

use super::types;
use crate::database::{Column, Dialect, TableName, standard_literal, timestamp_text};

pub(super) struct MySqlDialect;

impl Dialect for MySqlDialect {
    fn name(&self) -> &'static str {
        "mysql"
    }

    fn column_type(&self, field: &Field) -> Result<String> {
        types::created(field.data_type())
    }

    fn sized_text_type(&self, length: u32) -> String {
        format!("VARCHAR({length}) CHARACTER SET utf8mb4")
    }

    fn quote(&self, name: &str) -> String {
        format!("`{}`", name.replace('`', "``"))
    }

    fn literal(&self, value: &Literal, data_type: &DataType) -> Option<String> {
        match value {
            // The session is in UTC.
            Literal::Timestamp(micros) => Some(format!("TIMESTAMP '{}'", timestamp_text(*micros)?)),
            // Otherwise it is an error if the column's character set cannot hold the text.
            Literal::Text(text) if !text.is_ascii() => {
                Some(standard_literal(value, data_type)? + " COLLATE utf8mb4_bin")
            }
            _ => standard_literal(value, data_type),
        }
    }

    /// These are the columns that can hold what their usual type cannot: a 2 in a `BOOLEAN`, 65 digits, or a day 0.
    fn cast(&self, column: &Column, to: &DataType) -> Option<String> {
        use DataType::*;
        match (&column.data_type, to) {
            (Boolean, Int8 | Int16 | Int32 | Int64) => Some(column.expression.clone()),
            (Decimal128(38, _), Utf8 | Float64 | Decimal128(..)) | (Date32 | Timestamp(..), Utf8) => {
                Some(format!("CAST({} AS CHAR)", column.expression))
            }
            _ => None,
        }
    }

    /// `CREATE TABLE ... SELECT` is refused by servers that demand primary keys, or replicate by GTID.
    fn create_like(&self, stage: &TableName, table: &TableName, _columns: &str) -> String {
        format!("CREATE TABLE {} LIKE {}", self.table(stage), self.table(table))
    }

    fn rename(&self, from: &TableName, to: &TableName) -> String {
        format!("RENAME TABLE {} TO {}", self.table(from), self.table(to))
    }

    /// One statement's renames happen together, or not at all.
    fn swap(&self, stage: &TableName, table: &TableName) -> Vec<String> {
        let [old, stage, table] = [&table.scratch(), stage, table].map(|name| self.table(name));
        vec![format!("RENAME TABLE {table} TO {old}, {stage} TO {table}"), format!("DROP TABLE {old}")]
    }
}
