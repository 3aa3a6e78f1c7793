//! PostgreSQL's SQL.

use arrow::datatypes::{DataType, Field};
use postgres_protocol::escape::escape_literal;
use swiftwater_engine::{Literal, Result};

use crate::database::{Column, Dialect, TableName, standard_literal};
use crate::postgres::table::{Kind, LONGEST_NAME, check_new_column};

pub struct PostgresDialect;

impl Dialect for PostgresDialect {
    fn name(&self) -> &'static str {
        "postgresql"
    }

    fn column_type(&self, field: &Field) -> Result<String> {
        check_new_column(field.name()).map(|()| Kind::of(field.data_type()).column_type())
    }

    fn fold(&self, name: &str) -> String {
        name.to_ascii_lowercase()
    }

    fn literal(&self, value: &Literal, data_type: &DataType) -> Option<String> {
        match value {
            Literal::Text(text) if !text.contains('\0') => Some(escape_literal(text)),
            other => standard_literal(other, data_type),
        }
    }

    /// The server converts whatever may not survive being read first: NaN, infinite dates, long numbers.
    fn cast(&self, column: &Column, to: &DataType) -> Option<String> {
        let is_numeric = matches!(column.data_type, DataType::Decimal128(..));
        let is_wanted = match to {
            DataType::Utf8 => !matches!(column.data_type, DataType::Utf8 | DataType::Binary),
            DataType::Decimal128(..) | DataType::Float32 | DataType::Float64 => is_numeric,
            _ => false,
        };
        is_wanted.then(|| format!("{}::{}", column.expression, Kind::of(to).column_type()))
    }

    fn has_transactional_ddl(&self) -> bool {
        true
    }

    /// The key keeps the name that it has if another index has taken the usual one.
    fn rename_key(&self, stage: &TableName, table: &TableName) -> Option<String> {
        const SUFFIX: &str = "_pkey";
        let key_of = |TableName { qualifiers, name }: &TableName| {
            let name = name[..name.floor_char_boundary(LONGEST_NAME - SUFFIX.len())].to_owned() + SUFFIX;
            TableName { qualifiers: qualifiers.clone(), name }
        };
        let (from, to) = (self.table(&key_of(stage)), self.quote(&key_of(table).name));
        let block = format!("BEGIN ALTER INDEX {from} RENAME TO {to}; EXCEPTION WHEN duplicate_table THEN NULL; END");
        Some(format!("DO {}", escape_literal(&block)))
    }

    /// `ONLY` spares the tables that inherit from this one, but a partitioned table refuses it.
    fn empty(&self, table: &TableName, cascade: bool) -> Option<String> {
        let (table, cascade) = (self.table(table), if cascade { " CASCADE" } else { "" });
        let block = format!(
            "BEGIN IF (SELECT relkind = 'p' FROM pg_class WHERE oid = {}::regclass) \
             THEN TRUNCATE {table}{cascade}; ELSE TRUNCATE ONLY {table}{cascade}; END IF; END",
            escape_literal(&table)
        );
        Some(format!("DO {}", escape_literal(&block)))
    }

    fn insert_from(&self, stage: &TableName, table: &TableName, columns: &str) -> String {
        let (stage, table) = (self.table(stage), self.table(table));
        format!("INSERT INTO {table} ({columns}) OVERRIDING SYSTEM VALUE SELECT {columns} FROM {stage}")
    }
}
