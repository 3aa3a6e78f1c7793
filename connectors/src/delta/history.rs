//! Finds a table's earlier versions, by number or by time.

use delta_kernel::history_manager::{HistoryCommitType, first_version_after, latest_version_as_of};
use swiftwater_engine::time::{format_time, now_micros};
use swiftwater_engine::{Error, ErrorKind, Result};

use super::kernel::{self, failure, quietly};
use super::table::within;
use super::{Place, Table};
use crate::formats::scalars;

/// In microseconds since 1970.
pub(super) fn parse_time(text: &str) -> Result<i64> {
    match scalars::timestamp(text.trim(), true) {
        None => Err(Error::invalid(format!("`{text}` is not a time such as `2026-03-01T09:30:00Z`"))),
        Some(time) if time > now_micros() => Err(Error::invalid(format!("`{text}` is in the future"))),
        Some(time) => Ok(time),
    }
}

pub(super) fn no_table(place: &Place) -> Error {
    Error::invalid(format!("there is no Delta table in {place}")).for_option("path")
}

impl Table {
    /// The table as it was at an earlier version.
    pub fn at_version(&self, version: u64) -> Result<Self> {
        if version > self.version() {
            let problem = format!("it has no version {version}: the newest is {}", self.version());
            return Err(self.within(Error::invalid(problem)));
        }
        if version == self.version() {
            return Ok(self.clone());
        }
        Self::load(&self.place, Some(version)).map_err(|error| match error.kind() {
            ErrorKind::External => error.context(format!("version {version} cannot be read, and may have expired")),
            _ => error,
        })
    }

    /// The last version of that time or earlier.
    pub(super) fn version_at(&self, time: i64) -> Result<u64> {
        let snapshot = kernel::snapshot(&self.place, &*self.engine, Some(self.version()))?;
        let found =
            quietly(|| latest_version_as_of(&snapshot, &*self.engine, time / 1000, HistoryCommitType::Recreatable));
        found.map(|commit| commit.version).map_err(|cause| no_version(&self.place, time, cause))
    }

    /// The first version of that time or later, which may be the next to come.
    pub(super) fn version_from(&self, time: i64) -> Result<u64> {
        let snapshot = kernel::snapshot(&self.place, &*self.engine, Some(self.version()))?;
        if quietly(|| snapshot.get_timestamp(&*self.engine)).map_err(failure)? < time / 1000 {
            return Ok(self.version() + 1);
        }
        let found =
            quietly(|| first_version_after(&snapshot, &*self.engine, time / 1000, HistoryCommitType::Recreatable));
        found.map(|commit| commit.version).map_err(|cause| no_version(&self.place, time, cause))
    }
}

fn no_version(place: &Place, time: i64, cause: delta_kernel::Error) -> Error {
    within(place, failure(cause).context(format!("cannot find its version of {}", format_time(time))))
}
