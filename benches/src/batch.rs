//! Batch writes and reads of PostgreSQL, beside Spark's JDBC source. Each engine makes up the same rows and writes
//! them, and then reads them back and sums up every column.

use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use swiftwater_tests::{Database, Folder, PostgresServer, Process};

use crate::engine::peers;
use crate::usage::peak_mb;

const COLUMNS: &str = "id bigint, user_id text, merchant_id int, amount numeric(12, 2), note text, paid_at timestamptz";

/// Postgres and both engines spell this alike.
const SUMMARY: &str = "SELECT concat_ws(' ', count(*), sum(id), sum(length(user_id)), sum(merchant_id), sum(amount), \
    sum(length(note)), count(paid_at)) AS summary FROM payments";

const NOTE: &str = "thank you for your order ";

#[derive(clap::Args)]
pub struct BatchBench {
    #[arg(long, default_value_t = 5_000_000)]
    rows: u64,
    /// Connections that each engine uses at once.
    #[arg(long, default_value_t = 2)]
    partitions: u32,
    /// Spark's `fetchsize` and `batchsize`.
    #[arg(long, default_value_t = 10_000)]
    spark_batch: u32,
    /// Swiftwater also moves this many times the rows, to show its memory. 1 leaves that out.
    #[arg(long, default_value_t = 10)]
    scale: u64,
}

struct Measured {
    seconds: f64,
    peak_mb: f64,
    output: String,
}

impl BatchBench {
    pub async fn run(&self) -> Result<()> {
        ensure!(self.rows >= 10, "it takes at least 10 rows");
        peers::build("spark-jdbc")?;
        let server = PostgresServer::builder().setting("fsync", "on").setting("autovacuum", "off");
        let server = server.setting("shared_buffers", "512MB").setting("max_wal_size", "4GB").start().await;
        let (database, rows) = (server.database().await, self.rows);
        println!("| Work | Engine | Rows | Rows/s | Peak memory |\n| --- | --- | --- | --- | --- |");

        let theirs = self.spark(&server, &database, "write", &payments("timestamp_micros", "numbers")).await?;
        check_table(&database, rows).await?;
        database.execute("DROP TABLE payments").await;
        database.execute("CHECKPOINT").await;
        let ours = self.write(&database, rows, "overwrite").await?;
        check_table(&database, rows).await?;
        compare("Write", rows, &ours, &theirs);

        // Otherwise the first reader pays for setting the rows' hint bits.
        database.execute("VACUUM FREEZE payments").await;
        database.execute("CHECKPOINT").await;
        let theirs = self.spark(&server, &database, "read", SUMMARY).await?;
        check("Spark", &theirs.output, rows)?;
        compare("Read", rows, &self.read(&database, rows).await?, &theirs);

        if self.scale > 1 {
            let rows = rows * self.scale;
            database.execute(&format!("DROP TABLE payments; CREATE UNLOGGED TABLE payments ({COLUMNS})")).await;
            show("Append, unlogged", "Swiftwater", rows, &self.write(&database, rows, "append").await?, "");
            show("Read", "Swiftwater", rows, &self.read(&database, rows).await?, "");
        }
        Ok(())
    }

    async fn write(&self, database: &Database, rows: u64, mode: &str) -> Result<Measured> {
        // The join gives a batch for each start, so the numbers are never all in memory.
        let numbers = format!(
            "(SELECT base + step AS n FROM (SELECT unnest(range(0, {rows}, 8000)) AS base) AS starts, \
             (SELECT unnest(range(8000)) AS step) AS steps) AS numbers WHERE n < {rows}"
        );
        let sql = payments("to_timestamp_micros", &numbers);
        let options = format!("mode = '{mode}'\ncreateTableColumnTypes = 'paid_at TIMESTAMP'\nsql = \"{sql}\"");
        self.swiftwater(database, "jobs", &options, "run", &[]).await
    }

    async fn read(&self, database: &Database, rows: u64) -> Result<Measured> {
        let options = format!("partitionColumn = 'id'\nlowerBound = 0\nupperBound = {rows}");
        let measured = self.swiftwater(database, "tables", &options, "sql", &[SUMMARY, "--json"]).await?;
        let row: serde_json::Value = serde_json::from_str(&measured.output)?;
        check("Swiftwater", row["summary"].as_str().unwrap_or_default(), rows).map(|()| measured)
    }

    async fn swiftwater(
        &self,
        database: &Database,
        group: &str,
        options: &str,
        command: &str,
        arguments: &[&str],
    ) -> Result<Measured> {
        let (folder, url, partitions) = (Folder::new("batch"), database.url(), self.partitions);
        let table = format!("format = 'postgresql'\nurl = '{url}'\ndbtable = 'payments'\nnumPartitions = {partitions}");
        let file = folder.write("batch.toml", format!("[{group}.payments]\n{table}\n{options}"));
        let mut program = Command::new(crate::beside_harness("swiftwater")?);
        measure(program.arg(command).arg(file).args(arguments)).await
    }

    async fn spark(&self, server: &PostgresServer, database: &Database, work: &str, query: &str) -> Result<Measured> {
        let (folder, mut command) = (Folder::new("spark"), Command::new(peers::script()));
        let url = format!("jdbc:postgresql://127.0.0.1:{}/{}?user=postgres", server.port(), database.name());
        command.args(["spark-jdbc", work]).current_dir(folder.path()).env("JDBC_URL", url).env("QUERY", query);
        command.args([self.rows.to_string(), self.partitions.to_string(), self.spark_batch.to_string()]);
        let measured = measure(&mut command).await?;
        let report = measured.output.lines().last().and_then(|line| line.split_once(' '));
        let (seconds, output) = report.context("Spark reported no time")?;
        Ok(Measured { seconds: seconds.parse()?, output: output.to_owned(), peak_mb: measured.peak_mb })
    }
}

fn payments(to_timestamp: &str, numbers: &str) -> String {
    format!(
        "SELECT n AS id, concat('user-', CAST(n % 100000 AS STRING)) AS user_id, CAST(n % 1000 AS INT) AS merchant_id, \
         CAST(n % 99991 AS DECIMAL(12, 2)) AS amount, concat('{NOTE}', CAST(n AS STRING)) AS note, \
         {to_timestamp}(1700000000000000 + n) AS paid_at FROM {numbers}"
    )
}

/// Compares a result of [`SUMMARY`] with what the rows must add up to.
fn check(who: &str, summary: &str, rows: u64) -> Result<()> {
    let sum = |of: fn(u64) -> u64| (0..rows).map(of).sum::<u64>();
    fn digits(n: u64) -> u64 {
        u64::from(n.checked_ilog10().unwrap_or(0)) + 1
    }
    let (ids, users, merchants) = (sum(|n| n), sum(|n| 5 + digits(n % 100_000)), sum(|n| n % 1000));
    let (amounts, notes) = (sum(|n| n % 99_991), sum(|n| NOTE.len() as u64 + digits(n)));
    let expected = format!("{rows} {ids} {users} {merchants} {amounts}.00 {notes} {rows}");
    ensure!(summary == expected, "{who} gave `{summary}`, and not `{expected}`");
    Ok(())
}

async fn check_table(database: &Database, rows: u64) -> Result<()> {
    check("The table", &database.rows(SUMMARY).await.concat(), rows)
}

async fn measure(command: &mut Command) -> Result<Measured> {
    let (started, mut process, mut peak) = (Instant::now(), Process::spawn(command), 0.0);
    loop {
        if let Some(status) = process.exit_status() {
            ensure!(status.success(), "{command:?} failed:\n{}", process.output());
            return Ok(Measured { seconds: started.elapsed().as_secs_f64(), peak_mb: peak, output: process.stdout() });
        }
        peak = peak_mb(process.id()).unwrap_or(peak);
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

fn compare(work: &str, rows: u64, ours: &Measured, theirs: &Measured) {
    show(work, "Swiftwater", rows, ours, &format!(" ({:.1}×)", theirs.seconds / ours.seconds));
    show(work, "Spark", rows, theirs, "");
}

fn show(work: &str, engine: &str, rows: u64, Measured { seconds, peak_mb, .. }: &Measured, ratio: &str) {
    println!("| {work} | {engine} | {rows} | {:.0}{ratio} | {peak_mb:.0} MB |", rows as f64 / seconds);
}
