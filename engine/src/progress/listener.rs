use chrono::{DateTime, Utc};
use uuid::Uuid;

use super::Progress;
use crate::Error;

/// Hears of a flow's life, in order. Calls come on a thread of their own, so a slow listener holds up no rows.
pub trait Listener: Send + Sync {
    /// Comes before the flow's start returns.
    fn on_started(&self, _event: &FlowEvent) {}

    /// Comes after each period in which something happened, and at the end of a run.
    fn on_progress(&self, _progress: &Progress) {}

    /// Comes in place of a report after a period in which nothing happened.
    fn on_idle(&self, _event: &FlowEvent) {}

    /// Comes after either of those two, with the period's report even if it was idle.
    fn on_period(&self, _progress: &Progress) {}

    /// `error` is `None` after a clean stop.
    fn on_terminated(&self, _event: &FlowEvent, _error: Option<&Error>) {}

    /// In a cluster, comes when a task has gone to another copy, or is about to be started afresh.
    fn on_released(&self, _task: &str) {}
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FlowEvent {
    pub id: Uuid,
    pub run_id: Uuid,
    pub name: String,
    pub timestamp: DateTime<Utc>,
}
