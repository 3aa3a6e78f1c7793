use std::collections::VecDeque;
use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{SetOnce, watch};
use uuid::Uuid;

use super::checkpointer::CheckpointRequests;
use super::logs::FailureLog;
use super::sources::Sources;
use crate::progress::{Diagnosis, EventTimeProgress, Progress};
use crate::{Error, FlowContext, Result};

const RECENT_REPORTS: usize = 100;

/// Watches and stops a running flow, across its restarts. Dropping it leaves the flow running.
#[derive(Clone)]
pub struct FlowHandle(Arc<Shared>);

struct Shared {
    context: FlowContext,
    plan: String,
    /// `None` while the flow has no actors.
    controls: watch::Sender<Option<Controls>>,
    restarts: AtomicU64,
    reports: Mutex<Reports>,
    failures: Mutex<FailureLog>,
    outcome: SetOnce<Result<()>>,
}

#[derive(Clone)]
struct Controls {
    sources: Weak<Sources>,
    checkpoints: CheckpointRequests,
}

#[derive(Default)]
struct Reports {
    recent: VecDeque<Progress>,
    had_data: bool,
    diagnosis: Option<Diagnosis>,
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
    /// How often the flow has been restarted after a failure, tries that failed included.
    pub restarts: u64,
    /// The watermark and what holds it, as of the last period.
    pub event_time: Option<EventTimeProgress>,
}

impl FlowHandle {
    /// Lasts as long as the checkpoint.
    pub fn id(&self) -> Uuid {
        self.0.context.id
    }

    /// New at every start, and kept across restarts.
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

    /// Also true while the flow waits to restart.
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
            None if self.0.context.stop.is_cancelled() => "Stopping".to_owned(),
            None if let Some(partition) = no_watermark.and_then(|time| time.held_by.as_ref()) => {
                format!("No watermark until {partition} has a row or is idle")
            }
            None if is_data_available => "Processing new data".to_owned(),
            None => "Waiting for data to arrive".to_owned(),
        };
        let restarts = self.0.restarts.load(Ordering::Relaxed);
        FlowStatus { message, is_data_available, is_trigger_active: self.is_active(), restarts, event_time }
    }

    /// How the flow is and what holds it back, as of the last period or of its end.
    pub fn diagnosis(&self) -> Diagnosis {
        match self.0.outcome.get() {
            Some(outcome) => Diagnosis::ended(outcome.as_ref().err()),
            None => self.0.reports.lock().diagnosis.clone().unwrap_or_else(Diagnosis::starting),
        }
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
    /// A flow that waits to restart ends at once, with the failure that it waited after.
    pub async fn stop(&self) -> Result<()> {
        self.0.context.stop.cancel();
        self.await_termination().await
    }

    pub async fn await_termination(&self) -> Result<()> {
        self.0.outcome.wait().await.clone()
    }

    /// Waits until all that the sources hold now is in the sink and in a checkpoint, or the flow has ended.
    pub async fn process_all_available(&self) -> Result<()> {
        let mut changes = self.0.controls.subscribe();
        loop {
            let controls = changes.borrow_and_update().clone();
            let catch_up = async {
                let Some(controls) = controls else { return std::future::pending().await };
                controls.catch_up().await
            };
            tokio::select! {
                biased;
                outcome = self.await_termination() => return outcome,
                _ = changes.changed() => {}
                outcome = catch_up => return outcome,
            }
        }
    }
}

impl Controls {
    async fn catch_up(&self) -> Result<()> {
        let sources = self.sources.upgrade();
        for source in sources.as_ref().map_or(&[][..], |sources| &sources.0) {
            let mut latest = source.tracker.latest().await?;
            while let at = source.positions().await
                && at.lags(&latest).any(|lag| lag > 0)
            {
                // A partition may have ended for good, and left its place to others.
                if latest.iter().any(|(topic, number, end)| end > 0 && at.get(topic, number).is_none()) {
                    latest = source.tracker.latest().await?;
                }
                tokio::time::sleep(Duration::from_millis(2)).await;
            }
        }
        self.checkpoints.request().await;
        Ok(())
    }
}

/// The supervisor's side.
impl FlowHandle {
    pub(super) fn new(context: FlowContext, plan: String) -> Self {
        Self(Arc::new(Shared {
            context,
            plan,
            controls: watch::Sender::new(None),
            restarts: AtomicU64::new(0),
            reports: Mutex::default(),
            failures: Mutex::default(),
            outcome: SetOnce::new(),
        }))
    }

    /// That of the first start, with the restarts since.
    pub(super) fn context(&self) -> FlowContext {
        let mut context = self.0.context.clone();
        context.restarts = self.0.restarts.load(Ordering::Relaxed);
        context
    }

    pub(crate) fn was_asked_to_stop(&self) -> bool {
        self.0.context.stop.is_cancelled()
    }

    pub(super) fn failures(&self) -> MutexGuard<'_, FailureLog> {
        self.0.failures.lock()
    }

    pub(super) fn note_up(&self, sources: &Arc<Sources>, checkpoints: CheckpointRequests) {
        self.failures().is_down = false;
        self.0.controls.send_replace(Some(Controls { sources: Arc::downgrade(sources), checkpoints }));
    }

    pub(super) fn note_down(&self) {
        self.0.controls.send_replace(None);
    }

    pub(super) fn note_restart(&self) {
        self.0.restarts.fetch_add(1, Ordering::Relaxed);
    }

    pub(super) fn note_progress(&self, progress: Progress) {
        let mut reports = self.0.reports.lock();
        reports.had_data = progress.num_input_rows > 0 || progress.lag().is_some_and(|lag| lag > 0);
        (reports.event_time, reports.diagnosis) = (progress.event_time.clone(), Some(progress.diagnosis.clone()));
        if reports.recent.len() == RECENT_REPORTS {
            reports.recent.pop_front();
        }
        reports.recent.push_back(progress);
    }

    pub(super) fn note_idle(&self, progress: &Progress) {
        let mut reports = self.0.reports.lock();
        (reports.had_data, reports.event_time) = (false, progress.event_time.clone());
        reports.diagnosis = Some(progress.diagnosis.clone());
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
