//! Feeds the rows from a shuffle to a chain of operators.

use std::task::{Context, Poll, ready};
use std::time::Instant;

use super::chain::Chain;
use super::lane::{Inbox, Message};
use super::pace::BatchLimit;
use super::worker::{Measures, Task};
use crate::{Batch, Result};

/// Below this size, a batch costs more in overheads than it does to copy.
const WORTH_JOINING: usize = 64;

pub struct OperatorTask {
    inbox: Inbox,
    chain: Chain,
    limit: BatchLimit,
    /// Taken from the inbox and not yet handled.
    held: Option<Message>,
}

impl OperatorTask {
    pub fn new(inbox: Inbox, chain: Chain) -> Self {
        Self { inbox, chain, limit: BatchLimit::for_turns(), held: None }
    }

    fn poll_input(&mut self, cx: &mut Context<'_>) -> Poll<Result<()>> {
        ready!(self.chain.poll_room(cx));
        match ready!(self.held.take().map_or_else(|| self.inbox.poll_next(cx), Poll::Ready)) {
            Message::Rows(batch) => {
                let batch = self.fit(batch, cx)?;
                let (rows, started) = (batch.len(), Instant::now());
                self.chain.push(batch)?;
                self.limit.observe(rows, started.elapsed());
            }
            Message::Barrier(barrier) => self.chain.pass_barrier(&barrier),
        }
        Poll::Ready(Ok(()))
    }

    /// Cuts a batch down to the limit, or joins a small one with what else has arrived.
    fn fit(&mut self, batch: Batch, cx: &mut Context<'_>) -> Result<Batch> {
        let limit = self.limit.rows();
        if batch.len() > limit {
            self.held = Some(Message::Rows(batch.slice(limit, batch.len() - limit)));
            return Ok(batch.slice(0, limit));
        }
        let mut rows = batch.len();
        let mut batches = vec![batch];
        while rows < WORTH_JOINING && self.held.is_none() {
            match self.inbox.poll_next(cx) {
                Poll::Ready(Message::Rows(more)) if rows + more.len() <= limit => {
                    rows += more.len();
                    batches.push(more);
                }
                Poll::Ready(other) => self.held = Some(other),
                Poll::Pending => break,
            }
        }
        Batch::concat(batches)
    }
}

impl Task for OperatorTask {
    fn poll_step(&mut self, cx: &mut Context<'_>) -> Poll<Result<()>> {
        let input = self.poll_input(cx)?;
        if self.chain.continue_snapshot()? { Poll::Ready(Ok(())) } else { input.map(Ok) }
    }

    fn measure(&mut self) -> Measures {
        self.chain.measure()
    }
}
