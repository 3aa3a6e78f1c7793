//! All that is known of a pipeline's flows from their reports. As JSON, it is the answer of `/api/flows`.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::{DateTime, TimeDelta, Utc};
use parking_lot::{Mutex, MutexGuard};
use serde::{Deserialize, Serialize};
use swiftwater_engine::Error;
use swiftwater_engine::progress::{
    BadRowProgress, CheckpointProgress, Diagnosis, FailureProgress, FlowEvent, Health, Listener, Progress, RowAccount,
};

use super::history::{History, WhenFull};

const MOST_IN_A_LIST: usize = 20;
/// A report may be this much later than two periods before it is overdue.
const GRACE: Duration = Duration::from_secs(10);

#[derive(Debug, Serialize, Deserialize)]
pub struct Board {
    pub name: String,
    pub flows: Vec<FlowView>,
    #[serde(skip)]
    when_full: WhenFull,
}

/// The lists have the latest few, oldest first.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FlowView {
    pub name: String,
    pub diagnosis: Diagnosis,
    /// The latest report, even if it was idle.
    pub progress: Option<Progress>,
    /// Both over all the reports.
    pub rows: RowAccount,
    pub num_checkpoints: u64,
    pub checkpoints: VecDeque<CheckpointProgress>,
    bad_rows: VecDeque<BadRowProgress>,
    failures: VecDeque<FailureProgress>,
    changes: VecDeque<Change>,
    /// The rows that have passed and failed each, over all the reports.
    #[serde(skip)]
    pub(super) expectations: BTreeMap<String, [u64; 2]>,
    #[serde(skip)]
    pub(super) history: History,
    /// Present while the flow runs.
    #[serde(skip)]
    last_heard: Option<Instant>,
}

/// A diagnosis with another health or cause than the one before.
#[derive(Debug, Serialize, Deserialize)]
struct Change {
    timestamp: DateTime<Utc>,
    diagnosis: Diagnosis,
}

impl Board {
    /// A board that keeps the whole span of its reports, however long.
    pub fn for_log(name: String) -> Self {
        Self { name, flows: Vec::new(), when_full: WhenFull::Coarsen }
    }

    pub fn add(&mut self, report: Progress) {
        let when_full = self.when_full;
        self.flow(&report.name).add(report, when_full);
    }

    fn flow(&mut self, name: &str) -> &mut FlowView {
        match self.flows.iter().position(|flow| flow.name == name) {
            Some(index) => &mut self.flows[index],
            None => self.flows.push_mut(FlowView::starting(name)),
        }
    }
}

impl FlowView {
    fn starting(name: &str) -> Self {
        Self { name: name.to_owned(), diagnosis: Diagnosis::starting(), ..Self::default() }
    }

    /// In the spelling of the JSON.
    pub fn health_name(&self) -> String {
        format!("{:?}", self.diagnosis.health).to_lowercase()
    }

    /// The latest report, unless the flow is down or has ended: its lag, rates and loads are then no longer true.
    pub fn current(&self) -> Option<&Progress> {
        self.progress.as_ref().filter(|_| !matches!(self.diagnosis.health, Health::Down | Health::Stopped))
    }

    pub(super) fn has_failed_for_good(&self) -> bool {
        self.diagnosis.health == Health::Down && self.last_heard.is_none()
    }

    pub(super) fn is_ready(&self) -> bool {
        match self.diagnosis.health {
            Health::Unknown => self.last_heard.is_some(),
            health => health < Health::Stalled,
        }
    }

    fn add(&mut self, report: Progress, when_full: WhenFull) {
        self.history.add(&report, when_full);
        self.rows += report.rows;
        self.num_checkpoints = self.num_checkpoints.saturating_add(report.num_checkpoints);
        for counts in &report.expectations {
            let [passed, failed] = self.expectations.entry(counts.name.clone()).or_default();
            (*passed, *failed) =
                (passed.saturating_add(counts.passed_records), failed.saturating_add(counts.failed_records));
        }
        keep_latest(&mut self.checkpoints, report.checkpoints.clone());
        keep_latest(&mut self.bad_rows, report.bad_rows.clone());
        let known = self.failures.back().map(|failure| failure.timestamp);
        keep_latest(&mut self.failures, report.last_failure.clone().filter(|failure| Some(failure.timestamp) != known));
        let period = TimeDelta::try_milliseconds(report.batch_duration as i64);
        let end = period.and_then(|period| report.timestamp.checked_add_signed(period));
        self.diagnose(report.diagnosis.clone(), end.unwrap_or(report.timestamp));
        self.progress = Some(report);
    }

    fn diagnose(&mut self, diagnosis: Diagnosis, timestamp: DateTime<Utc>) {
        if (diagnosis.health, diagnosis.cause) != (self.diagnosis.health, self.diagnosis.cause) {
            keep_latest(&mut self.changes, [Change { timestamp, diagnosis: diagnosis.clone() }]);
        }
        self.diagnosis = diagnosis;
    }
}

fn keep_latest<T>(list: &mut VecDeque<T>, news: impl IntoIterator<Item = T>) {
    list.extend(news);
    list.drain(..list.len().saturating_sub(MOST_IN_A_LIST));
}

/// The board of a running pipeline. Clones share it.
#[derive(Clone, Debug)]
pub struct LiveBoard {
    board: Arc<Mutex<Board>>,
    overdue_after: Duration,
}

impl LiveBoard {
    pub fn new<'a>(pipeline: &str, flows: impl Iterator<Item = &'a str>, report_interval: Duration) -> Self {
        let flows = flows.map(FlowView::starting).collect();
        let board = Board { name: pipeline.to_owned(), flows, when_full: WhenFull::Forget };
        let overdue_after = report_interval.saturating_mul(2).saturating_add(GRACE);
        Self { board: Arc::new(Mutex::new(board)), overdue_after }
    }

    /// A flow that hangs sends no report to say so. Here it is kept from looking as well as it last did.
    pub fn read(&self) -> MutexGuard<'_, Board> {
        let mut board = self.board.lock();
        for flow in &mut board.flows {
            if let Some(silence) = flow.last_heard.map(|at| at.elapsed()).filter(|&time| time > self.overdue_after) {
                flow.diagnose(Diagnosis::silent(silence), Utc::now());
            }
        }
        board
    }
}

impl Listener for LiveBoard {
    fn on_started(&self, event: &FlowEvent) {
        self.board.lock().flow(&event.name).last_heard = Some(Instant::now());
    }

    fn on_period(&self, report: &Progress) {
        let mut board = self.board.lock();
        board.add(report.clone());
        board.flow(&report.name).last_heard = Some(Instant::now());
    }

    fn on_terminated(&self, event: &FlowEvent, error: Option<&Error>) {
        let mut board = self.board.lock();
        let flow = board.flow(&event.name);
        flow.last_heard = None;
        flow.diagnose(Diagnosis::ended(error), event.timestamp);
    }

    fn on_released(&self, task: &str) {
        self.board.lock().flows.retain(|flow| flow.name != task);
    }
}

#[cfg(test)]
mod tests {
    use swiftwater_engine::progress::Cause;

    use super::*;

    #[test]
    fn a_flow_is_ready_from_its_start_until_its_reports_are_overdue() {
        let live = LiveBoard::new("p", ["f"].into_iter(), Duration::from_secs(5));
        let heard_ago = |seconds: Option<u64>| {
            live.board.lock().flows[0].last_heard = seconds.map(|ago| Instant::now() - Duration::from_secs(ago));
            let board = live.read();
            (board.flows[0].is_ready(), board.flows[0].diagnosis.cause)
        };
        assert_eq!(heard_ago(None), (false, Cause::None));
        assert_eq!(heard_ago(Some(6)), (true, Cause::None));
        assert_eq!(heard_ago(Some(21)), (false, Cause::Silence));
    }
}
