//! What a flow reports of itself: rates, lag, state, latency, the load of its actors, and what holds it back.

mod account;
mod bottleneck;
mod diagnosis;
mod expectations;
mod graph;
mod latency;
mod listener;
mod merged;
mod report;
mod tally;
mod words;

pub use account::{BadRowProgress, RowAccount};
pub(crate) use diagnosis::Signs;
pub use diagnosis::{Cause, Diagnosis, Health};
pub use expectations::{ExpectationCounts, ExpectationProgress};
pub use graph::{ActorProgress, StageKind, StageProgress, StepProgress};
pub use latency::CumulativeHistogram;
pub(crate) use latency::{Cohort, LatencyHistograms};
pub use listener::{FlowEvent, Listener};
pub use merged::{MergedProgress, TaskProgress};
pub use report::{
    CheckpointProgress, EventTimeProgress, FailureProgress, Latencies, Percentiles, Progress, SinkProgress,
    SourceProgress, StateProgress,
};
pub(crate) use tally::Tally;
pub(crate) use words::clip;
