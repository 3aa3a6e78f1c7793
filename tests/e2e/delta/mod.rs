//! Delta tables as static tables, streams and sinks.

mod crashes;
mod merges;
mod peer;
mod sink;
mod source;
mod upkeep;

use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use swiftwater::Result;
use swiftwater::arrow::array::RecordBatch;
use swiftwater::arrow::json::{WriterBuilder, writer::JsonArray};
use swiftwater::connectors::delta::{Commit, DataFiles, Layout, Outcome, Place, Table, off_the_runtime};
use swiftwater::connectors::formats::{JsonDecoder, parse_schema};
use swiftwater::prelude::*;
use swiftwater_tests::Folder;

use crate::cli::assert_has;

const IDS: &str = "id BIGINT";

/// A folder with a place for a table and for checkpoints.
pub struct Lake {
    pub folder: Folder,
    pub path: PathBuf,
}

impl Lake {
    pub fn new() -> Self {
        let folder = Folder::new("delta");
        Self { path: folder.path().join("a table"), folder }
    }

    fn delta(&self) -> Delta {
        Delta::new(&self.path)
    }

    pub fn pipeline(&self) -> Pipeline {
        Pipeline::new("test").storage(self.folder.path().join("checkpoints"))
    }

    async fn with_table<T: Send + 'static>(&self, work: impl FnOnce(&mut Table) -> Result<T> + Send + 'static) -> T {
        let place = Place::parse("path", &self.path).unwrap();
        off_the_runtime(move || work(&mut Table::open(&place)?.expect("a table"))).await.unwrap()
    }

    /// One commit, after the one that creates the table if there is none.
    async fn append(&self, rows: RecordBatch) {
        let place = Place::parse("path", &self.path).unwrap();
        let appended =
            off_the_runtime(move || append(&mut Table::create(&place, &rows.schema(), &Layout::default())?, &rows));
        appended.await.unwrap();
    }

    /// Writes the next commit by hand, as another writer might.
    async fn commit_lines(&self, lines: &[Value]) {
        let version = self.with_table(|table| Ok(table.version() + 1)).await;
        let text: String = lines.iter().map(|line| format!("{line}\n")).collect();
        std::fs::write(self.path.join(format!("_delta_log/{version:020}.json")), text).unwrap();
    }

    /// The actions of one kind in the newest commit.
    async fn last_actions(&self, kind: &str) -> Vec<Value> {
        let version = self.with_table(|table| Ok(table.version())).await;
        let text = std::fs::read_to_string(self.path.join(format!("_delta_log/{version:020}.json"))).unwrap();
        crate::cli::json_lines(&text).iter().filter_map(|line| line.get(kind).cloned()).collect()
    }

    /// The ids that a run over all that is new reads, in order.
    async fn drain_ids(&self, delta: Delta) -> Result<Vec<i64>> {
        Ok(column(&self.drain(delta).await?, "id"))
    }

    pub async fn drain(&self, source: impl swiftwater::connectors::IntoSource) -> Result<Vec<Value>> {
        let (mut pipeline, sink) = (self.pipeline(), MemorySink::new());
        let stream = pipeline.read_stream(source)?;
        pipeline.create_sink("out", sink.clone())?;
        pipeline.update_flow("read", "out", stream).trigger(Trigger::AvailableNow);
        run(&pipeline).await.map(|()| sink.json_rows())
    }

    /// Runs `query` over `input`, which it knows as `rows`, into `sink`.
    pub async fn write(
        &self,
        input: &MemorySource,
        query: &str,
        sink: impl swiftwater::connectors::IntoSink,
    ) -> Result<()> {
        let mut pipeline = self.pipeline();
        pipeline.create_view("rows", pipeline.read_stream(input.clone())?)?;
        pipeline.create_sink("out", sink)?;
        let stream = pipeline.sql(query)?;
        pipeline.update_flow("write", "out", stream).trigger(Trigger::AvailableNow);
        run(&pipeline).await
    }
}

async fn run(pipeline: &Pipeline) -> Result<()> {
    pipeline.start().await?.await_termination().await
}

fn append(table: &mut Table, rows: &RecordBatch) -> Result<()> {
    let mut files = DataFiles::with_schema(table, table.schema_with(&rows.schema())?);
    files.write(rows)?;
    let commit = Commit { added: files.finish()?, schema: Some(rows.schema()), ..Commit::new("WRITE") };
    table.commit(&commit).map(|outcome| assert_eq!(outcome, Outcome::Committed))
}

fn batch(schema: &str, rows: impl IntoIterator<Item = Value>) -> RecordBatch {
    let schema = parse_schema(schema).unwrap();
    let mut decoder = JsonDecoder::new(schema.fields()).unwrap();
    rows.into_iter().for_each(|row| decoder.push(row.to_string().as_bytes()).unwrap());
    RecordBatch::try_new(schema, decoder.finish()).unwrap()
}

fn ids(ids: impl IntoIterator<Item = i64>) -> RecordBatch {
    batch(IDS, ids.into_iter().map(|id| json!({"id": id})))
}

pub fn input(schema: &str, rows: impl IntoIterator<Item = Value>) -> MemorySource {
    let source = MemorySource::new(schema, 1).unwrap();
    source.push(0, batch(schema, rows)).unwrap();
    source
}

pub fn column(rows: &[Value], name: &str) -> Vec<i64> {
    rows.iter().map(|row| row[name].as_i64().unwrap()).collect()
}

/// The result of `query` over the static table `t`.
pub async fn query(table: impl swiftwater::connectors::IntoTable, query: &str) -> Result<Vec<Value>> {
    let mut pipeline = Pipeline::new("query");
    pipeline.create_view("t", pipeline.read(table).await?)?;
    let mut writer = WriterBuilder::new().with_explicit_nulls(true).build::<_, JsonArray>(Vec::new());
    pipeline.batch_sql(query)?.collect().await?.iter().try_for_each(|rows| writer.write(rows))?;
    writer.finish()?;
    Ok(serde_json::from_slice(&writer.into_inner()).unwrap())
}

async fn sorted_ids(table: Delta) -> Vec<i64> {
    column(&query(table, "SELECT id FROM t ORDER BY id").await.unwrap(), "id")
}

pub fn names_in(folder: &Path, ending: &str) -> Vec<String> {
    let names = folder.read_dir().into_iter().flatten().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    names.filter(|name| name.ends_with(ending)).collect()
}

#[track_caller]
pub fn assert_fails<T: std::fmt::Debug>(outcome: Result<T>, expected: &str) {
    assert_has(&outcome.unwrap_err().to_string(), expected);
}
