//! The change feed, and a table's changes in flows, on the installed PostgreSQL and on version 17.

mod columns;
mod command_line;
mod crashes;
mod flow_guards;
mod flows;
mod lookups;
mod partitions;
mod slots;
mod tables;

use std::sync::Arc;
use std::time::Duration;

use swiftwater::arrow::array::RecordBatch;
use swiftwater::arrow::util::display::{ArrayFormatter, FormatOptions};
use swiftwater::connectors::delta::{Place, Table, off_the_runtime};
use swiftwater::connectors::feed::{FeedState, RunningFeed, TableState, TableStatus};
use swiftwater::datafusion::datasource::MemTable;
use swiftwater::datafusion::prelude::SessionContext;
use swiftwater::prelude::*;
use swiftwater_tests::{
    Database, Folder, PATIENCE, PostgresBuilder, PostgresServer, Process, eventually, eventually_eq,
};
use tokio::sync::OnceCell;

use crate::cli::{assert_has, swiftwater};

const ORDERS: &str = "CREATE TABLE orders (id int PRIMARY KEY, quantity int)";
const SIGN: &str = "CASE WHEN _pg_change_type IN ('insert', 'update_postimage') THEN 1 ELSE -1 END";

pub fn logical() -> PostgresBuilder {
    let server = PostgresServer::builder().setting("wal_level", "logical");
    server.setting("max_replication_slots", 150).setting("max_wal_senders", 100)
}

/// Runs `test` on both versions at once.
async fn on_each_version(test: impl AsyncFn(Case)) {
    static SERVERS: OnceCell<(PostgresServer, PostgresServer)> = OnceCell::const_new();
    let (installed, fetched) =
        SERVERS.get_or_init(async || tokio::join!(logical().start(), logical().version(17).start())).await;
    let run = async |server| test(Case::on(server).await).await;
    let both = async { tokio::join!(run(installed), run(fetched)) };
    tokio::time::timeout(2 * PATIENCE, both).await.expect("the test ends");
}

/// A database in which new tables of `public` log their old rows, and a folder for their histories.
struct Case {
    database: Database,
    folder: Folder,
}

impl Case {
    async fn on(server: &PostgresServer) -> Self {
        let case = Self { database: server.database().await, folder: Folder::new("feed") };
        case.feed().set_replica_identity().await.unwrap();
        case
    }

    fn feed(&self) -> Feed {
        self.unnamed_feed().schema("public")
    }

    fn unnamed_feed(&self) -> Feed {
        Feed::url(self.database.url()).to(self.folder.path()).flush_interval(Duration::from_millis(50))
    }

    /// Runs `sql`, and starts a feed that has caught up with it.
    async fn start_after(&self, sql: &str) -> RunningFeed {
        self.execute(sql).await;
        let feed = self.feed().start().await.unwrap();
        self.apply(&feed, []).await;
        feed
    }

    /// Runs each as a transaction, and waits for the feed.
    async fn apply<const N: usize>(&self, feed: &RunningFeed, transactions: [&str; N]) {
        for sql in transactions {
            self.execute(sql).await;
        }
        feed.process_all_available().await.unwrap();
    }

    async fn execute(&self, sql: &str) {
        self.database.execute(sql).await;
    }

    fn command(&self, arguments: &[&str]) -> std::process::Command {
        swiftwater(&self.folder, &[&["feed"][..], arguments, &["--url", &self.database.url()]].concat())
    }

    fn spawn(&self) -> Process {
        Process::spawn(&mut self.command(&["start", "--schema", "public", "--to", ".", "--flush-interval", "50ms"]))
    }

    /// The rows of a query over `history`, which is the named Delta table. There are none if that does not exist.
    async fn query(&self, name: &str, sql: &str) -> Vec<String> {
        let place = Place::parse("to", self.folder.path().join(name)).unwrap();
        let read = off_the_runtime(move || {
            let Some(table) = Table::open(&place)? else { return Ok(None) };
            Ok(Some((table.schema(), table.scan()?.collect::<Result<Vec<_>, _>>()?)))
        });
        let Some((schema, batches)) = read.await.unwrap() else { return Vec::new() };
        let context = SessionContext::new();
        context.register_table("history", Arc::new(MemTable::try_new(schema, vec![batches]).unwrap())).unwrap();
        lines(&context.sql(sql).await.unwrap().collect().await.unwrap())
    }

    /// Every change of a table in order, as its type and these columns.
    async fn history(&self, table: &str, columns: &str) -> Vec<String> {
        let sql = format!("SELECT _pg_change_type, {columns} FROM history ORDER BY _sort_by");
        self.query(&format!("lb_{table}_history"), &sql).await
    }

    /// The rows whose signs do not cancel, each of which must be left exactly once.
    async fn current(&self, table: &str, columns: &str) -> Vec<String> {
        let sql =
            format!("SELECT {columns}, sum({SIGN}) FROM history GROUP BY {columns} HAVING sum({SIGN}) <> 0 ORDER BY 1");
        let rows = self.query(&format!("lb_{table}_history"), &sql).await;
        rows.iter().map(|row| row.strip_suffix("|1").unwrap_or(row).to_owned()).collect()
    }

    async fn status(&self, table: &str) -> TableStatus {
        let tables = self.feed().status().await.unwrap().remove(0).tables;
        tables.into_iter().find(|status| status.table_name == table).expect("the table has a status")
    }
}

/// As [`Database::rows`] spells them.
pub fn lines(batches: &[RecordBatch]) -> Vec<String> {
    let options = FormatOptions::new().with_null("NULL");
    let line = |batch: &RecordBatch, row| {
        let cells = batch
            .columns()
            .iter()
            .map(|column| ArrayFormatter::try_new(column, &options).unwrap().value(row).to_string());
        cells.collect::<Vec<_>>().join("|")
    };
    batches.iter().flat_map(|batch| (0..batch.num_rows()).map(move |row| line(batch, row))).collect()
}

async fn refusal(feed: Feed) -> String {
    feed.start().await.err().expect("a refusal").to_string()
}
