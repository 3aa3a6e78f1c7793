//! A stream as one function: an offset in, rows and the next offset out.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use serde::Serialize;
use serde::de::DeserializeOwned;
use swiftwater_engine::{FlowContext, OpenSource, ReadRequest, Result, Source};
use tokio::runtime::Handle;

use super::Simple;
use super::reader::PageReader;
use super::scout::{Mark, Scout};

/// A stream with one partition. Wrap it in [`Simple`].
#[async_trait]
pub trait SimpleSource: Send + Sync + 'static {
    /// A place in the stream. Checkpoints keep it as JSON, and only the source reads a meaning into it.
    type Offset: Clone + PartialEq + Serialize + DeserializeOwned + Send + Sync + 'static;

    /// A few words for plans and reports. Never a secret.
    fn describe(&self) -> String;

    fn schema(&self) -> SchemaRef;

    /// How long a real-time flow waits after a read that found nothing.
    fn poll_interval(&self) -> Duration {
        Duration::from_millis(100)
    }

    /// Where a first run starts. `check` calls it too, to see that the system can be reached.
    async fn initial_offset(&self) -> Result<Self::Offset>;

    /// The first rows from `start` on, without waiting for more. It must use nothing up, since it may be dropped
    /// midway, and may be asked for the same offset again until [`commit`](Self::commit) has passed that.
    async fn read(&self, start: &Self::Offset) -> Result<Page<Self::Offset>>;

    /// Hears that a checkpoint holds `end`, so that this flow needs nothing before it again.
    async fn commit(&self, _end: &Self::Offset) -> Result<()> {
        Ok(())
    }
}

/// What one read found. It reaches the flow as one batch, so keep it to some thousands of rows.
#[derive(Clone, Debug)]
pub struct Page<Offset> {
    pub rows: RecordBatch,
    /// Messages that make no row, each with the reason. The flow treats them as bad rows.
    pub rejected: Vec<(Vec<u8>, String)>,
    /// Where the next read starts.
    pub next: Offset,
    /// False once the read has reached the end of what is there now.
    pub has_more: bool,
}

impl<Offset> Page<Offset> {
    pub fn new(rows: RecordBatch, next: Offset, has_more: bool) -> Self {
        Self { rows, rejected: Vec::new(), next, has_more }
    }

    pub(super) fn messages(&self) -> i64 {
        (self.rows.num_rows() + self.rejected.len()) as i64
    }
}

#[async_trait]
impl<S: SimpleSource> Source for Simple<S> {
    fn describe(&self) -> String {
        self.0.describe()
    }

    fn schema(&self) -> SchemaRef {
        self.0.schema()
    }

    async fn check(&self) -> Result<()> {
        self.0.initial_offset().await.map(drop)
    }

    async fn open(&self, _: &FlowContext, request: ReadRequest) -> Result<OpenSource> {
        let start = match &request.resume {
            Some(positions) => Mark::restore(positions)?,
            None => Mark { offset: self.0.initial_offset().await?, messages: 0 },
        };
        let scout = Scout::new(self.0.clone(), start.clone(), Handle::current());
        let reader = PageReader::new(scout.clone(), start, request.columns)?;
        Ok(OpenSource { readers: vec![Box::new(reader)], tracker: Arc::new(scout) })
    }
}
