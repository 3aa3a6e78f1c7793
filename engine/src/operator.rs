//! Steps between source and sink. The runtime does their routing, alignment, checkpoints and metrics.

use std::task::Context;

use async_trait::async_trait;

use crate::state::{State, StateTable};
use crate::{BadRow, Batch, FlowContext, Result};

/// One actor's copy of a step. It runs on an arbiter, so it must not block.
pub trait Operator: Send {
    /// Handles a batch of at least one row. A row that cannot be handled is rejected and leaves state as it was;
    /// an error stops the flow.
    fn process(&mut self, batch: Batch, output: &mut Output) -> Result<()>;

    /// Present exactly when the plan has a [`StateIdentity`].
    fn state(&mut self) -> Option<&mut dyn State> {
        None
    }

    /// Its state as rows. Asked only of an operator that has just been restored, and that will never run.
    fn tables(&mut self) -> Result<Vec<StateTable>> {
        Ok(Vec::new())
    }

    /// Present for an operator that acts between batches. It must follow a shuffle.
    fn timed(&mut self) -> Option<&mut dyn Timed> {
        None
    }
}

/// The side of an operator that time drives: timers, closing windows, expiry, and calls that finish later.
pub trait Timed {
    /// Learns the time and does a fraction of a millisecond of what is due. Comes before and after every batch,
    /// and whenever the actor wakes, so it must be cheap when nothing is due.
    fn advance(&mut self, now: Now, cx: &mut Context<'_>, output: &mut Output) -> Result<Standing>;
}

/// Both kinds of [time](crate::time).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Now {
    pub clock: i64,
    /// Never falls, not even across a restart. A row before it, or before its [tag's](crate::Tag::watermark), is late.
    pub watermark: i64,
}

/// How a timed operator stands after [`Timed::advance`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Standing {
    pub load: Load,
    /// The watermark of its output, which lags while it holds rows back. Not used while work is [`Load::Due`].
    pub watermark: i64,
    /// The clock's time at which something is next due.
    pub wake_at: Option<i64>,
}

/// From least to most restrictive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Load {
    /// All that it holds is in its state.
    Settled,
    /// It takes rows, but a barrier must wait for those under way. It wakes the task as they finish.
    InFlight,
    /// Likewise, and it takes no more rows for now.
    Full,
    /// More is due, and comes before any further input.
    Due,
}

/// A planned step, from which each actor gets its own operator.
#[async_trait]
pub trait OperatorPlan: Send + Sync {
    /// One line for the printed plan, such as `filter amount > 0`.
    fn describe(&self) -> String;

    /// A stateful step follows a [`Routing::ByKey`](crate::Routing::ByKey) on the very columns that key its state.
    fn state_identity(&self) -> Option<StateIdentity> {
        None
    }

    /// Whether a row always gives the same rows, in every process and at any time.
    fn is_repeatable(&self) -> bool {
        false
    }

    /// Returns exactly `count` operators.
    async fn open(&self, flow: &FlowContext, count: usize) -> Result<Vec<Box<dyn Operator>>>;

    /// The same, with `bytes` of memory for each one's state. A plan that fills state as it opens must set that first.
    async fn open_within(&self, flow: &FlowContext, count: usize, bytes: u64) -> Result<Vec<Box<dyn Operator>>> {
        let mut operators = self.open(flow, count).await?;
        operators.iter_mut().filter_map(|operator| operator.state()).for_each(|state| state.limit_memory(bytes));
        Ok(operators)
    }
}

/// How a checkpoint recognises an operator. Saved state is refused unless both parts are equal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StateIdentity {
    /// Unique in the flow, and unchanged by edits to stateless steps: `aggregate-1`.
    pub name: String,
    /// What the saved keys and values mean, in words that a user can compare and that every release spells alike.
    pub schema: String,
}

/// Collects what a reader or an operator produces.
#[derive(Debug, Default)]
pub struct Output {
    pub batches: Vec<Batch>,
    pub bad_rows: Vec<BadRow>,
    /// Counted, and sent to the dead-letter sink if there is one. They never stop the flow.
    pub late_rows: Vec<BadRow>,
}

impl Output {
    pub fn emit(&mut self, batch: Batch) {
        if !batch.is_empty() {
            self.batches.push(batch);
        }
    }

    pub fn reject(&mut self, row: BadRow) {
        self.bad_rows.push(row);
    }
}
