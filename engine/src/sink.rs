//! Where rows go.
//!
//! A [`Writer`] takes [`Work`] from its queue as fast as its system allows, which is all that backpressure needs.
//! It confirms each parcel of rows once stored. A checkpoint waits for the parcels before its barrier while later
//! ones flow on.
//!
//! Under [`Delivery::ExactlyOnce`] the sink's transaction is the commit point. There is one writer. It confirms a
//! parcel once the rows are in its open transaction, and commits only when it gets [`Work::Commit`].

use std::fmt;
use std::time::Duration;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

pub use crate::actors::ledger::{Commit, Parcel};
pub use crate::actors::sink_queue::{SinkQueue, Work};
use crate::{Error, FlowContext, Result};

#[async_trait]
pub trait Sink: Send + Sync {
    /// Checks that the target can be reached and can take `input`. Creates and writes nothing.
    async fn plan(&self, input: &SinkInput) -> Result<Box<dyn SinkPlan>>;
}

/// What a flow will send to a sink.
#[derive(Clone, Debug)]
pub struct SinkInput {
    pub schema: SchemaRef,
    pub kind: RowKind,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RowKind {
    /// Each row stands alone.
    Appends,
    /// A row replaces the last one of its group. `key` holds the grouping columns if all are in the output;
    /// it is empty for an aggregate with no groups.
    Updates { key: Option<Vec<usize>> },
    /// Bad rows, in [`dead_letter_schema`](crate::dead_letter_schema). They are always delivered at least once.
    DeadLetters,
}

/// A sink that has accepted its input.
#[async_trait]
pub trait SinkPlan: Send + Sync {
    /// A few words for plans and reports. Never a secret.
    fn describe(&self) -> String;

    fn terms(&self) -> SinkTerms {
        SinkTerms::default()
    }

    /// Whether the tasks of a cluster may write to the target side by side, each as a flow of its own name.
    fn is_shareable(&self) -> bool {
        false
    }

    /// Refuses a time between checkpoints that the sink's transactions could not last.
    fn check_interval(&self, _interval: Duration) -> Result<()> {
        Ok(())
    }

    /// Under exactly-once, comes before [`SinkPlan::open`]. Waits out any transaction of an earlier writer and reads
    /// the last committed marker. If `accept` agrees, fences every earlier writer and returns that marker.
    ///
    /// After a [restart](FlowContext::restarts) it is called again, and should fail if another run has taken over since.
    async fn take_over(&self, _flow: &FlowContext, _accept: AcceptMarker<'_>) -> Result<Option<Marker>> {
        Err(Error::invalid(format!("{} has no transactions, so it cannot deliver exactly once", self.describe())))
    }

    /// Returns exactly `count` writers. Comes again at each restart, once the earlier writers are gone.
    async fn open(&self, flow: &FlowContext, count: usize) -> Result<Vec<Box<dyn Writer>>>;
}

pub type AcceptMarker<'a> = &'a (dyn Fn(Option<Marker>) -> BoxFuture<'a, Result<()>> + Send + Sync);

/// What a sink promises, and what it needs of the flow.
#[derive(Clone, Debug, Default)]
pub struct SinkTerms {
    pub delivery: Delivery,
    /// The columns by which the target keeps one row. Rows are routed by them, and may be
    /// [`deleted`](crate::Tag::deleted).
    pub key: Option<Vec<usize>>,
    /// With a key: the column that keeps an older row from replacing a newer one.
    pub version_column: Option<usize>,
    pub max_writers: Option<usize>,
    /// The time between checkpoints when the flow sets none.
    pub default_interval: Option<Duration>,
    /// The target forgets a marker after a quiet time, so a missing one matters only while an epoch is pending.
    pub markers_expire: bool,
    /// Its writers keep their parcels until [`Work::Flush`], so a long wait for them is no sign of a slow target.
    pub confirms_at_flush: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Delivery {
    #[default]
    AtLeastOnce,
    ExactlyOnce,
}

/// Committed in a transaction together with an epoch's rows, so that recovery can tell whether they were stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Marker {
    pub flow_id: Uuid,
    /// Tells apart two copies of one checkpoint, which count generations and epochs alike.
    pub run_id: Uuid,
    pub generation: u64,
    pub epoch: u64,
}

impl fmt::Display for Marker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "epoch {} of flow {}, run {}", self.epoch, self.flow_id, self.generation)
    }
}

#[async_trait(?Send)]
pub trait Writer: Send {
    /// Works through the queue on an arbiter, so it must not block, and nor may dropping it. Returns only to fail
    /// the flow; a flow that ends drops the future.
    async fn run(self: Box<Self>, queue: SinkQueue) -> Result<std::convert::Infallible>;
}
