//! The change feed beside Postgres' own tools. It runs as the `swiftwater` program with its defaults, and is judged by
//! what can be read in Delta. The flows and views that read changes run in this process.

mod flows;
mod rig;
mod view;
mod watcher;

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rig::{Rig, insert};

use crate::usage::peak_mb;

const ROWS_IN_A_PACED_TRANSACTION: u64 = 50;

#[derive(clap::Args)]
pub struct FeedBench {
    /// Rows in the table that is copied.
    #[arg(long, default_value_t = 5_000_000)]
    snapshot_rows: u64,
    /// Changes in the backlog that is drained.
    #[arg(long, default_value_t = 4_000_000)]
    backlog: u64,
    /// Changes a second while latency is measured.
    #[arg(long, default_value_t = 10_000)]
    rate: u64,
    /// For how many seconds.
    #[arg(long, default_value_t = 30)]
    seconds: u64,
    /// Rows in the one large transaction.
    #[arg(long, default_value_t = 5_000_000)]
    transaction_rows: u64,
    /// Rows in the lookup table, and groups in the larger materialized view.
    #[arg(long, default_value_t = 1_000_000)]
    table_rows: u64,
}

impl FeedBench {
    pub async fn run(&self) -> Result<()> {
        let server = rig::start_server().await;
        println!("| Measure | Swiftwater | Beside |\n| --- | --- | --- |");
        self.latency(Rig::on(&server).await?).await?;
        self.drain(Rig::on(&server).await?).await?;
        self.snapshot(Rig::on(&server).await?).await?;
        self.large_transaction(Rig::on(&server).await?).await?;
        flows::to_kafka(Rig::on(&server).await?).await?;
        flows::lookup(Rig::on(&server).await?, self.table_rows).await?;
        view::refresh(self.table_rows / 10).await?;
        view::refresh(self.table_rows).await
    }

    /// The clock starts when a transaction is due, so its own commit and any delay of the load count too.
    async fn latency(&self, rig: Rig<'_>) -> Result<()> {
        let (feed, client) = (rig.start_streaming().await?, rig.database.client().await);
        let (size, started) = (ROWS_IN_A_PACED_TRANSACTION, Instant::now());
        let due = |nth: u64| started + Duration::from_secs_f64((nth * size) as f64 / self.rate as f64);
        let transactions = self.rate * self.seconds / size;
        ensure!(transactions > 0, "the load needs at least {size} changes");
        for nth in 0..transactions {
            tokio::time::sleep_until(due(nth).into()).await;
            client.batch_execute(&insert(nth * size, size)).await?;
        }
        let rate = (transactions * size) as f64 / started.elapsed().as_secs_f64();
        rig.history.reaches(transactions * size).await?;
        let seen = |nth| rig.history.first_had((nth + 1) * size).map(|seen| seen - due(nth));
        show_times(&format!("Commit to readable at {rate:.0} changes/s"), (0..transactions).filter_map(seen).collect());
        rig.finish(feed).await
    }

    /// Both read the same log with the same plugin. Each time includes the program's start.
    async fn drain(&self, rig: Rig<'_>) -> Result<()> {
        rig.start_streaming().await?.stop(swiftwater_tests::Signal::SIGTERM).await;
        rig.database.execute("SELECT pg_create_logical_replication_slot('peer', 'pgoutput')").await;
        let (changes, rows) = rig.write_backlog(self.backlog).await;
        let facts = rig.database.rows("SELECT pubname, pg_current_wal_flush_lsn() FROM pg_publication").await.remove(0);
        let (publication, end) = facts.split_once('|').unwrap_or_default();
        let publication = format!("publication_names={publication}");
        let options =
            ["--slot=peer", "--start", "--no-loop", "-o", "proto_version=1", "-o", &publication, "--endpos", end];
        let peer = rig.time("pg_recvlogical", &[&options[..], &["--file=/dev/null"]].concat()).await;

        let (started, feed) = (Instant::now(), rig.start()?);
        compare("Changes a second", changes, rig.history.reaches(rows).await? - started, "pg_recvlogical", peer);
        rig.finish(feed).await
    }

    async fn snapshot(&self, rig: Rig<'_>) -> Result<()> {
        rig.database.execute(&insert(0, self.snapshot_rows)).await;
        // Otherwise the first reader pays for setting the rows' hint bits.
        rig.database.execute("VACUUM FREEZE payments").await;
        rig.settle().await;
        let peer = rig.time("psql", &["--no-psqlrc", "--output=/dev/null", "--command=COPY payments TO STDOUT"]).await;

        let (started, feed) = (Instant::now(), rig.start()?);
        let took = rig.history.reaches(self.snapshot_rows).await? - started;
        compare("Snapshot, rows a second", self.snapshot_rows, took, "COPY", peer);
        rig.finish(feed).await
    }

    async fn large_transaction(&self, rig: Rig<'_>) -> Result<()> {
        let (feed, rows) = (rig.start_streaming().await?, self.transaction_rows);
        rig.database.execute(&insert(0, rows)).await;
        rig.history.reaches(rows).await?;
        println!("| Peak memory for one transaction of {rows} rows | {:.0} MB | |", peak_mb(feed.id())?);
        rig.finish(feed).await
    }
}

fn show_times(measure: &str, mut times: Vec<Duration>) {
    times.sort();
    let [p50, p99, most] = [50, 99, 100].map(|percent| times[(times.len() - 1) * percent / 100]);
    println!("| {measure} | p50 {p50:.2?}, p99 {p99:.2?}, most {most:.2?} | |");
}

fn compare(measure: &str, count: u64, ours: Duration, peer: &str, theirs: Duration) {
    let [ours, theirs] = [ours, theirs].map(|took| count as f64 / took.as_secs_f64());
    println!("| {measure} | {ours:.0} ({:.0}%) | `{peer}` {theirs:.0} |", 100.0 * ours / theirs);
}
