//! Applies the flow's policy to one actor's bad rows.

use std::task::{Context, Poll};

use super::barrier::Barrier;
use super::lane::{LaneSender, Message};
use crate::{BadRow, Result, dead_letter};

pub enum Policy {
    Fail,
    Skip,
    DeadLetter(LaneSender),
    /// For the dead-letter sink itself, whose refusals have nowhere left to go.
    FailDeadLetter,
}

pub struct BadRows {
    flow: String,
    policy: Policy,
    count: u64,
}

impl BadRows {
    pub fn new(flow: &str, policy: Policy) -> Self {
        Self { flow: flow.to_owned(), policy, count: 0 }
    }

    /// `step` is `source`, `operator` or `sink`.
    pub fn handle(&mut self, step: &str, rows: &[BadRow]) -> Result<()> {
        let Some(first) = rows.first() else { return Ok(()) };
        match &self.policy {
            Policy::Fail => {
                let help = "to go on past such rows, set `onBadRow = \"skip\"` or name a `deadLetter` sink";
                return Err(first.to_error().with_help(help));
            }
            Policy::FailDeadLetter => return Err(first.to_error().context("the dead-letter sink refused a row")),
            // Logging every one would let bad input flood the log.
            Policy::Skip if self.count == 0 => {
                tracing::warn!("{}: skipped a {}; further ones are only counted", self.flow, first.to_error())
            }
            Policy::Skip => {}
            Policy::DeadLetter(lane) => lane.send(Message::Rows(dead_letter::to_batch(&self.flow, step, rows)?)),
        }
        self.count += rows.len() as u64;
        Ok(())
    }

    pub fn poll_room(&self, cx: &mut Context<'_>) -> Poll<()> {
        if let Policy::DeadLetter(lane) = &self.policy { lane.poll_room(cx) } else { Poll::Ready(()) }
    }

    pub fn send_barrier(&self, barrier: &Barrier) {
        if let Policy::DeadLetter(lane) = &self.policy {
            lane.send(Message::Barrier(barrier.clone()));
        }
    }

    pub fn count(&self) -> u64 {
        self.count
    }
}
