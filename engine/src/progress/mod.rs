//! What a flow reports of itself: rates, lag, state and latency.

mod latency;
mod listener;
mod report;
mod tally;

pub(crate) use latency::{Cohort, LatencyHistograms};
pub use listener::{FlowEvent, Listener};
pub use report::{EventTimeProgress, Latencies, Percentiles, Progress, SinkProgress, SourceProgress, StateProgress};
pub(crate) use tally::Tally;
