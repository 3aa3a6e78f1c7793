//! Batch reads and writes, against a real PostgreSQL.

mod command_line;
mod files;
mod modes;
mod reads;
mod redshift;
mod types;

use swiftwater::arrow::util::display::{ArrayFormatter, FormatOptions};
use swiftwater::connectors::{IntoDestination, IntoTable};
use swiftwater::prelude::*;
use swiftwater::{Result, Written};
use swiftwater_tests::{Database, postgres};

use crate::delta::assert_fails;

async fn database(setup: &str) -> Database {
    let database = postgres().await.database().await;
    database.execute(setup).await;
    database
}

fn table(database: &Database, name: &str) -> Postgres {
    Postgres::url(database.url()).table(name)
}

/// `sql` over `table`, which it calls `t`.
async fn over(table: impl IntoTable, sql: &str) -> Result<StaticTable> {
    let mut pipeline = Pipeline::new("test");
    pipeline.create_view("t", pipeline.read(table).await?)?;
    pipeline.batch_sql(sql)
}

/// The same as text, such as `"7|seven|NULL"`.
async fn ask(table: impl IntoTable, sql: &str) -> Result<Vec<String>> {
    let (options, mut lines) = (FormatOptions::new().with_null("NULL"), Vec::new());
    for batch in over(table, sql).await?.collect().await? {
        let columns = batch.columns().iter().map(|column| ArrayFormatter::try_new(column, &options));
        let columns = columns.collect::<Result<Vec<_>, _>>()?;
        let line = |row| columns.iter().map(|column| column.value(row).to_string()).collect::<Vec<_>>().join("|");
        lines.extend((0..batch.num_rows()).map(line));
    }
    Ok(lines)
}

async fn copy(from: impl IntoTable, to: impl IntoDestination, mode: SaveMode) -> Result<Written> {
    Pipeline::new("test").read(from).await?.write(to, mode).await
}

/// Writes the result of a query that reads no table.
async fn write(sql: &str, to: impl IntoDestination, mode: SaveMode) -> Result<Written> {
    Pipeline::new("test").batch_sql(sql)?.write(to, mode).await
}

/// The ids from 1 to 100,000, in many batches.
const MANY: &str = "SELECT a + b AS id FROM (SELECT unnest(range(0, 100000, 1000)) AS a) AS thousands, \
    (SELECT unnest(range(1, 1001)) AS b) AS ones";

/// The same, but for a failure near the end, when earlier batches have been sent.
fn fails_late() -> String {
    MANY.replace("a + b", "a + b + 0 / (a - 99000)")
}
