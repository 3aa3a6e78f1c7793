//! The change feed: every table of a Postgres schema, as an append-only history in Delta.
//!
//! Each schema has a slot, a publication and a `session`, which reads the slot. Its `router` takes each change to the
//! `history` of its table. About once a second, between two transactions, the `keeper` commits them all, confirms
//! the slot, and holds the tables against the catalog. One that is new, or that the log no longer explains, gets a
//! `copy` beside the stream.
//!
//! How far a history has come is committed with its rows, so a replay adds nothing twice. All else that the feed
//! knows is in the `registry`, in the source database.

mod builder;
mod copy;
mod history;
mod identity;
mod keeper;
mod registry;
mod router;
mod running;
mod session;
mod status;

use std::time::Duration;

pub use builder::Feed;
pub use running::RunningFeed;
pub use status::{FeedState, FeedStatus, TableState, TableStatus};
use uuid::Uuid;

use crate::delta::Place;
pub use crate::postgres::changes::Lsn;
use crate::postgres::changes::Origin;

/// One schema's feed.
struct SchemaFeed {
    origin: Origin,
    schema: String,
    destination: Place,
    flush_interval: Duration,
    /// Outlasts the slot, and marks the histories as this feed's.
    id: Uuid,
    /// Also the name of the publication.
    slot: String,
}
