//! The statements. Each column is one array parameter, so the SQL is the same for any number of rows.

use arrow::datatypes::Schema;
use uuid::Uuid;

use super::keys::Keys;
use super::layout::{Layout, Mapping};
use super::names::{TableName, quote};
use super::types::Kind;
use crate::postgres::server::Statement;

/// What goes between the brackets of `CREATE TABLE`.
pub fn definition(schema: &Schema, keys: &Keys) -> String {
    let columns = schema.fields().iter();
    let mut sql =
        list(columns.map(|field| format!("{} {}", quote(field.name()), Kind::of(field.data_type()).column_type())));
    if let Some(key) = &keys.key {
        sql += &format!(", PRIMARY KEY ({})", list(key.iter().map(|&index| quote(schema.field(index).name()))));
    }
    sql
}

/// The comment that starts each of a flow's writes, by which a later run finds them in `pg_stat_activity`.
pub fn label(flow_id: Uuid, table: &TableName) -> String {
    format!("/* swiftwater flow {flow_id} into {table} */ ")
}

/// Inserts rows, or upserts them if the table has a key.
pub fn insert(table: &TableName, layout: &Layout) -> Statement {
    Statement { sql: insert_sql(table, layout, ""), types: array_types(layout.columns.iter()) }
}

/// Deletes keys and then upserts rows, in one statement. The deletes' parameters follow the rows'.
pub fn delete_and_insert(table: &TableName, layout: &Layout) -> Statement {
    let keys = unnest(layout.delete_columns(), layout.columns.len());
    let compare = |column: &Mapping, operator: &str| {
        format!("stored.{} {operator} gone.c{}::{}", column.quoted_name, column.source, column.cast_as_stored)
    };
    let not_newer = layout.version_column().map(|version| format!("({}) IS NOT TRUE", compare(version, ">")));
    let matches = layout.key_columns().map(|key| compare(key, "=")).chain(not_newer).collect::<Vec<_>>().join(" AND ");
    // Postgres runs the parts of a statement in no set order, unless one needs the other's result.
    let insert = insert_sql(table, layout, " WHERE (SELECT count(*) FROM deleted) >= 0");
    let delete = format!("DELETE FROM {} AS stored USING ({keys}) AS gone WHERE {matches}", table.quoted());
    Statement {
        sql: format!("WITH deleted AS ({delete} RETURNING 1) {insert}"),
        types: array_types(layout.columns.iter().chain(layout.delete_columns())),
    }
}

fn insert_sql(table: &TableName, layout: &Layout, condition: &str) -> String {
    let columns = || layout.columns.iter();
    format!(
        "INSERT INTO {} AS stored ({}){} SELECT {} FROM ({}) AS given{condition}{}",
        table.quoted(),
        list(columns().map(|column| column.quoted_name.clone())),
        if columns().any(|column| column.always_identity) { " OVERRIDING SYSTEM VALUE" } else { "" },
        list(columns().map(|column| format!("c{}::{}", column.source, column.cast))),
        unnest(columns(), 0),
        on_conflict(layout),
    )
}

fn on_conflict(layout: &Layout) -> String {
    let Some(key) = &layout.keys.key else { return String::new() };
    let target = list(layout.key_columns().map(|column| column.quoted_name.clone()));
    let updated = layout.columns.iter().filter(|column| !key.contains(&column.source) && !column.always_identity);
    let assignments = list(updated.map(|column| format!("{0} = excluded.{0}", column.quoted_name)));
    if assignments.is_empty() {
        return format!(" ON CONFLICT ({target}) DO NOTHING");
    }
    let mut sql = format!(" ON CONFLICT ({target}) DO UPDATE SET {assignments}");
    if let Some(version) = layout.version_column() {
        sql += &format!(" WHERE stored.{0} IS NULL OR excluded.{0} >= stored.{0}", version.quoted_name);
    }
    sql
}

/// In the select list the arrays are read in step; in `FROM` each would be copied first.
fn unnest<'a>(columns: impl Iterator<Item = &'a Mapping>, parameters_before: usize) -> String {
    let numbered = columns.zip(parameters_before + 1..);
    format!("SELECT {}", list(numbered.map(|(column, number)| format!("unnest(${number}) AS c{}", column.source))))
}

fn array_types<'a>(columns: impl Iterator<Item = &'a Mapping>) -> Vec<tokio_postgres::types::Type> {
    columns.map(|column| column.wire.types().1).collect()
}

fn list(items: impl Iterator<Item = String>) -> String {
    items.collect::<Vec<_>>().join(", ")
}
