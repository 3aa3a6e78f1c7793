//! Where an engine writes, as seen from outside.

mod reading;
mod table;
mod topic;

use anyhow::Result;
use hdrhistogram::Histogram;
pub use reading::{read_to_the_end, reader};
pub use table::{Table, create_totals_table};
pub use topic::Topic;

use crate::input::Input;

/// A new topic or table that awaits an engine's output.
pub trait Output {
    /// Whether any row has come.
    async fn has_begun(&self) -> Result<bool>;

    /// The share of a backlog's output that has come. Cheap enough to ask many times a second.
    async fn progress(&self) -> Result<f64>;

    /// Whether all the output of this input has.
    async fn has_answered(&self, input: &Input) -> Result<bool>;

    /// Follows the output, which must hold the primer's already, until it is complete or `deadline_us` passes. Returns
    /// the microseconds from being due to being delivered, of the rows that were due at `from_us` or later.
    async fn latencies(&self, input: &Input, from_us: u64, deadline_us: u64) -> Result<Histogram<u64>>;

    /// Counts the rows and checks their contents.
    async fn check(&self, input: &Input) -> Result<()>;

    /// Removes the output, once the engine has ended. For a table, returns how many rows were inserted or updated.
    async fn remove(self) -> Result<Option<u64>>;
}

pub fn histogram() -> Histogram<u64> {
    Histogram::new(3).expect("three digits are a valid precision")
}
