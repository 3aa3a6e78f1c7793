//! Transact-SQL.

use arrow::datatypes::{DataType, Field};
use swiftwater_engine::{Literal, Result};

use super::types;
use crate::database::{Dialect, TableName, date_text, standard_literal, timestamp_text};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Edition {
    SqlServer,
    /// It allows no DDL in a transaction, and no `MAX` type in its usual kind of table.
    Synapse,
}

/// Unicode text as a literal.
pub(super) fn string(text: &str) -> String {
    format!("N'{}'", text.replace('\'', "''"))
}

impl Edition {
    fn rename_object(self, from: &TableName, to: &TableName) -> String {
        format!("RENAME OBJECT {} TO {}", self.table(from), self.quote(&to.name))
    }
}

/// The schema `sys` in the database of `table`. Its views and procedures know no other database.
fn catalog_of(table: &TableName) -> String {
    let database = table.qualifiers.iter().rev().nth(1);
    database.map_or("sys".to_owned(), |name| Edition::SqlServer.quote(name) + ".sys")
}

fn between_transactions(ddl: &str) -> String {
    format!("COMMIT TRANSACTION; {ddl}; BEGIN TRANSACTION")
}

impl Dialect for Edition {
    fn name(&self) -> &'static str {
        match self {
            Self::SqlServer => "sqlserver",
            Self::Synapse => "sqldw",
        }
    }

    fn column_type(&self, field: &Field) -> Result<String> {
        Ok(match (self, types::created(field.data_type())?) {
            (Self::Synapse, name) if name == types::TEXT => self.sized_text_type(4000),
            (Self::Synapse, name) if name == types::BYTES => "VARBINARY(8000)".to_owned(),
            (_, name) => name,
        })
    }

    fn sized_text_type(&self, length: u32) -> String {
        if length > 4000 { types::TEXT.to_owned() } else { format!("NVARCHAR({length})") }
    }

    fn quote(&self, name: &str) -> String {
        format!("[{}]", name.replace(']', "]]"))
    }

    fn literal(&self, value: &Literal, data_type: &DataType) -> Option<String> {
        match value {
            Literal::Boolean(value) => Some(u8::from(*value).to_string()),
            Literal::Float(number) if !number.is_normal() => None,
            Literal::Text(_) => Some(format!("N{}", standard_literal(value, data_type)?)),
            Literal::Date(days) => Some(format!("CAST('{}' AS DATE)", date_text(*days)?)),
            // Beside a `DATETIMEOFFSET` it counts as UTC.
            Literal::Timestamp(micros) => Some(format!("CAST('{}' AS DATETIME2(6))", timestamp_text(*micros)?)),
            _ => standard_literal(value, data_type),
        }
    }

    fn select(&self, columns: &str, rest: &str, limit: Option<usize>) -> String {
        let top = limit.map(|rows| format!("TOP ({rows}) ")).unwrap_or_default();
        format!("SELECT {top}{columns} {rest}")
    }

    fn has_transactional_ddl(&self) -> bool {
        *self == Self::SqlServer
    }

    fn create_like(&self, stage: &TableName, table: &TableName, columns: &str) -> String {
        let (stage, table) = (self.table(stage), self.table(table));
        match self {
            Self::SqlServer => format!("SELECT {columns} INTO {stage} FROM {table} WHERE 1 = 0"),
            Self::Synapse => {
                format!("CREATE TABLE {stage} {} AS SELECT {columns} FROM {table} WHERE 1 = 0", types::HEAP)
            }
        }
    }

    fn rename(&self, from: &TableName, to: &TableName) -> String {
        if *self == Self::Synapse {
            return between_transactions(&self.rename_object(from, to));
        }
        // The procedure takes the new name as it stands.
        format!("EXEC {}.sp_rename {}, {}", catalog_of(from), string(&self.table(from)), string(&to.name))
    }

    fn swap(&self, stage: &TableName, table: &TableName) -> Vec<String> {
        if *self == Self::SqlServer {
            return vec![format!("DROP TABLE {}", self.table(table)), self.rename(stage, table)];
        }
        let old = table.scratch();
        let [aside, enter, back] =
            [(table, &old), (stage, table), (&old, table)].map(|(from, to)| self.rename_object(from, to));
        let swap = format!("{aside}; BEGIN TRY {enter}; END TRY BEGIN CATCH {back}; THROW; END CATCH");
        vec![between_transactions(&format!("{swap}; DROP TABLE {}", self.table(&old)))]
    }

    /// `TRUNCATE` refuses a table that others refer to, where `DELETE` could cascade into them.
    fn empty(&self, table: &TableName, cascade: bool) -> Option<String> {
        let verb = if *self == Self::SqlServer { "TRUNCATE TABLE" } else { "DELETE FROM" };
        (!cascade).then(|| format!("{verb} {}", self.table(table)))
    }

    /// Values that are given for an identity column are kept.
    fn insert_from(&self, stage: &TableName, table: &TableName, columns: &str) -> String {
        let (catalog, stage, table) = (catalog_of(table), self.table(stage), self.table(table));
        let identity = format!(
            "IF EXISTS (SELECT 1 FROM {catalog}.identity_columns WHERE object_id = OBJECT_ID({}) \
             AND CHARINDEX(QUOTENAME(name), {}) > 0) SET IDENTITY_INSERT {table}",
            string(&table),
            string(columns)
        );
        format!("{identity} ON; INSERT INTO {table} ({columns}) SELECT {columns} FROM {stage}; {identity} OFF")
    }
}
