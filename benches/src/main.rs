//! Swiftwater beside Spark, Flink and Kafka Streams. `README.md` gives the method.
//!
//! Every engine is another process, and is judged only by what reaches the broker or the database. A run gives one
//! [`engine`] one [`workload`]: [`input`] feeds it, [`output`] watches and checks what it writes, [`measure`] holds the
//! clock, and [`report`] keeps the result.

mod batch;
mod cluster;
mod engine;
mod feed;
mod input;
mod measure;
mod nexmark;
mod options;
mod output;
mod plan;
mod report;
mod servers;
mod suite;
mod usage;
mod workload;
mod yardsticks;

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::{Parser, Subcommand};

use crate::options::Options;
use crate::yardsticks::{Bare, Relay};

/// Measures Swiftwater and its peers, and prints a table.
#[derive(Parser)]
#[command(name = "benches/run", args_conflicts_with_subcommands = true)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    options: Options,
}

#[derive(Subcommand)]
enum Command {
    /// Prints the table of the runs in a results file.
    Table {
        #[arg(default_value_os_t = report::default_file())]
        file: PathBuf,
    },
    /// Keeps a warm broker with a backlog, and PostgreSQL, running until Ctrl-C.
    Serve {
        /// Rows in the backlog.
        #[arg(long, default_value_t = options::BACKLOG)]
        rows: u64,
        /// Seconds of load that warm the broker.
        #[arg(long, default_value_t = options::BROKER_WARM_UP)]
        broker_warm_up: u64,
    },
    /// Runs Nexmark's queries on Swiftwater and Flink SQL.
    Nexmark(nexmark::Nexmark),
    /// Measures the change feed beside `pg_recvlogical` and `COPY`.
    Feed(feed::FeedBench),
    /// Drains more keys than fit in memory through a `kill -9`, beside Flink on RocksDB.
    Spill(measure::Spill),
    /// Measures batch reads and writes of PostgreSQL beside Spark's JDBC source.
    Batch(batch::BatchBench),
    /// Measures several copies beside one process, and a failover.
    Cluster(cluster::ClusterBench),
    #[command(hide = true)]
    Relay(Relay),
    #[command(hide = true)]
    Bare(Bare),
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let cli = Cli::parse();
    match cli.command {
        None => suite::run(&cli.options).await,
        Some(Command::Table { file }) => report::load(&file).map(|runs| print!("{}", report::table(&runs))),
        Some(Command::Serve { rows, broker_warm_up }) => suite::serve(rows, broker_warm_up).await,
        Some(Command::Nexmark(nexmark)) => nexmark.run().await,
        Some(Command::Feed(feed)) => feed.run().await,
        Some(Command::Spill(spill)) => spill.run().await,
        Some(Command::Batch(batch)) => batch.run().await,
        Some(Command::Cluster(cluster)) => cluster.run().await,
        Some(Command::Relay(relay)) => relay.run(),
        Some(Command::Bare(bare)) => bare.run(),
    }
}

/// A path in the repository.
fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(path)
}

/// A program that was built together with this one.
fn beside_harness(name: &str) -> Result<PathBuf> {
    Ok(std::env::current_exe()?.with_file_name(name))
}
