//! From parcels of rows to statements on the server.
//!
//! The `backlog` cuts whatever has queued into writes. The `encoder` keeps each key's last row, sorts by key and makes
//! one array of each column. The `writer` hands the result to a [`Store`], of which there is one for each delivery.

pub mod arrays;
mod at_least_once;
mod backlog;
mod commit_row;
mod encoder;
mod exactly_once;
mod fenced;
mod writer;

use std::time::Duration;

pub use at_least_once::AtLeastOnce;
pub use commit_row::CommitRow;
pub use encoder::Encoder;
pub use exactly_once::ExactlyOnce;
pub use fenced::Fenced;
use swiftwater_engine::{Error, Marker, Result};
pub use writer::TableWriter;

use super::server::{Outcome, StatementCall};

/// Carries out statements, and retries them through whatever passes.
pub trait Store: Send + 'static {
    /// How long a row waits for others, unless the user says. `None` is until the batch is full or the epoch ends.
    const HOLD: Option<Duration>;

    /// Connects if need be, and keeps an open transaction alive.
    async fn touch(&mut self) -> Result<()>;

    /// How soon `touch` is needed, if nothing else happens.
    fn touch_within(&self) -> Option<Duration> {
        None
    }

    /// Stores all of the call's rows or none.
    async fn store(&mut self, call: &StatementCall) -> Result<Outcome>;

    async fn commit(&mut self, _marker: Marker) -> Result<()> {
        Err(Error::internal("a writer without transactions was told to commit"))
    }
}
