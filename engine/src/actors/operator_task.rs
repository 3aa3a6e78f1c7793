//! Feeds the rows from a shuffle to a chain of operators, and tells them the time.

use std::task::{Context, Poll, ready};
use std::time::Instant;

use super::activity::Activity;
use super::chain::Chain;
use super::lane::{Inbox, Message};
use super::pace::BatchLimit;
use super::worker::{Measures, Task};
use crate::time::{Alarm, Clock, Mark};
use crate::{Batch, Load, Result};

/// Below this size, a batch costs more in overheads than it does to copy.
const WORTH_JOINING: usize = 64;

pub struct OperatorTask {
    inbox: Inbox,
    chain: Chain,
    limit: BatchLimit,
    /// Taken from the inbox and not yet handled.
    held: Option<Message>,
    watermark: Mark,
    alarm: Alarm,
    /// The clock stands still here while due work is done, so that new timers cannot keep input out for ever.
    catching_up_to: Option<i64>,
}

impl OperatorTask {
    pub fn new(inbox: Inbox, chain: Chain, clock: Clock) -> Self {
        let (limit, alarm) = (BatchLimit::for_turns(), Alarm::new(clock));
        Self { inbox, chain, limit, held: None, watermark: Mark::default(), alarm, catching_up_to: None }
    }

    pub fn uses_disk(&mut self) -> bool {
        self.chain.uses_disk()
    }

    /// Does what is due, or else handles one message.
    fn poll_work(&mut self, cx: &mut Context<'_>) -> Poll<Result<()>> {
        ready!(self.chain.poll_room(cx));
        let holds_barrier = matches!(self.held, Some(Message::Barrier(_)));
        let load = self.advance(cx)?;
        match load {
            Load::Due => return Poll::Ready(Ok(())),
            Load::Full => return Poll::Pending,
            Load::InFlight if holds_barrier => return Poll::Pending,
            Load::InFlight | Load::Settled => {}
        }
        match ready!(self.held.take().map_or_else(|| self.inbox.poll_next(cx), Poll::Ready)) {
            Message::Rows(batch) => {
                let batch = self.fit(batch, cx)?;
                let (rows, started) = (batch.len(), Instant::now());
                self.chain.push(batch)?;
                self.limit.observe(rows, started.elapsed());
            }
            Message::Watermark(mark) => self.watermark = mark,
            Message::Barrier(barrier) if holds_barrier => self.chain.pass_barrier(&barrier),
            // An epoch includes all that was due when it ended, so the clock is read once more.
            barrier => self.held = Some(barrier),
        }
        Poll::Ready(Ok(()))
    }

    fn advance(&mut self, cx: &mut Context<'_>) -> Result<Load> {
        let clock = self.catching_up_to.take().unwrap_or_else(|| self.alarm.now());
        let standing = self.chain.advance(clock, self.watermark, cx)?;
        if standing.load == Load::Due {
            self.catching_up_to = Some(clock);
        } else if let Some(time) = standing.wake_at {
            self.alarm.wake_by(time, cx);
        }
        Ok(standing.load)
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
        let work = self.poll_work(cx)?;
        if self.chain.continue_snapshot()? { Poll::Ready(Ok(())) } else { work.map(Ok) }
    }

    fn measure(&mut self) -> Measures {
        self.chain.measure()
    }

    fn take_activity(&mut self) -> Activity {
        self.chain.take_activity()
    }
}
