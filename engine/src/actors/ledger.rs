//! Accounts for the rows that one writer has been given: which are confirmed, and how long they took.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::activity::{Activity, Stopwatch};
use super::bad_rows::BadRows;
use super::barrier::{Barrier, CommitOrder, HeldWriter, Part};
use crate::progress::{Cohort, LatencyHistograms};
use crate::time::now_micros;
use crate::{BadRow, Batch, Delivery, Marker, Result, SinkTerms, Tag};

pub struct Ledger {
    delivery: Delivery,
    /// Whether a row is due as soon as it is issued, and not only at the end of its epoch.
    is_prompt: bool,
    accounts: Mutex<Accounts>,
}

struct Accounts {
    epoch: u64,
    issued: u64,
    unconfirmed: u64,
    closing: Option<ClosingEpoch>,
    is_committing: bool,
    /// Confirmed rows whose clock still runs, because their transaction is open.
    uncommitted: Vec<Cohort>,
    /// These six count from the last report.
    latencies: LatencyHistograms,
    issued_rows: u64,
    written_rows: u64,
    held: Duration,
    busy: Stopwatch,
    blocked: Stopwatch,
    bad_rows: BadRows,
}

/// The epoch before the present one, while some of its parcels are unconfirmed.
struct ClosingEpoch {
    barrier: Barrier,
    unconfirmed: u64,
    writer: Option<HeldWriter>,
}

impl Ledger {
    pub fn new(terms: &SinkTerms, bad_rows: BadRows) -> Arc<Self> {
        let accounts = Accounts {
            epoch: 0,
            issued: 0,
            unconfirmed: 0,
            closing: None,
            is_committing: false,
            uncommitted: Vec::new(),
            latencies: LatencyHistograms::default(),
            issued_rows: 0,
            written_rows: 0,
            held: Duration::ZERO,
            busy: Stopwatch::default(),
            blocked: Stopwatch::default(),
            bad_rows,
        };
        let is_prompt = terms.delivery == Delivery::AtLeastOnce && !terms.confirms_at_flush;
        Arc::new(Self { delivery: terms.delivery, is_prompt, accounts: Mutex::new(accounts) })
    }

    /// Room for the dead letters that more rows may cause.
    pub(super) fn poll_room(&self, cx: &mut Context<'_>) -> Poll<()> {
        let mut accounts = self.accounts.lock();
        let room = accounts.bad_rows.poll_room(cx);
        accounts.blocked.run_if(room.is_pending());
        room
    }

    /// A writer counts as busy from taking work until it next finds none. Writes that overlap with waiting for rows
    /// hold nothing back, so they do not count.
    pub(super) fn note_busy(&self, is_busy: bool) {
        self.accounts.lock().busy.run_if(is_busy);
    }

    pub(super) fn issue(self: &Arc<Self>, batch: Batch, carried: Option<Vec<Tag>>) -> Parcel {
        let mut accounts = self.accounts.lock();
        accounts.issued += 1;
        accounts.issued_rows += carried.as_ref().unwrap_or(&batch.tags).len() as u64;
        accounts.unconfirmed += 1;
        let (epoch, issued) = (accounts.epoch, Instant::now());
        Parcel { batch, carried, rejected: BTreeSet::new(), epoch, issued, ledger: self.clone() }
    }

    pub(super) fn issue_commit(self: &Arc<Self>, order: CommitOrder) -> Commit {
        self.accounts.lock().is_committing = true;
        Commit { order, ledger: self.clone() }
    }

    /// Returns where the order to commit will come from, if the epoch opened a transaction.
    pub(super) fn end_epoch(&self, barrier: Barrier) -> Option<oneshot::Receiver<CommitOrder>> {
        let mut accounts = self.accounts.lock();
        let in_transaction = std::mem::take(&mut accounts.issued) > 0 && self.delivery == Delivery::ExactlyOnce;
        let (writer, order) = in_transaction.then(oneshot::channel).unzip();
        let unconfirmed = std::mem::take(&mut accounts.unconfirmed);
        accounts.closing = Some(ClosingEpoch { barrier, unconfirmed, writer });
        accounts.epoch += 1;
        accounts.close_if_confirmed();
        order
    }

    pub(super) fn take_activity(&self) -> Activity {
        let accounts = &mut *self.accounts.lock();
        let (busy, blocked) = (accounts.busy.take(), accounts.blocked.take());
        let mut activity = Activity {
            rows: std::mem::take(&mut accounts.issued_rows),
            busy: busy.saturating_sub(blocked),
            blocked,
            held: std::mem::take(&mut accounts.held),
            owes_rows: accounts.is_committing
                || accounts.closing.is_some()
                || self.is_prompt && accounts.unconfirmed > 0,
            latencies: Some(std::mem::take(&mut accounts.latencies)),
            ..accounts.bad_rows.take_activity()
        };
        activity.account.written = std::mem::take(&mut accounts.written_rows);
        activity
    }
}

impl Accounts {
    fn close_if_confirmed(&mut self) {
        if let Some(epoch) = self.closing.take_if(|epoch| epoch.unconfirmed == 0) {
            self.bad_rows.send_barrier(&epoch.barrier);
            epoch.barrier.hand_in(Part::Written(epoch.writer));
        }
    }

    fn stop_clocks(&mut self) {
        let now = now_micros();
        for cohort in self.uncommitted.drain(..) {
            self.written_rows += cohort.rows;
            self.latencies.record(cohort, now);
        }
    }
}

/// Rows for a writer to store. No checkpoint passes them until they are confirmed.
#[must_use = "a checkpoint waits for every parcel"]
pub struct Parcel {
    batch: Batch,
    /// If the batch holds a shuffle's frames, the rows in them, which are what is counted and timed.
    carried: Option<Vec<Tag>>,
    rejected: BTreeSet<usize>,
    epoch: u64,
    issued: Instant,
    ledger: Arc<Ledger>,
}

impl Parcel {
    pub fn batch(&self) -> &Batch {
        &self.batch
    }

    /// Gives up on one row. Fails when the flow must stop for it, and the writer then returns that error.
    pub fn reject(&mut self, row: usize, reason: impl fmt::Display) -> Result<()> {
        if !self.rejected.contains(&row) {
            self.ledger.accounts.lock().bad_rows.handle("sink", &[BadRow::in_batch(&self.batch, row, reason)])?;
            self.rejected.insert(row);
        }
        Ok(())
    }

    /// Says that every row that was not rejected is stored. May come from any thread, in any order.
    pub fn confirm(mut self) {
        let mut rows = 0..;
        if !self.rejected.is_empty() {
            self.batch.tags.retain(|_| rows.next().is_some_and(|row| !self.rejected.contains(&row)));
        }
        self.batch.tags = self.carried.unwrap_or(self.batch.tags);
        let accounts = &mut *self.ledger.accounts.lock();
        accounts.uncommitted.extend(Cohort::of(&self.batch.tags));
        if self.ledger.is_prompt {
            accounts.held += self.issued.elapsed() * self.batch.len() as u32;
        }
        if self.ledger.delivery == Delivery::AtLeastOnce {
            accounts.stop_clocks();
        }
        match &mut accounts.closing {
            Some(closing) if self.epoch < accounts.epoch => closing.unconfirmed -= 1,
            _ => accounts.unconfirmed -= 1,
        }
        accounts.close_if_confirmed();
    }
}

/// The order to commit the open transaction, with the marker in it. Its checkpoint is already durable.
#[must_use = "a checkpoint waits for its commit"]
pub struct Commit {
    order: CommitOrder,
    ledger: Arc<Ledger>,
}

impl Commit {
    pub fn marker(&self) -> Marker {
        self.order.marker
    }

    pub fn confirm(self) {
        let accounts = &mut *self.ledger.accounts.lock();
        accounts.is_committing = false;
        accounts.stop_clocks();
        self.order.done.send(()).ok();
    }
}
