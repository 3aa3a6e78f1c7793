//! Keeps a table quick to open and bounded in size, however often it is committed to.
//!
//! A round merges small files, writes a checkpoint of the log, and deletes what has expired. It runs beside the
//! writer, and a crash at any point leaves the table whole. The larger the checkpoint, the rarer the rounds, so that
//! their cost for each commit stays the same.

mod checkpoint;
mod compaction;
mod expiry;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use swiftwater_engine::Result;

use super::Table;
use super::kernel::quietly;
use super::place::RUNTIME;

/// Lets upkeep delete data files that no version within the retention needs.
const VACUUM: &str = "swiftwater.vacuum";
const COMPACT: &str = "delta.autoOptimize.autoCompact";
pub(super) const RETENTIONS: [&str; 2] = ["delta.logRetentionDuration", "delta.deletedFileRetentionDuration"];

/// What a table that we create starts with.
pub(super) const PROPERTIES: [(&str, &str); 3] =
    [(VACUUM, "true"), (RETENTIONS[0], "interval 7 days"), (RETENTIONS[1], "interval 7 days")];

const FEWEST_COMMITS: u64 = 100;
const ACTIONS_FOR_EACH_COMMIT: u64 = 100;
const RUNNING: u64 = u64::MAX;

#[derive(Clone)]
pub(super) struct Upkeep {
    last_version: u64,
    has_tried: bool,
    /// The size of the last checkpoint, or `RUNNING`.
    actions: Arc<AtomicU64>,
}

impl Upkeep {
    pub fn since(last_version: u64) -> Self {
        Self { last_version, has_tried: false, actions: Arc::default() }
    }
}

impl Table {
    /// Does a round of upkeep now. Commits start them by themselves.
    pub fn maintain(&mut self) -> Result<()> {
        self.round(true).map(drop)
    }

    pub(super) fn keep_up(&mut self, compacts: bool) {
        let fewest = self.configuration.table_properties().checkpoint_interval.map_or(FEWEST_COMMITS, u64::from);
        let (commits, actions) = (self.version() - self.upkeep.last_version, self.upkeep.actions.clone());
        if commits < fewest.max(actions.load(Ordering::Relaxed) / ACTIONS_FOR_EACH_COMMIT) {
            return;
        }
        // Runs that end after a few commits would never see a round through in the background.
        let is_overdue = commits >= 2 * fewest && !self.upkeep.has_tried;
        (self.upkeep.last_version, self.upkeep.has_tried) = (self.version(), true);
        let (before, mut table) = (actions.swap(RUNNING, Ordering::Relaxed), self.clone());
        let mut round = move || {
            let done =
                table.round(compacts).inspect_err(|error| tracing::warn!("upkeep failed and will be retried: {error}"));
            actions.store(done.unwrap_or(before), Ordering::Relaxed);
        };
        if is_overdue { round() } else { drop(RUNTIME.spawn_blocking(round)) }
    }

    /// Returns the size of the checkpoint.
    fn round(&mut self, compacts: bool) -> Result<u64> {
        let started = chrono::Utc::now();
        self.refresh()?;
        let compacted = if compacts && self.property(COMPACT) != Some("false") { self.compact() } else { Ok(()) };
        let checkpoint = quietly(|| self.write_checkpoint()).map_err(|error| self.within(error))?;
        self.expire(started, &checkpoint.paths)?;
        compacted.map(|()| checkpoint.actions)
    }
}
