//! What a flow remembers of its checkpoints and failures, for its reports.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use chrono::Utc;

use crate::Error;
use crate::progress::{CheckpointProgress, FailureProgress, Progress, Signs, clip};

const CHECKPOINTS_IN_A_REPORT: usize = 3;
const LONGEST_FAILURE: usize = 1000;
/// This many failures in this long are a restart loop.
const LOOP: (usize, Duration) = (3, Duration::from_secs(120));

#[derive(Default)]
pub struct CheckpointLog {
    pub epochs: u64,
    /// Both since the last report.
    count: u64,
    latest: VecDeque<CheckpointProgress>,
}

impl CheckpointLog {
    /// Notes the checkpoint that has just been committed.
    pub fn note(&mut self, took: Duration, in_storage: Duration, in_sink: Duration) {
        let [duration_ms, storage_ms, sink_ms] = [took, in_storage, in_sink].map(|time| time.as_secs_f64() * 1000.0);
        let epoch = self.epochs.saturating_sub(1);
        self.count += 1;
        self.latest.push_back(CheckpointProgress { epoch, timestamp: Utc::now(), duration_ms, storage_ms, sink_ms });
        self.latest.drain(..self.latest.len().saturating_sub(CHECKPOINTS_IN_A_REPORT));
    }

    pub fn move_into(&mut self, report: &mut Progress) {
        report.batch_id = self.epochs;
        report.num_checkpoints = std::mem::take(&mut self.count);
        report.checkpoints = self.latest.drain(..).collect();
    }
}

#[derive(Default)]
pub struct FailureLog {
    pub is_down: bool,
    last: Option<FailureProgress>,
    times: VecDeque<Instant>,
}

impl FailureLog {
    pub fn note(&mut self, failure: &Error) {
        self.is_down = true;
        self.last = Some(FailureProgress { timestamp: Utc::now(), reason: clip(failure.message(), LONGEST_FAILURE) });
        self.times.push_back(Instant::now());
        self.times.drain(..self.times.len().saturating_sub(LOOP.0));
    }

    pub fn copy_into(&self, report: &mut Progress, signs: &mut Signs) {
        report.last_failure = self.last.clone();
        signs.is_down = self.is_down;
        signs.fails_often = self.times.iter().filter(|time| time.elapsed() < LOOP.1).count() == LOOP.0;
    }
}
