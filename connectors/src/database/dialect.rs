//! How a system spells SQL. The defaults are the standard's.

use arrow::datatypes::{DataType, Decimal128Type, DecimalType, Field};
use chrono::{DateTime, Datelike, NaiveDate};
use swiftwater_engine::{Literal, Result};

use super::{Column, TableName};

pub trait Dialect: Send + Sync {
    /// The format's name, such as `postgresql`.
    fn name(&self) -> &'static str;

    /// The type of a column that is created for `field`. Fails for a type or a name that the system cannot hold.
    fn column_type(&self, field: &Field) -> Result<String>;

    /// The type of a column that `createTableColumnTypes` makes a `VARCHAR(length)`.
    fn sized_text_type(&self, length: u32) -> String {
        format!("VARCHAR({length})")
    }

    fn quote(&self, name: &str) -> String {
        format!("\"{}\"", name.replace('"', "\"\""))
    }

    /// What a name in `dbtable` means if it has no quotes.
    fn fold(&self, name: &str) -> String {
        name.to_owned()
    }

    fn table(&self, table: &TableName) -> String {
        table.parts().map(|part| self.quote(part)).collect::<Vec<_>>().join(".")
    }

    /// `value`, to be compared with a column that is read as `data_type`. `None` if it cannot be spelled exactly.
    fn literal(&self, value: &Literal, data_type: &DataType) -> Option<String> {
        standard_literal(value, data_type)
    }

    /// An expression that has the server convert a column for `customSchema`. Without one, Arrow converts it.
    fn cast(&self, _column: &Column, _to: &DataType) -> Option<String> {
        None
    }

    /// `rest` starts with `FROM`.
    fn select(&self, columns: &str, rest: &str, limit: Option<usize>) -> String {
        match limit {
            Some(rows) => format!("SELECT {columns} {rest} LIMIT {rows}"),
            None => format!("SELECT {columns} {rest}"),
        }
    }

    /// Whether a rollback undoes `CREATE TABLE`, so that a killed write can leave no staging table behind.
    fn has_transactional_ddl(&self) -> bool {
        false
    }

    /// Whether the driver can load only a table that it creates itself. Then every write is staged, in one load.
    fn load_creates_table(&self) -> bool {
        false
    }

    /// `options` is the text of `createTableOptions`.
    fn create(&self, table: &TableName, definitions: &str, options: &str) -> String {
        format!("CREATE TABLE {} ({definitions}) {options}", self.table(table))
    }

    /// Creates an empty `stage` with these quoted `columns` of `table`.
    fn create_like(&self, stage: &TableName, table: &TableName, columns: &str) -> String {
        format!("CREATE TABLE {} AS SELECT {columns} FROM {} WHERE 1 = 0", self.table(stage), self.table(table))
    }

    /// Both are in one schema.
    fn rename(&self, from: &TableName, to: &TableName) -> String {
        format!("ALTER TABLE {} RENAME TO {}", self.table(from), self.quote(&to.name))
    }

    /// Follows `rename` or `swap`, for a system that names a primary key after the table that it was created in.
    fn rename_key(&self, _stage: &TableName, _table: &TableName) -> Option<String> {
        None
    }

    /// Puts `stage` in the place of `table`, within a transaction. A failure must leave `table` as it was.
    fn swap(&self, stage: &TableName, table: &TableName) -> Vec<String> {
        vec![format!("DROP TABLE {}", self.table(table)), self.rename(stage, table)]
    }

    /// Removes every row in a way that a rollback undoes. `None` if `cascade` is set and cannot be obeyed.
    fn empty(&self, table: &TableName, cascade: bool) -> Option<String> {
        (!cascade).then(|| format!("DELETE FROM {}", self.table(table)))
    }

    /// Copies these quoted `columns`.
    fn insert_from(&self, stage: &TableName, table: &TableName, columns: &str) -> String {
        format!("INSERT INTO {} ({columns}) SELECT {columns} FROM {}", self.table(table), self.table(stage))
    }
}

/// Leaves out text with a backslash, which some systems read as an escape, or with a NUL.
pub fn standard_literal(value: &Literal, data_type: &DataType) -> Option<String> {
    Some(match value {
        Literal::Boolean(value) => if *value { "TRUE" } else { "FALSE" }.to_owned(),
        Literal::Integer(value) => value.to_string(),
        Literal::Float(value) => value.is_finite().then(|| format!("{value:e}"))?,
        Literal::Decimal(digits, scale) => decimal_text(*digits, *scale),
        Literal::Text(text) if text.contains(['\\', '\0']) => return None,
        Literal::Text(text) => format!("'{}'", text.replace('\'', "''")),
        Literal::Date(days) => format!("DATE '{}'", date_text(*days)?),
        Literal::Timestamp(micros) => match data_type {
            DataType::Timestamp(_, Some(_)) => format!("TIMESTAMP WITH TIME ZONE '{}+00:00'", timestamp_text(*micros)?),
            _ => format!("TIMESTAMP '{}'", timestamp_text(*micros)?),
        },
    })
}

pub fn decimal_text(digits: i128, scale: i8) -> String {
    Decimal128Type::format_decimal(digits, u8::MAX, scale)
}

/// `2024-01-31`, for the years 1 to 9999.
pub fn date_text(days: i32) -> Option<String> {
    NaiveDate::from_epoch_days(days).filter(|date| (1..=9999).contains(&date.year())).map(|date| date.to_string())
}

/// `2024-01-31 12:00:00.000000`, for the same years.
pub fn timestamp_text(micros: i64) -> Option<String> {
    let time = DateTime::from_timestamp_micros(micros).filter(|time| (1..=9999).contains(&time.year()))?;
    Some(time.format("%Y-%m-%d %H:%M:%S%.6f").to_string())
}
