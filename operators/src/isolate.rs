//! Finds the rows that make a batch fail.
//!
//! Arrow's kernels fail a whole batch and do not say for which row. So a batch that fails is tried again in halves,
//! down to single rows. Good batches pay nothing for this, and a bad row costs about twice its batch.

use swiftwater_engine::{BadRow, Batch, Error, Output, Result};

/// Runs `attempt` on the batch, or on parts of it in order, and rejects each row that fails alone.
///
/// An attempt that fails must leave state as it was, and what it emitted is discarded. `Err` stops the flow.
pub(crate) fn isolate(
    batch: &Batch,
    output: &mut Output,
    attempt: &mut impl FnMut(&Batch, &mut Output) -> Result<Attempt>,
) -> Result<()> {
    let emitted = output.batches.len();
    let Attempt::Failed(cause) = attempt(batch, output)? else { return Ok(()) };
    output.batches.truncate(emitted);
    if batch.len() == 1 {
        output.reject(BadRow::in_batch(batch, 0, cause.message()));
        return Ok(());
    }
    let half = batch.len() / 2;
    isolate(&batch.slice(0, half), output, attempt)?;
    isolate(&batch.slice(half, batch.len() - half), output, attempt)
}

pub(crate) enum Attempt {
    Done,
    /// At least one of the rows is bad.
    Failed(Error),
}

impl From<Result<()>> for Attempt {
    fn from(result: Result<()>) -> Self {
        result.map_or_else(Attempt::Failed, |()| Attempt::Done)
    }
}
