//! The Kafka source and sink, on a real broker.

mod connections;
mod exactly_once;
mod formats;
mod logins;
mod losses;
mod options;
mod positions;
mod sink;
mod source;
mod values;

use std::ops::Range;

use serde_json::{Value, json};
use swiftwater::Result;
use swiftwater::connectors::IntoSink;
use swiftwater::prelude::*;
use swiftwater_tests::{Folder, Record, eventually, eventually_eq, kafka, unique};

const DRAIN: RunOptions = RunOptions { available_now: true, full_refresh: false };
const COPY: &str = "SELECT key, value FROM input";
const TEXTS: &str = "SELECT CAST(value AS STRING) AS text FROM input";

/// A flow's checkpoint, which the pipelines of one test take over from each other.
struct Job {
    name: String,
    storage: Folder,
}

impl Job {
    fn new() -> Self {
        Self { name: unique("job"), storage: Folder::new("kafka-job") }
    }

    /// A pipeline whose flow `flow` runs `sql` on the view `input`.
    fn pipeline_with(
        &self,
        source: Kafka,
        sql: &str,
        sink: impl IntoSink,
        set_up: impl FnOnce(&mut Flow),
    ) -> Result<Pipeline> {
        let mut pipeline = Pipeline::new(&self.name).storage(self.storage.path());
        pipeline.create_view("input", pipeline.read_stream(source)?)?;
        pipeline.create_sink("out", sink)?;
        let stream = pipeline.sql(sql)?;
        set_up(pipeline.update_flow("flow", "out", stream).parallelism(2));
        Ok(pipeline)
    }

    fn pipeline(&self, source: Kafka, sql: &str, sink: impl IntoSink) -> Result<Pipeline> {
        self.pipeline_with(source, sql, sink, |_| ())
    }

    /// The rows of a run to the end of the source.
    async fn rows(&self, source: Kafka, sql: &str) -> Result<Vec<Value>> {
        let sink = MemorySink::new();
        drain(&self.pipeline(source, sql, sink.clone())?).await?;
        Ok(sink.json_rows())
    }

    /// The values of a run to the end of the source, which are numbers, sorted.
    async fn numbers(&self, source: Kafka) -> Result<Vec<i64>> {
        Ok(sorted_numbers(&self.rows(source, TEXTS).await?))
    }
}

pub(crate) async fn drain(pipeline: &Pipeline) -> Result<FlowHandle> {
    let running = pipeline.start_with(DRAIN).await?;
    running.await_termination().await.map(|()| running.flows()[0].clone())
}

async fn connector() -> Kafka {
    Kafka::new(kafka().await.brokers())
}

async fn from_start(topic: &str) -> Kafka {
    connector().await.subscribe(topic).starting_offsets("earliest")
}

/// A new topic with one partition that holds `records`.
async fn topic_of(records: impl IntoIterator<Item = impl Into<Record>>) -> String {
    let topic = kafka().await.topic(1).await;
    kafka().await.produce(&topic, records).await;
    topic
}

fn numbered(numbers: Range<i64>, partition: i32) -> impl Iterator<Item = Record> {
    numbers.map(move |number| Record::new(number.to_string()).partition(partition))
}

pub(crate) fn all(numbers: Range<i64>) -> Vec<i64> {
    numbers.collect()
}

fn sorted_numbers(rows: &[Value]) -> Vec<i64> {
    let mut numbers: Vec<_> = rows.iter().map(|row| row["text"].as_str().unwrap().parse().unwrap()).collect();
    numbers.sort();
    numbers
}

fn numbers_in(records: &[Record]) -> Vec<i64> {
    records.iter().map(|record| record.text().trim().parse().unwrap()).collect()
}

/// Returns the error's text.
#[track_caller]
pub(crate) fn assert_refused<T>(outcome: Result<T>, phrases: &[&str]) -> String {
    let Err(error) = outcome else { panic!("expected an error with {phrases:?}") };
    let error = error.to_string();
    phrases.iter().for_each(|phrase| assert!(error.contains(phrase), "`{phrase}` is not in: {error}"));
    error
}
