//! The sink for PostgreSQL and for Lakebase, Databricks' managed Postgres.
//!
//! - `server` reaches the database, with deadlines and retries. `databricks` tells it where and as whom.
//! - `table` fits a stream to a table, creates a missing one, and spells the SQL.
//! - `write` turns parcels of rows into statements, under either delivery.
//! - `changes` goes the other way: it reads a database's changes from its log.
//! - `batch` reads and writes whole tables, and `redshift` does so for Amazon's offshoot.

mod batch;
mod builders;
pub(crate) mod changes;
mod databricks;
mod fields;
mod redshift;
mod server;
mod settings;
mod sink;
mod table;
mod write;

pub use builders::{Lakebase, Postgres};
pub use changes::PostgresChanges;
pub use redshift::Redshift;
pub(crate) use settings::duration_from;

/// Looks up an environment variable. Tests pass their own.
type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;
