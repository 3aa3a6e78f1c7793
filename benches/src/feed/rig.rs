//! A database with one table, a folder for its history, and the programs that read it.

use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use swiftwater_tests::{Database, Folder, PostgresServer, Process, Signal};

use super::watcher::Watcher;

const TABLE: &str = "
    CREATE TABLE payments (id bigint, user_id text, merchant_id int, amount numeric(12, 2), note text, at timestamptz);
    CREATE INDEX ON payments (id); ALTER TABLE payments REPLICA IDENTITY FULL";

pub struct Rig<'a> {
    pub database: Database,
    pub history: Watcher,
    server: &'a PostgresServer,
    folder: Folder,
}

/// Commits are durable. The log has room enough that no checkpoint falls inside a measurement.
pub async fn start_server() -> PostgresServer {
    let server = PostgresServer::builder().setting("wal_level", "logical").setting("fsync", "on");
    server.setting("shared_buffers", "512MB").setting("max_wal_size", "4GB").setting("autovacuum", "off").start().await
}

/// `first` may be an expression.
pub fn insert(first: impl std::fmt::Display, rows: u64) -> String {
    format!(
        "INSERT INTO payments SELECT n, 'user-' || n % 100000, n % 1000, n % 99991 / 100.0, md5(n::text), clock_timestamp()
         FROM generate_series({first}, {first} + {rows} - 1) n"
    )
}

impl<'a> Rig<'a> {
    pub async fn on(server: &'a PostgresServer) -> Result<Self> {
        let (database, folder) = (server.database().await, Folder::new("feed"));
        database.execute(TABLE).await;
        Ok(Self { database, history: Watcher::start(&folder.path().join("lb_payments_history"))?, server, folder })
    }

    pub fn start(&self) -> Result<Process> {
        let mut command = Command::new(crate::beside_harness("swiftwater")?);
        command.args(["feed", "start", "--schema", "public", "--url", &self.database.url(), "--to"]);
        Ok(Process::spawn(command.arg(self.folder.path())))
    }

    /// Returns once the empty table has had its snapshot.
    pub async fn start_streaming(&self) -> Result<Process> {
        let (mut feed, streaming) = (self.start()?, "SELECT 1 FROM swiftwater.feed_tables WHERE status = 'streaming'");
        feed.wait_until("the feed", async |_| self.database.try_rows(streaming).await.is_ok_and(|rows| rows == ["1"]))
            .await;
        Ok(feed)
    }

    /// Transactions of 60 inserts, 30 updates and 10 deletes. Returns the changes, and the rows that they make.
    pub async fn write_backlog(&self, changes: u64) -> (u64, u64) {
        let transactions = changes.div_ceil(100);
        let backlog = format!(
            "DO $$ BEGIN SET synchronous_commit = off; SET enable_seqscan = off; FOR nth IN 0..{transactions} - 1 LOOP
                 {};
                 UPDATE payments SET amount = amount + 1 WHERE id BETWEEN nth * 60 AND nth * 60 + 29;
                 DELETE FROM payments WHERE id BETWEEN nth * 60 + 50 AND nth * 60 + 59;
                 COMMIT;
             END LOOP; END $$",
            insert("nth * 60", 60)
        );
        self.database.execute(&backlog).await;
        self.settle().await;
        (transactions * 100, transactions * 130)
    }

    /// Keeps the writing of the load out of what is timed next.
    pub async fn settle(&self) {
        self.database.execute("CHECKPOINT").await;
    }

    /// Runs one of Postgres' programs on the database.
    pub async fn time(&self, program: &str, arguments: &[&str]) -> Duration {
        let (mut command, started) = (self.server.program(program), Instant::now());
        Process::run(command.args(["--dbname", &self.database.url()]).args(arguments)).await;
        started.elapsed()
    }

    /// Dropping the database drops its slots, which would keep the log of later measurements.
    pub async fn finish(self, mut feed: Process) -> Result<()> {
        ensure!(feed.stop(Signal::SIGTERM).await.success(), "the feed failed:\n{}", feed.output());
        let (client, drop) =
            (self.server.client().await, format!("DROP DATABASE {} WITH (FORCE)", self.database.name()));
        swiftwater_tests::eventually("its slots to be free", async || client.batch_execute(&drop).await.is_ok()).await;
        Ok(())
    }
}
