//! Whether an overwrite may drop a table, and where it puts the new one.

use postgres_protocol::escape::escape_literal;
use swiftwater_engine::{Error, Result};
use tokio_postgres::types::FromSqlOwned;

use super::{Link, PostgresDialect, failed};
use crate::database::{Dialect, TableName};

/// The server would refuse these only once all rows are loaded. Redshift's catalog tells them too.
pub const DEPENDENTS: &str = "
    WHEN c.relkind NOT IN ('r', 'p') THEN 'it is a view or a foreign table'
    WHEN EXISTS (SELECT 1 FROM pg_depend WHERE refclassid = 'pg_class'::regclass AND refobjid = c.oid
        AND classid = 'pg_rewrite'::regclass) THEN 'a view or a rule depends on it'
    WHEN EXISTS (SELECT 1 FROM pg_constraint WHERE confrelid = c.oid AND conrelid <> c.oid)
        THEN 'a foreign key refers to it'";

/// PostgreSQL would allow these in silence.
pub const LOSSES: &str = "
    WHEN c.relkind = 'p' THEN 'it would lose its partitions'
    WHEN EXISTS (SELECT FROM pg_inherits WHERE inhrelid = c.oid) THEN 'its rows would vanish from its parent table'
    WHEN c.relrowsecurity THEN 'it would lose its row-level security'
    WHEN EXISTS (SELECT FROM pg_publication_rel WHERE prrelid = c.oid) THEN 'it would leave its publication'";

/// `obstacles` are arms of a `CASE`.
pub async fn check(link: &Link, table: &TableName, obstacles: &[&str]) -> Result<()> {
    let found: Option<String> = ask(link, table, &format!("CASE {} END::text", obstacles.concat())).await?;
    found.map_or(Ok(()), |obstacle| Err(refusal(&obstacle)))
}

pub fn refusal(obstacle: &str) -> Error {
    Error::external(format!("an overwrite would drop the table, but {obstacle}"))
        .with_help("set `truncate = true` to keep a table and replace only its rows")
}

pub async fn full_name(link: &Link, table: &TableName) -> Result<TableName> {
    let schema = ask(link, table, "(SELECT nspname::text FROM pg_namespace WHERE oid = c.relnamespace)").await?;
    Ok(TableName { qualifiers: vec![schema], name: table.name.clone() })
}

/// `expression` calls the table's row of `pg_class` `c`.
async fn ask<T: FromSqlOwned>(link: &Link, table: &TableName, expression: &str) -> Result<T> {
    let name = escape_literal(&PostgresDialect.table(table));
    let select = format!("SELECT {expression} FROM pg_class c WHERE c.oid = {name}::regclass");
    link.client.query_typed_one(&select, &[]).await.and_then(|row| row.try_get(0)).map_err(failed)
}
