use std::collections::VecDeque;
use std::fmt;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::SetOnce;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::checkpointer::CheckpointRequests;
use super::sources::Sources;
use crate::progress::{EventTimeProgress, Progress};
use crate::{Error, FlowContext, Result};

const RECENT_REPORTS: usize = 100;

/// Watches and stops a running flow. Dropping it leaves the flow running.
#[derive(Clone)]
pub struct FlowHandle(Arc<Shared>);

struct Shared {
    context: FlowContext,
    plan: String,
    sources: Weak<Sources>,
    checkpoints: CheckpointRequests,
    stop: CancellationToken,
    reports: Mutex<Reports>,
    outcome: SetOnce<Result<()>>,
}

#[derive(Default)]
struct Reports {
    recent: VecDeque<Progress>,
    had_data: bool,
    event_time: Option<EventTimeProgress>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FlowStatus {
    /// What the flow is doing, or what holds it up.
    pub message: String,
    /// Whether the last period had rows to read.
    pub is_data_available: bool,
    pub is_trigger_active: bool,
    /// The watermark and what holds it, as of the last period.
    pub event_time: Option<EventTimeProgress>,
}

impl FlowHandle {
    /// Lasts as long as the checkpoint.
    pub fn id(&self) -> Uuid {
        self.0.context.id
    }

    /// New at every start.
    pub fn run_id(&self) -> Uuid {
        self.0.context.run_id
    }

    pub fn name(&self) -> &str {
        &self.0.context.flow
    }

    /// The plan and its actors.
    pub fn explain(&self) -> &str {
        &self.0.plan
    }

    pub fn is_active(&self) -> bool {
        !self.0.outcome.initialized()
    }

    pub fn status(&self) -> FlowStatus {
        let (reports, troubles) = (self.0.reports.lock(), self.0.context.troubles());
        let (is_data_available, event_time) = (reports.had_data, reports.event_time.clone());
        let no_watermark = event_time.as_ref().filter(|time| time.watermark.is_none());
        let message = match self.0.outcome.get() {
            Some(Ok(())) => "Stopped".to_owned(),
            Some(Err(error)) => format!("Failed: {}", error.message()),
            None if !troubles.is_empty() => troubles.join("; "),
            None if self.0.stop.is_cancelled() => "Stopping".to_owned(),
            None if let Some(partition) = no_watermark.and_then(|time| time.held_by.as_ref()) => {
                format!("No watermark until {partition} has a row or is idle")
            }
            None if is_data_available => "Processing new data".to_owned(),
            None => "Waiting for data to arrive".to_owned(),
        };
        FlowStatus { message, is_data_available, is_trigger_active: self.is_active(), event_time }
    }

    pub fn last_progress(&self) -> Option<Progress> {
        self.0.reports.lock().recent.back().cloned()
    }

    /// The last 100 reports, oldest first.
    pub fn recent_progress(&self) -> Vec<Progress> {
        self.0.reports.lock().recent.iter().cloned().collect()
    }

    /// Why the flow ended, if it failed.
    pub fn exception(&self) -> Option<Error> {
        self.0.outcome.get()?.clone().err()
    }

    /// Stops reading, lets the rows under way reach the sink, and checkpoints. Gives up after 15 seconds.
    pub async fn stop(&self) -> Result<()> {
        self.0.stop.cancel();
        self.await_termination().await
    }

    pub async fn await_termination(&self) -> Result<()> {
        self.0.outcome.wait().await.clone()
    }

    /// Waits until all that the sources hold now is in the sink and in a checkpoint, or the flow has ended.
    pub async fn process_all_available(&self) -> Result<()> {
        tokio::select! {
            biased;
            outcome = self.await_termination() => outcome,
            outcome = self.catch_up() => outcome,
        }
    }

    async fn catch_up(&self) -> Result<()> {
        for source in self.0.sources.upgrade().iter().flat_map(|sources| &sources.0) {
            let latest = source.tracker.latest().await?;
            while source.positions().await.lags(&latest).any(|lag| lag > 0) {
                tokio::time::sleep(Duration::from_millis(2)).await;
            }
        }
        self.0.checkpoints.request().await;
        Ok(())
    }
}

/// The coordinator's side.
impl FlowHandle {
    pub(super) fn new(
        context: FlowContext,
        plan: String,
        sources: &Arc<Sources>,
        checkpoints: CheckpointRequests,
    ) -> Self {
        let (sources, stop) = (Arc::downgrade(sources), context.stop.clone());
        Self(Arc::new(Shared {
            context,
            plan,
            sources,
            checkpoints,
            stop,
            reports: Mutex::default(),
            outcome: SetOnce::new(),
        }))
    }

    pub(super) fn context(&self) -> &FlowContext {
        &self.0.context
    }

    pub(super) fn checkpoints(&self) -> &CheckpointRequests {
        &self.0.checkpoints
    }

    pub(super) fn stop_request(&self) -> &CancellationToken {
        &self.0.stop
    }

    pub(super) fn note_progress(&self, progress: Progress) {
        let mut reports = self.0.reports.lock();
        reports.had_data = progress.num_input_rows > 0 || progress.lag().is_some_and(|lag| lag > 0);
        reports.event_time = progress.event_time.clone();
        if reports.recent.len() == RECENT_REPORTS {
            reports.recent.pop_front();
        }
        reports.recent.push_back(progress);
    }

    pub(super) fn note_idle(&self, progress: Progress) {
        let mut reports = self.0.reports.lock();
        (reports.had_data, reports.event_time) = (false, progress.event_time);
    }

    pub(super) fn note_end(&self, outcome: Result<()>) {
        self.0.outcome.set(outcome).ok();
    }
}

impl fmt::Debug for FlowHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FlowHandle").field("name", &self.name()).field("status", &self.status().message).finish()
    }
}
