//! Deletes the log and the data files of versions that are older than the table's retention.

use std::collections::HashSet;
use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use object_store::ObjectMeta;
use swiftwater_engine::time::format_duration;
use swiftwater_engine::{Error, Result};

use super::VACUUM;
use crate::delta::actions::LOG;
use crate::delta::files::is_ours;
use crate::delta::place::PARTIAL;
use crate::delta::{DataFile, Table};

/// Delta's own defaults.
const LOG_RETENTION: Duration = Duration::from_hours(30 * 24);
const FILE_RETENTION: Duration = Duration::from_hours(7 * 24);

/// A file that no commit names may be one that a writer is about to commit.
const SHORTEST_FILE_RETENTION: Duration = Duration::from_hours(1);
/// Allows for a slow commit, and for clocks that differ.
const MARGIN: Duration = Duration::from_mins(20);

impl Table {
    /// `needed` has the files that a version no older than `now` needs, or has lost within the retention.
    pub(super) fn expire(&self, now: DateTime<Utc>, needed: &HashSet<String>) -> Result<()> {
        let properties = self.configuration.table_properties();
        if properties.enable_expired_log_cleanup != Some(false) {
            self.expire_log(before(now, properties.log_retention_duration.unwrap_or(LOG_RETENTION)))?;
        }
        let Some(retention) = self.vacuum_retention() else { return Ok(()) };
        // Another writer may spell a path in full.
        let needed: HashSet<_> = needed.iter().filter_map(|path| path.rsplit('/').next()).collect();
        let is_plain = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c));
        let files = self.place.files()?;
        let old = files.iter().filter(|file| file.last_modified < before(now, retention)).map(name);
        self.place.remove(old.filter(|name| is_ours(name) && is_plain(name) && !needed.contains(name)))
    }

    /// Keeps everything from the newest checkpoint that is itself older than `limit`.
    fn expire_log(&self, limit: DateTime<Utc>) -> Result<()> {
        let log = self.place.join(LOG);
        let version = |file: &ObjectMeta| name(file).split_once('.')?.0.parse::<u64>().ok();
        let mut old = log.files()?;
        old.retain(|file| file.last_modified < limit);
        let checkpoints = old.iter().filter(|file| name(file).ends_with(".checkpoint.parquet"));
        let Some(first_kept) = checkpoints.filter_map(version).max() else { return Ok(()) };
        old.retain(|file| version(file).map_or(name(file).ends_with(PARTIAL), |version| version < first_kept));
        // Oldest first, so that whoever still finds a commit finds all later ones.
        old.sort_unstable_by_key(version);
        log.remove(old.iter().map(name))
    }

    fn vacuum_retention(&self) -> Option<Duration> {
        let retention = self.configuration.table_properties().deleted_file_retention_duration;
        (self.property(VACUUM) == Some("true"))
            .then(|| retention.unwrap_or(FILE_RETENTION).max(SHORTEST_FILE_RETENTION))
    }

    /// Refuses to commit files so old that upkeep may have taken them for the remains of a crash.
    pub(in crate::delta) fn check_still_kept(&self, files: &[DataFile]) -> Result<()> {
        let Some(limit) = self.vacuum_retention().map(|retention| retention - MARGIN) else { return Ok(()) };
        let oldest_allowed = before(Utc::now(), limit).timestamp_millis();
        if files.iter().all(|file| file.modification_time >= oldest_allowed) {
            return Ok(());
        }
        Err(Error::unavailable(format!("rows have waited more than {} for their commit", format_duration(limit)))
            .with_help("commit more often, or raise the table's `delta.deletedFileRetentionDuration`"))
    }
}

fn name(file: &ObjectMeta) -> &str {
    file.location.filename().unwrap_or_default()
}

fn before(now: DateTime<Utc>, time: Duration) -> DateTime<Utc> {
    TimeDelta::from_std(time).ok().and_then(|time| now.checked_sub_signed(time)).unwrap_or(DateTime::UNIX_EPOCH)
}
