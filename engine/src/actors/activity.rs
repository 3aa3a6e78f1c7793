//! What an actor has done since the last report. All of it is counted once a batch, and never once a row.

use std::time::{Duration, Instant};

use crate::Output;
use crate::progress::{BadRowProgress, LatencyHistograms, RowAccount};

#[derive(Default)]
pub struct Activity {
    /// The rows that it took in.
    pub rows: u64,
    /// At work on its thread, or waiting for a system of its own while it could take no more rows.
    pub busy: Duration,
    /// Waiting for room in a lane.
    pub blocked: Duration,
    /// A reader's time between triggers.
    pub resting: Duration,
    /// How long a writer had its rows, added up over the rows. 0 if it keeps them until an epoch ends.
    pub held: Duration,
    /// At the period's end, a writer has rows whose acknowledgement is due.
    pub owes_rows: bool,
    pub steps: Vec<StepActivity>,
    pub account: RowAccount,
    pub bad_rows: Vec<BadRowProgress>,
    pub latencies: Option<LatencyHistograms>,
}

#[derive(Clone, Copy, Default)]
pub struct StepActivity {
    pub rows_in: u64,
    pub rows_out: u64,
    pub bad_rows: u64,
    pub late_rows: u64,
    /// By how much each call gave fewer rows than it took, or more.
    pub fewer: u64,
    pub more: u64,
    pub busy: Duration,
}

impl StepActivity {
    /// Notes one call of the operator.
    pub fn note(&mut self, rows_in: usize, output: &Output, started: Instant) {
        let rows_out = output.batches.iter().map(|batch| batch.len() as u64).sum::<u64>();
        let (rows_in, bad, late) = (rows_in as u64, output.bad_rows.len() as u64, output.late_rows.len() as u64);
        self.rows_in += rows_in;
        self.rows_out += rows_out;
        self.bad_rows += bad;
        self.late_rows += late;
        self.fewer += rows_in.saturating_sub(rows_out + bad + late);
        self.more += (rows_out + bad + late).saturating_sub(rows_in);
        self.busy += started.elapsed();
    }
}

/// Adds up the time for which something holds. It reads the clock only when that changes.
#[derive(Default)]
pub struct Stopwatch {
    running_since: Option<Instant>,
    total: Duration,
}

impl Stopwatch {
    pub fn run_if(&mut self, holds: bool) {
        if holds {
            self.running_since.get_or_insert_with(Instant::now);
        } else if let Some(since) = self.running_since.take() {
            self.total += since.elapsed();
        }
    }

    /// The time since the last call.
    pub fn take(&mut self) -> Duration {
        if let Some(since) = &mut self.running_since {
            self.total += std::mem::replace(since, Instant::now()).elapsed();
        }
        std::mem::take(&mut self.total)
    }
}
