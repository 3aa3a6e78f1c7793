//! A Delta table's options, as a static table, a stream or a sink.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use swiftwater_engine::time::format_duration;
use swiftwater_engine::{self as engine, Destination, Result, Sink, Source};

use super::{lookup, sink, source};
use crate::{IntoDestination, IntoSink, IntoSource, IntoTable, Options};

/// A Delta table in a folder, or at a URL such as `s3://bucket/table`.
#[derive(Clone, Debug)]
pub struct Delta {
    options: Options,
    schema: Option<SchemaRef>,
    replaces: bool,
    first_rows: Vec<RecordBatch>,
}

impl Delta {
    pub fn new(path: impl AsRef<Path>) -> Self {
        Self::from(Options::default()).option("path", path.as_ref().display())
    }

    /// Reads a static table as it was at this version.
    pub fn version_as_of(self, version: u64) -> Self {
        self.option("versionAsOf", version)
    }

    /// Reads a static table as it was at this time, such as `2026-03-01T09:30:00Z`.
    pub fn timestamp_as_of(self, time: &str) -> Self {
        self.option("timestampAsOf", time)
    }

    /// How often running flows read a static table again. By default they never do.
    pub fn refresh_interval(self, interval: Duration) -> Self {
        self.option("refreshInterval", format_duration(interval))
    }

    /// Starts a stream at this commit, and not with the rows that the table holds.
    pub fn starting_version(self, version: u64) -> Self {
        self.option("startingVersion", version)
    }

    /// Starts a stream at the first commit of this time or later.
    pub fn starting_timestamp(self, time: &str) -> Self {
        self.option("startingTimestamp", time)
    }

    /// The most files that a stream reads in one micro-batch.
    pub fn max_files_per_trigger(self, files: u64) -> Self {
        self.option("maxFilesPerTrigger", files)
    }

    /// Lets a stream pass over commits that update or delete rows, at which it otherwise stops.
    pub fn skip_change_commits(self) -> Self {
        self.option("skipChangeCommits", true)
    }

    /// The columns of a stream, spelled like `id BIGINT, name STRING`. The table then need not exist yet.
    pub fn schema(self, ddl: &str) -> Self {
        self.option("schema", ddl)
    }

    /// The same as [`Delta::schema`], for columns that are already in Arrow's terms. A sink gives its table these
    /// columns, and takes no others.
    pub fn with_schema(self, schema: SchemaRef) -> Self {
        Self { schema: Some(schema), ..self }
    }

    /// Makes a sink keep one row for each value of these columns. An aggregate's groups are the default.
    pub fn upsert_key(self, columns: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.option("upsertkey", comma_separated(columns))
    }

    /// Partitions the table, if the sink has to create it.
    pub fn partition_by(self, columns: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.option("partitionBy", comma_separated(columns))
    }

    /// For a source of whole results. Each starts with a deleted row, lies within one epoch, and replaces the table.
    #[doc(hidden)]
    pub fn replacing(self) -> Self {
        Self { replaces: true, ..self }
    }

    /// For a view that has rows before its first input. An empty table gets them as the flow first starts.
    #[doc(hidden)]
    pub fn starting_with(self, first_rows: Vec<RecordBatch>) -> Self {
        Self { first_rows, ..self }
    }

    /// Lets a sink add the columns that the table lacks.
    pub fn merge_schema(self) -> Self {
        self.option("mergeSchema", true)
    }
}

fn comma_separated(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    names.into_iter().map(|name| name.as_ref().to_owned()).collect::<Vec<_>>().join(",")
}

crate::with_options!(Delta.options);

impl From<Options> for Delta {
    fn from(options: Options) -> Self {
        Self { options, schema: None, replaces: false, first_rows: Vec::new() }
    }
}

#[async_trait]
impl IntoTable for Delta {
    async fn into_table(self) -> Result<Arc<dyn engine::Table>> {
        lookup::open(self.options.reader()).await
    }
}

/// Reads the table's columns from its log, unless they are given.
impl IntoSource for Delta {
    fn into_source(self) -> Result<Arc<dyn Source>> {
        source::open(self.options.reader(), self.schema)
    }
}

impl IntoDestination for Delta {
    fn into_destination(self) -> Result<Arc<dyn Destination>> {
        sink::destination(self.options.reader())
    }
}

impl IntoSink for Delta {
    fn into_sink(self) -> Result<Arc<dyn Sink>> {
        sink::open(self.options.reader(), self.schema, self.replaces, self.first_rows)
    }
}
