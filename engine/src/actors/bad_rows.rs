//! Applies the flow's policy to one actor's bad rows.

use std::task::{Context, Poll};

use chrono::Utc;

use super::activity::Activity;
use super::barrier::Barrier;
use super::lane::{LaneSender, Message};
use crate::progress::{BadRowProgress, clip};
use crate::{BadRow, Result, dead_letter};

pub enum Policy {
    Fail,
    Skip,
    DeadLetter(LaneSender),
    /// For the dead-letter sink itself, whose refusals have nowhere left to go.
    FailDeadLetter,
    /// For a shuffle between processes, where one refused message is many good rows.
    FailShuffle,
}

pub struct BadRows {
    flow: String,
    policy: Policy,
    /// Both since the last report.
    count: u64,
    latest: Vec<BadRowProgress>,
    /// Logging every row that is left out would let bad input flood the log.
    logged_steps: Vec<&'static str>,
}

impl BadRows {
    pub fn new(flow: &str, policy: Policy) -> Self {
        Self { flow: flow.to_owned(), policy, count: 0, latest: Vec::new(), logged_steps: Vec::new() }
    }

    /// `step` is `source`, `operator` or `sink`.
    pub fn handle(&mut self, step: &'static str, rows: &[BadRow]) -> Result<()> {
        let Some(first) = rows.first() else { return Ok(()) };
        match &self.policy {
            Policy::Fail => {
                let help = "to go on past such rows, set `onBadRow = \"skip\"` or name a `deadLetter` sink";
                Err(first.to_error().with_help(help))
            }
            Policy::FailDeadLetter => Err(first.to_error().context("the dead-letter sink refused a row")),
            Policy::FailShuffle => Err(first.to_error().context("a shuffle's topic refused a batch of rows")),
            Policy::Skip | Policy::DeadLetter(_) => self.set_aside(step, rows),
        }
    }

    /// Counts the rows as bad and goes on, whatever the policy.
    pub fn set_aside(&mut self, step: &'static str, rows: &[BadRow]) -> Result<()> {
        self.count += rows.len() as u64;
        self.leave_out(step, rows)
    }

    /// Sends the rows to the dead-letter sink if there is one. The caller counts them.
    pub fn leave_out(&mut self, step: &'static str, rows: &[BadRow]) -> Result<()> {
        let Some(BadRow { tag, reason, .. }) = rows.first() else { return Ok(()) };
        self.remember(step, rows);
        if let Policy::DeadLetter(lane) = &self.policy {
            lane.send(Message::Rows(dead_letter::to_batch(&self.flow, step, rows)?));
        } else if !self.logged_steps.contains(&step) {
            self.logged_steps.push(step);
            tracing::warn!("{}: skipped the row at {tag}: {reason}; further ones are only counted", self.flow);
        }
        Ok(())
    }

    fn remember(&mut self, step: &str, rows: &[BadRow]) {
        let surplus = |count: usize| count.saturating_sub(BadRowProgress::MOST_IN_A_REPORT);
        self.latest.extend(rows[surplus(rows.len())..].iter().map(|row| BadRowProgress {
            timestamp: Utc::now(),
            step: step.to_owned(),
            position: row.tag.to_string(),
            reason: clip(&row.reason, BadRowProgress::LONGEST_REASON),
        }));
        self.latest.drain(..surplus(self.latest.len()));
    }

    pub fn poll_room(&self, cx: &mut Context<'_>) -> Poll<()> {
        if let Policy::DeadLetter(lane) = &self.policy { lane.poll_room(cx) } else { Poll::Ready(()) }
    }

    pub fn send_barrier(&self, barrier: &Barrier) {
        if let Policy::DeadLetter(lane) = &self.policy {
            lane.send(Message::Barrier(barrier.clone()));
        }
    }

    pub fn take_activity(&mut self) -> Activity {
        let mut activity = Activity { bad_rows: std::mem::take(&mut self.latest), ..Activity::default() };
        match (&self.policy, std::mem::take(&mut self.count)) {
            (Policy::DeadLetter(_), count) => activity.account.dead_lettered = count,
            (_, count) => activity.account.skipped = count,
        }
        activity
    }
}
