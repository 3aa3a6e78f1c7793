//! Reading a database's changes by logical replication, for the change feed and for flows.
//!
//! - `origin` says where the database is, and `wire` speaks its protocol.
//! - `catalog` describes tables, and `publication` chooses those whose changes the server sends.
//! - `slot` keeps a reader's place in the log, from where a `stream` of `pgoutput` messages comes.
//! - `snapshot` copies a table as it was at an exact place in the log.
//! - `rows` turns the text of both into Arrow `columns`.
//! - `flow` makes a source and a lookup table of all that.
//!
//! One rule joins a snapshot to a stream: a snapshot at `lsn` holds exactly the transactions that committed below `lsn`.

pub mod catalog;
mod columns;
mod flow;
mod lsn;
mod origin;
pub mod pgoutput;
pub mod publication;
pub mod rows;
pub mod slot;
pub mod snapshot;
pub mod stream;
mod values;
mod wire;

pub(super) use columns::ColumnBuilder;
pub use flow::PostgresChanges;
pub use lsn::Lsn;
pub use origin::{Control, Origin};
pub use wire::Wire;
