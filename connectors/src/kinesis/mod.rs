//! Amazon Kinesis Data Streams as a source.
//!
//! Each stream has a `follower`, which starts a `fetcher` for a shard once those of its parents have ended. They all
//! feed one queue, and one `reader` empties it, so a key's rows stay in order through splits and merges.
//!
//! Kinesis has no offsets, and cannot say where a shard ends. So a record's offset is its time of arrival, made to
//! rise strictly, and the sequence numbers are kept beside the offsets (`places`). `tips` finds the ends.

mod api;
mod columns;
mod fetcher;
mod follower;
mod options;
mod page;
mod places;
mod reader;
mod stream;
mod tips;

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use futures::future::{join_all, try_join_all};
use swiftwater_engine::{FlowContext, OpenSource, Positions, ReadRequest, Reader, Result, Source, Tracker};

use self::options::SourceOptions;
use self::reader::KinesisReader;
use self::stream::Stream;
use crate::{IntoSource, Options, with_options};

/// The options of a Kinesis source. `docs/kinesis.md` lists them all.
///
/// ```
/// use swiftwater_connectors::kinesis::Kinesis;
///
/// let source = Kinesis::new("payments").region("eu-west-1").json("user_id STRING, amount BIGINT");
/// ```
#[derive(Clone, Debug)]
pub struct Kinesis(Options);

impl Kinesis {
    /// Those that a pipeline may set beside a named connection.
    pub const HARMLESS_OPTIONS: &[&str] = &[
        "streamName",
        "initialPosition",
        "maxRecordsPerFetch",
        "maxFetchRate",
        "minFetchPeriod",
        "shardFetchInterval",
    ];

    /// Reads the streams with these comma-separated names.
    pub fn new(streams: impl ToString) -> Self {
        Self(Options::default()).option("streamName", streams)
    }

    /// Reads the streams with these comma-separated ARNs.
    pub fn arn(streams: impl ToString) -> Self {
        Self(Options::default()).option("streamARN", streams)
    }

    pub fn region(self, region: impl ToString) -> Self {
        self.option("region", region)
    }

    /// Where a first run starts: `latest`, `trim_horizon` or `{"at_timestamp": "2026-03-01T09:30:00Z"}`.
    pub fn initial_position(self, position: impl ToString) -> Self {
        self.option("initialPosition", position)
    }

    /// With `false`, records that may have expired before they were read cause a warning and not a stop.
    pub fn fail_on_data_loss(self, fail: bool) -> Self {
        self.option("failOnDataLoss", fail)
    }

    /// Reads each record as a JSON object with these fields, such as `user_id STRING, amount BIGINT`.
    pub fn json(self, schema: impl ToString) -> Self {
        self.option("valueFormat", "json").option("schema", schema)
    }
}

with_options!(Kinesis);

impl IntoSource for Kinesis {
    fn into_source(self) -> Result<Arc<dyn Source>> {
        Ok(Arc::new(KinesisSource(Arc::new(SourceOptions::read(&self.0)?))))
    }
}

struct KinesisSource(Arc<SourceOptions>);

#[async_trait]
impl Source for KinesisSource {
    fn describe(&self) -> String {
        let names: Vec<_> = self.0.streams.iter().map(|stream| &*stream.0).collect();
        format!("Kinesis {} in {}", names.join(", "), self.0.account.region)
    }

    fn schema(&self) -> SchemaRef {
        self.0.format.schema()
    }

    fn hidden_columns(&self) -> usize {
        self.0.format.hidden_columns()
    }

    async fn check(&self) -> Result<()> {
        let api = api::Api::new(self.0.clone())?;
        try_join_all(self.0.streams.iter().map(|name| api.survey(name))).await.map(drop)
    }

    async fn open(&self, flow: &FlowContext, request: ReadRequest) -> Result<OpenSource> {
        let api = Arc::new(api::Api::new(self.0.clone())?);
        let open = |name| Stream::open(api.clone(), name, flow, request.resume.as_ref());
        let opened = try_join_all(self.0.streams.iter().map(open)).await?;
        let tracker = Arc::new(Streams(opened.iter().map(|opened| opened.stream.clone()).collect()));
        let reader = |_| Ok(KinesisReader::new(self.0.format.select(&request.columns)?));
        let mut readers = (0..request.parallelism.clamp(1, opened.len())).map(reader).collect::<Result<Vec<_>>>()?;
        for (turn, opened) in (0..readers.len()).cycle().zip(opened) {
            readers[turn].follow(opened);
        }
        Ok(OpenSource { readers: readers.into_iter().map(|it| Box::new(it) as Box<dyn Reader>).collect(), tracker })
    }
}

struct Streams(Vec<Arc<Stream>>);

#[async_trait]
impl Tracker for Streams {
    async fn latest(&self) -> Result<Positions> {
        Ok(join_all(self.0.iter().map(|stream| stream.ends())).await.into_iter().flatten().collect())
    }
}
