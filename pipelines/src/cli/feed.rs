//! `feed`: the change feed from Postgres to Delta.

use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use arrow::util::pretty::pretty_format_batches;
use bytesize::ByteSize;
use swiftwater_connectors::feed::{Feed, FeedStatus, TableStatus};
use swiftwater_engine::time::format_time;
use swiftwater_engine::{Error, Result};

use super::terminal::{note, print};
use crate::pipeline::Signals;

#[derive(clap::Subcommand)]
pub(super) enum FeedCommand {
    /// Write every change to a schema's tables into Delta tables, until Ctrl-C, SIGTERM or `feed stop`
    #[command(mut_arg("schema", |schema| schema.required(true)))]
    Start {
        #[command(flatten)]
        source: Source,
        /// The folder or object-store URL in which each table gets its lb_<table>_history
        #[arg(long, value_name = "FOLDER")]
        to: PathBuf,
        /// The time between commits to Delta
        #[arg(long, value_name = "DURATION", default_value = "1s")]
        flush_interval: String,
    },
    /// Show each table's state, for every schema unless some are named
    Status {
        #[command(flatten)]
        source: Source,
        /// Write one line of JSON for each schema
        #[arg(long)]
        json: bool,
    },
    /// End the feed wherever it runs, for every schema unless some are named
    Stop {
        #[command(flatten)]
        source: Source,
        /// Also let the server discard the changes from here on. The next start takes new snapshots
        #[arg(long)]
        drop_slot: bool,
    },
    /// Print the SQL that gives a schema's present and future tables REPLICA IDENTITY FULL
    #[command(mut_arg("schema", |schema| schema.required(true)))]
    Prepare {
        #[command(flatten)]
        source: Source,
        /// Run it instead
        #[arg(long)]
        apply: bool,
    },
}

#[derive(clap::Args)]
pub(super) struct Source {
    /// The database, as postgresql://user@host/name. The PG* variables fill in what it leaves out
    #[arg(long)]
    url: Option<String>,
    /// A Lakebase endpoint, as project.branch or project.branch.endpoint
    #[arg(long, conflicts_with = "url")]
    endpoint: Option<String>,
    /// The database's name
    #[arg(long, value_name = "NAME")]
    database: Option<String>,
    /// A schema. Can be repeated
    #[arg(long, value_name = "NAME")]
    schema: Vec<String>,
    /// The role that replicates, with its password in SWIFTWATER_REPLICATION_PASSWORD. Lakebase needs one
    #[arg(long, value_name = "ROLE")]
    replication_user: Option<String>,
}

impl Source {
    fn feed(self) -> Feed {
        let options = [
            ("url", self.url),
            ("endpoint", self.endpoint),
            ("database", self.database),
            ("replicationUser", self.replication_user),
        ];
        let given = options.into_iter().filter_map(|(name, value)| Some((name, value?)));
        let feed = given.fold(Feed::default(), |feed, (name, value)| feed.option(name, value));
        self.schema.into_iter().fold(feed, Feed::schema)
    }
}

impl FeedCommand {
    pub(super) async fn execute(self) -> Result<()> {
        match self {
            Self::Start { source, to, flush_interval } => {
                let (feed, signals) =
                    (source.feed().to(to).option("flushInterval", flush_interval), Signals::listen()?);
                tokio::select! {
                    started = feed.start() => {
                        let running = started?;
                        note("The feed is running. `swiftwater feed status` shows its tables.");
                        running.stop_after(signals.first()).await
                    }
                    () = signals.first() => Ok(()),
                }
            }
            Self::Status { source, json: true } => {
                let feeds = source.feed().status().await?;
                feeds.iter().try_for_each(|feed| print(serde_json::to_string(feed).map_err(Error::internal)?))
            }
            Self::Status { source, json: false } => report(&source.feed().status().await?, describe),
            Self::Stop { source, drop_slot: true } => report(&source.feed().stop_and_drop_slot().await?, |schema| {
                Ok(format!("The feed of `{schema}` has stopped, and its slot is dropped."))
            }),
            Self::Stop { source, drop_slot: false } => report(&source.feed().stop().await?, |schema| {
                Ok(format!(
                    "The feed of `{schema}` has stopped. The server keeps its log until a start or `--drop-slot`."
                ))
            }),
            Self::Prepare { source, apply: true } => source.feed().set_replica_identity().await,
            Self::Prepare { source, apply: false } => print(source.feed().replica_identity_sql()?),
        }
    }
}

fn report<T>(feeds: &[T], describe: impl Fn(&T) -> Result<String>) -> Result<()> {
    if feeds.is_empty() {
        return print("This database has no feed.");
    }
    feeds.iter().try_for_each(|feed| print(describe(feed)?))
}

fn describe(feed: &FeedStatus) -> Result<String> {
    let column = |cell: fn(&TableStatus) -> Option<String>| -> ArrayRef {
        Arc::new(feed.tables.iter().map(cell).collect::<StringArray>())
    };
    let tables = RecordBatch::try_from_iter([
        ("table", column(|table| Some(table.table_name.clone()))),
        ("history", column(|table| table.history.clone())),
        ("status", column(|table| Some(table.status.to_string()))),
        ("committed LSN", column(|table| table.committed_lsn.map(String::from))),
        ("last write", column(|table| table.last_write_time.map(|time| format_time(time.timestamp_micros())))),
        ("nulled values", column(|table| Some(table.nulled_values.to_string()))),
        ("detail", column(|table| table.detail.clone())),
    ])?;
    let mut heading = format!("{} -> {}: {}", feed.schema, feed.destination, feed.state);
    heading.extend(feed.confirmed_lsn.map(|lsn| format!(", confirmed to {lsn}")));
    heading.extend(feed.retained_bytes.map(|bytes| format!(", {} of log kept", ByteSize(bytes.unsigned_abs()))));
    Ok(format!("{heading}\n{}", pretty_format_batches(&[tables])?))
}
