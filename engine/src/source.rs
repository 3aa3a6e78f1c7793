//! Where rows come from. The engine drives a source: it asks for rows, and says what is safely stored.

use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;

use crate::cluster::Bus;
use crate::time::Mark;
use crate::{FlowContext, Output, Positions, Result};

/// A stream that can be read again from a saved position.
#[async_trait]
pub trait Source: Send + Sync {
    /// A few words for plans and reports. Never a secret.
    fn describe(&self) -> String;

    fn schema(&self) -> SchemaRef;

    /// How many of the schema's last columns are metadata, reachable by name but left out of `*`.
    fn hidden_columns(&self) -> usize {
        0
    }

    fn limits(&self) -> ReadLimits {
        ReadLimits::default()
    }

    /// Finds what would stop [`Source::open`], such as a missing topic, and reads no rows.
    async fn check(&self) -> Result<()> {
        Ok(())
    }

    /// Present if the source can run in a cluster. It then reads only its flow's [share](FlowContext::share).
    fn bus(&self) -> Option<Arc<dyn Bus>> {
        None
    }

    /// Returns at least one reader. Between them they cover every partition, each at a resolved offset.
    async fn open(&self, flow: &FlowContext, request: ReadRequest) -> Result<OpenSource>;
}

#[derive(Clone, Debug)]
pub struct ReadRequest {
    /// The source's name within its flow.
    pub name: String,
    /// The columns of the schema to produce, in this order. May be empty.
    pub columns: Vec<usize>,
    /// The most readers to return.
    pub parallelism: usize,
    /// The checkpoint's positions, or `None` on a first run.
    pub resume: Option<Positions>,
}

/// The size of a micro-batch. The real-time trigger has none, and refuses these.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ReadLimits {
    pub max_offsets: Option<u64>,
    /// Wait for this many offsets, but no longer than the duration.
    pub min_offsets: Option<(u64, Duration)>,
}

pub struct OpenSource {
    pub readers: Vec<Box<dyn Reader>>,
    pub tracker: Arc<dyn Tracker>,
}

/// Reads some of a source's partitions on an arbiter, so no method may block, and nor may dropping it.
pub trait Reader: Send {
    /// Sets where to stop; `None` reads for ever. A partition that `end` leaves out is not read.
    /// Comes before the first read, and again whenever the end moves on.
    fn read_until(&mut self, end: Option<Positions>) -> Result<()>;

    /// Emits or rejects the messages that have arrived, about `max_rows` at most, and never waits for more.
    fn poll_read(&mut self, cx: &mut Context<'_>, max_rows: usize, output: &mut Output) -> Poll<Result<Read>>;

    /// Just past every message that has been emitted or rejected, for each of this reader's partitions.
    fn positions(&self) -> Positions;

    /// Changes when partitions have ended for good, or others have taken their place. The watermark then follows
    /// those that [`Reader::positions`] names.
    fn partition_changes(&self) -> u64 {
        0
    }

    /// For rows that another process has given their event time: the watermark behind those emitted so far.
    fn watermark(&self) -> Option<Mark> {
        None
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Read {
    /// Ask again.
    More,
    /// Everything before the end that was set has been read.
    ReachedEnd,
}

/// The part of an open source that stays off the data path.
#[async_trait]
pub trait Tracker: Send + Sync {
    /// The positions that readers have once they have read all that is there now.
    async fn latest(&self) -> Result<Positions>;

    /// Hears that a checkpoint holds `positions`. An error is logged and does not stop the flow.
    async fn committed(&self, _positions: &Positions) -> Result<()> {
        Ok(())
    }
}
