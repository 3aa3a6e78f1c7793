//! Steps between source and sink. The runtime does their routing, alignment, checkpoints and metrics.

use async_trait::async_trait;

use crate::state::State;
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

    /// Returns exactly `count` operators.
    async fn open(&self, flow: &FlowContext, count: usize) -> Result<Vec<Box<dyn Operator>>>;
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
