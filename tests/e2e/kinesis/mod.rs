//! The Kinesis source, on kinesalite.

mod faults;
mod options;
mod shards;

use std::ops::Range;
use std::time::Duration;

use serde_json::{Value, json};
use swiftwater::Result;
use swiftwater::prelude::*;
use swiftwater_tests::{Folder, KinesisServer, eventually, eventually_eq};

use crate::kafka::{all, assert_refused, drain};

const STREAM: &str = "orders";
const SCHEMA: &str = "n BIGINT, k BIGINT";
const KEYS: i64 = 16;
const SESSION_TOKEN: &str = "dummy-session-token";

fn connector(endpoint: &str, streams: &str) -> Kinesis {
    let keys = [
        ("awsAccessKey", "dummy-access-key"),
        ("awsSecretKey", "dummy-secret-key"),
        ("awsSessionToken", SESSION_TOKEN),
    ];
    let source =
        Kinesis::new(streams).region("us-east-1").option("endpoint", endpoint).option("minFetchPeriod", "30 ms");
    keys.into_iter().fold(source, |source, (name, value)| source.option(name, value))
}

fn pipeline_of(source: Kinesis, sql: &str, storage: &Folder, sink: &MemorySink, trigger: Trigger) -> Result<Pipeline> {
    let mut pipeline = Pipeline::new("job").storage(storage.path());
    pipeline.create_view("input", pipeline.read_stream(source)?)?;
    pipeline.create_sink("out", sink.clone())?;
    let rows = pipeline.sql(sql)?;
    pipeline.update_flow("flow", "out", rows).parallelism(2).trigger(trigger);
    Ok(pipeline)
}

/// A stream, and the checkpoint and the sink that the runs of one flow share.
struct Job {
    server: KinesisServer,
    storage: Folder,
    sink: MemorySink,
}

impl Job {
    async fn new(shards: usize) -> Self {
        let server = KinesisServer::start().await;
        server.change(STREAM, "CreateStream", json!({"ShardCount": shards})).await;
        Self { server, storage: Folder::new("kinesis-job"), sink: MemorySink::new() }
    }

    async fn put(&self, numbers: Range<i64>) {
        let record = |n| (format!("key {}", n % KEYS), json!({"n": n, "k": n % KEYS}).to_string());
        self.server.put(STREAM, numbers.map(record)).await;
    }

    /// A shard's first second is out of kinesalite's order, so that passes at once.
    async fn reshard(&self, action: &str, request: Value) {
        self.server.change(STREAM, action, request).await;
        self.server.pass(Duration::from_secs(3)).await;
    }

    /// Halves a stream's only shard.
    async fn split(&self, shard: usize) {
        let middle = (1_u128 << 127).to_string();
        self.reshard("SplitShard", json!({"ShardToSplit": shard_id(shard), "NewStartingHashKey": middle})).await;
    }

    async fn merge(&self, left: usize) {
        let request = json!({"ShardToMerge": shard_id(left), "AdjacentShardToMerge": shard_id(left + 1)});
        self.reshard("MergeShards", request).await;
    }

    fn source(&self) -> Kinesis {
        connector(self.server.url(), STREAM).initial_position("trim_horizon").json(SCHEMA)
    }

    fn pipeline(&self, source: Kinesis) -> Result<Pipeline> {
        pipeline_of(source, "SELECT * FROM input", &self.storage, &self.sink, Trigger::real_time("1 second")?)
    }

    async fn drain(&self, source: Kinesis) -> Result<()> {
        drain(&self.pipeline(source)?).await.map(drop)
    }

    /// All that have reached the sink, sorted. Fails unless each key's came in order.
    fn numbers(&self) -> Vec<i64> {
        let mut numbers: Vec<_> = self.sink.json_rows().iter().map(|row| row["n"].as_i64().unwrap()).collect();
        for key in 0..KEYS {
            assert!(
                numbers.iter().filter(|n| *n % KEYS == key).is_sorted(),
                "key {key} is out of order in {numbers:?}"
            );
        }
        numbers.sort();
        numbers
    }
}

fn shard_id(number: usize) -> String {
    format!("shardId-{number:012}")
}

/// Needs `SWIFTWATER_TEST_KINESIS_STREAM`, which names a stream with records, and AWS's own variables.
#[tokio::test]
#[ignore = "needs a stream at AWS"]
async fn live_kinesis_gives_its_records() -> Result<()> {
    let source = Kinesis::new(swiftwater::env("SWIFTWATER_TEST_KINESIS_STREAM")?).initial_position("trim_horizon");
    let (storage, sink) = (Folder::new("kinesis-live"), MemorySink::new());
    let sql = "SELECT shardId, sequenceNumber FROM input";
    drain(&pipeline_of(source, sql, &storage, &sink, Trigger::AvailableNow)?).await?;
    assert!(!sink.json_rows().is_empty());
    Ok(())
}
