//! The broker and the database that all runs share, and the backlogs on that broker.

use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};
use rdkafka::consumer::{BaseConsumer, Consumer};
use swiftwater_tests::{Broker, KafkaServer, PATIENCE, PostgresServer, Process};

use crate::input::{Input, Load};

/// A collector with short pauses and a heap that never grows, so that the broker's own stalls hide little.
const BROKER_JVM: &[&str] = &["-Xms3g", "-Xmx3g", "-XX:+UseZGC", "-XX:+AlwaysPreTouch"];

/// How far away the distant broker is.
pub const ROUND_TRIP: Duration = Duration::from_millis(20);

pub struct Servers {
    pub broker: Broker,
    /// The same broker, behind a proxy that it advertises there.
    pub distant_brokers: Option<String>,
    pub database_url: Option<String>,
    /// Those that this process started. They end with it.
    _started: (Option<KafkaServer>, Option<PostgresServer>),
}

impl Servers {
    /// Uses the servers that are named, and starts the others. The database is left out unless it is needed.
    pub async fn open(brokers: Option<&str>, database_url: Option<&str>, needs_database: bool) -> Self {
        let kafka = async {
            match brokers {
                Some(address) => (Broker::at(address), None),
                None => {
                    let server = start_kafka().await;
                    (Broker::at(server.brokers()), Some(server))
                }
            }
        };
        let postgres =
            async { if needs_database && database_url.is_none() { Some(start_postgres().await) } else { None } };
        let ((broker, kafka), postgres) = tokio::join!(kafka, postgres);
        let database_url = postgres.as_ref().map(PostgresServer::url).or(database_url.map(str::to_owned));
        let distant_brokers = kafka.as_ref().map(|server| server.proxy().address());
        Self { broker, distant_brokers, database_url, _started: (kafka, postgres) }
    }

    /// The name of a topic that holds a backlog. It is written once for each shape and size.
    pub async fn backlog(&self, input: &Input) -> Result<String> {
        let rows = input.rows;
        let topic = format!("backlog_{}_{rows}", input.shape.name);
        let client: BaseConsumer = self.broker.config().create()?;
        if client.fetch_metadata(None, PATIENCE)?.topics().iter().any(|found| found.name() == topic) {
            self.expect_rows(&topic, rows).await?;
            return Ok(topic);
        }
        eprintln!("Writing {topic}");
        self.broker.create_topic(&topic, input.shape.partitions, &[]).await;
        Load::preload(&self.broker, &topic, input)?;
        self.expect_rows(&topic, rows).await?;
        // Otherwise the disk is still busy with it during the first runs.
        Process::run(&mut Command::new("sync")).await;
        Ok(topic)
    }

    /// Keeps a fault of the load from being blamed on an engine.
    pub async fn expect_rows(&self, topic: &str, rows: u64) -> Result<()> {
        let found: i64 = self.broker.end_offsets(topic).await.iter().sum();
        ensure!(found as u64 == rows, "the input topic {topic} holds {found} rows, not {rows}");
        Ok(())
    }
}

async fn start_kafka() -> KafkaServer {
    let server = KafkaServer::builder().proxied().jvm(BROKER_JVM).setting("log.cleaner.backoff.ms", 15_000);
    let server = server.setting("log.retention.check.interval.ms", 15_000).start().await;
    server.proxy().delay(ROUND_TRIP / 2);
    server
}

/// Commits are durable. The log has room enough that no checkpoint falls inside a run.
async fn start_postgres() -> PostgresServer {
    let server = PostgresServer::builder().setting("fsync", "on").setting("track_commit_timestamp", "on");
    server.setting("shared_buffers", "512MB").setting("max_wal_size", "4GB").start().await
}
