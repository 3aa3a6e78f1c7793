//! The Postgres and Lakebase sink, against real servers.

mod checks;
mod command_line;
mod exactly_once;
mod faults;
mod lakebase;
mod pooler;
mod refusals;
mod tls;
mod types;
mod upserts;
mod workspace;

use std::time::Duration;

use serde_json::{Value, json};
use swiftwater::Result;
use swiftwater::connectors::IntoSink;
use swiftwater::prelude::*;
use swiftwater_tests::{Database, Folder, eventually, eventually_eq, postgres};

const DRAIN: RunOptions = RunOptions { available_now: true, full_refresh: false };
const DELIVERIES: [Delivery; 2] = [Delivery::AtLeastOnce, Delivery::ExactlyOnce];
const NUMBERS: &str = "id BIGINT, n BIGINT";

/// One flow from the stream `input` to the table `t`, with a database and a checkpoint folder of its own.
struct Job {
    database: Database,
    source: MemorySource,
    storage: Folder,
    query: String,
    flow: &'static str,
    /// Sends refused rows to the table `dead`.
    dead_letters: bool,
    tune: fn(&mut Flow),
}

impl Job {
    /// Runs `setup` in a new database of the shared server.
    async fn new(schema: &str, setup: &str) -> Self {
        let database = postgres().await.database().await;
        database.execute(setup).await;
        Self::on(database, schema)
    }

    fn on(database: Database, schema: &str) -> Self {
        Self {
            database,
            source: MemorySource::new(schema, 1).unwrap(),
            storage: Folder::new("checkpoints"),
            query: "SELECT * FROM input".to_owned(),
            flow: "flow",
            dead_letters: false,
            tune: |_| (),
        }
    }

    fn query(self, sql: &str) -> Self {
        Self { query: sql.to_owned(), ..self }
    }

    /// The rows arrive as one batch.
    fn push(&self, rows: impl IntoIterator<Item = Value>) {
        let rows: Vec<_> = rows.into_iter().map(|row| row.to_string()).collect();
        self.source.push_json(0, &rows.iter().map(String::as_str).collect::<Vec<_>>()).unwrap();
    }

    /// For a stream of [`NUMBERS`].
    fn push_pairs(&self, pairs: impl IntoIterator<Item = (i64, i64)>) {
        self.push(pairs.into_iter().map(|(id, n)| json!({"id": id, "n": n})));
    }

    fn push_ids(&self, ids: std::ops::Range<i64>) {
        self.push_pairs(ids.map(|id| (id, id)));
    }

    fn sink(&self) -> Postgres {
        Postgres::url(self.database.url()).table("t").option("sslmode", "disable")
    }

    fn pipeline(&self, sink: impl IntoSink) -> Result<Pipeline> {
        let mut pipeline = Pipeline::new("job").storage(self.storage.path());
        pipeline.create_view("input", pipeline.read_stream(self.source.clone())?)?;
        pipeline.create_sink("out", sink)?;
        if self.dead_letters {
            pipeline.create_sink("dead", self.sink().table("dead"))?;
        }
        let stream = pipeline.sql(&self.query)?;
        let flow = pipeline.update_flow(self.flow, "out", stream).parallelism(1);
        if self.dead_letters {
            flow.dead_letter("dead");
        }
        (self.tune)(flow);
        Ok(pipeline)
    }

    async fn start(&self, sink: impl IntoSink) -> Running {
        self.pipeline(sink).unwrap().start().await.unwrap()
    }

    async fn try_drain(&self, sink: impl IntoSink) -> Result<()> {
        self.pipeline(sink)?.start_with(DRAIN).await?.await_termination().await
    }

    async fn drain(&self, sink: impl IntoSink) {
        self.try_drain(sink).await.unwrap();
    }

    async fn check(&self, sink: impl IntoSink) -> Result<String> {
        self.pipeline(sink)?.check().await
    }

    /// The whole of `t`, in order.
    async fn table(&self) -> Vec<String> {
        self.database.rows("SELECT * FROM t ORDER BY t").await
    }

    async fn value(&self, sql: &str) -> String {
        self.database.rows(sql).await.concat()
    }

    async fn wait_for(&self, sql: &str, expected: &str) {
        eventually_eq(expected, async || self.database.try_rows(sql).await.unwrap_or_default().concat()).await;
    }

    async fn assert_each_id_once(&self, count: i64) {
        assert_eq!(self.value("SELECT count(*), count(DISTINCT id) FROM t").await, format!("{count}|{count}"));
    }
}

/// Makes epochs end only when a test asks.
fn rare_checkpoints(flow: &mut Flow) {
    flow.interval(Duration::from_hours(1));
}

async fn wait_for_status(running: &Running, text: &str) {
    let flow = &running.flows()[0];
    eventually(text, async || {
        flow.exception().map_or_else(|| flow.status().message.contains(text), |error| panic!("{error}"))
    })
    .await;
}

/// Returns once `count` of the sink's connections are in `state`.
async fn wait_for_connections(job: &Job, state: &str, count: usize) {
    let ours = "datname = current_database() AND application_name = 'swiftwater'";
    job.wait_for(&format!("SELECT count(*) FROM pg_stat_activity WHERE {ours} AND {state}"), &count.to_string()).await;
}

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(outcome: Result<T>, expected: &str) {
    let error = outcome.expect_err(expected).to_string();
    assert!(error.contains(expected), "expected `{expected}` in: {error}");
}
