//! Batch reads and writes of SQL databases. What they all share is here; each system adds a [`Driver`].
//!
//! - `read` turns a scan into one `SELECT` for each partition, with `filters` and `partitions` in its `WHERE`.
//! - `target` plans a write, and `write` loads rows where nobody sees them, and publishes them at once.
//! - `dialect` spells SQL, and `driver` carries it to a server.

mod builder;
mod columns;
mod dialect;
mod driver;
mod filters;
mod names;
mod options;
mod partitions;
mod read;
mod target;
mod write;

use std::sync::Arc;

pub(crate) use builder::{batch_options, database_format};
#[cfg(feature = "adbc")]
pub(crate) use columns::conform;
pub use columns::{Column, Comparable};
pub use dialect::{Dialect, date_text, decimal_text, standard_literal, timestamp_text};
pub use driver::{Connection, Driver, SessionSettings};
pub use names::TableName;
pub(crate) use names::find_name;
pub use options::read_seconds;
use options::{ReadOptions, WriteOptions};
use swiftwater_engine::{Destination, Result, Table};

use crate::options::unreported;
use crate::{OptionReader, Options};

/// Opens the table that `options` name. `driver` reads the system's own options, and gives `None` once it has
/// reported a mistake in them.
pub async fn open_table<D: Driver>(
    options: &Options,
    driver: impl FnOnce(&mut OptionReader) -> Option<D>,
) -> Result<Arc<dyn Table>> {
    let mut reader = options.reader();
    let (driver, settings) = (driver(&mut reader), ReadOptions::read(&mut reader));
    reader.finish()?;
    let (driver, settings) = driver.zip(settings).ok_or_else(unreported)?;
    Ok(Arc::new(read::DatabaseTable::open(Arc::new(driver), settings).await?))
}

/// The same for a write. Connects to nothing.
pub fn destination<D: Driver>(
    options: &Options,
    driver: impl FnOnce(&mut OptionReader) -> Option<D>,
) -> Result<Arc<dyn Destination>> {
    let mut reader = options.reader();
    let (driver, settings) = (driver(&mut reader), WriteOptions::read(&mut reader));
    reader.finish()?;
    Ok(Arc::new(write::DatabaseDestination::new(Arc::new(driver.ok_or_else(unreported)?), settings)?))
}
