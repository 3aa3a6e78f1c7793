//! Merges small files. Only neighbours in time are merged, so a scan still gives rows in the order of their commits.

use std::collections::BTreeMap;
use std::sync::Arc;

use swiftwater_engine::Result;

use crate::delta::files::FILE_BYTES;
use crate::delta::{Commit, DataFile, DataFiles, Outcome, Table};

const SMALL_BYTES: u64 = FILE_BYTES as u64 / 4;
const FEWEST_FILES: usize = 8;
/// A file is rewritten only once the later ones come to this many times its size, so each row moves a few times.
const GROWTH: u64 = 3;
/// Bounds a round on a table that was long without upkeep.
const MOST_BYTES: u64 = 1 << 30;

impl Table {
    pub(super) fn compact(&mut self) -> Result<()> {
        let mut partitions = BTreeMap::<_, Vec<_>>::new();
        for file in self.files() {
            partitions.entry(file.partition_values.clone()).or_default().push(file);
        }
        let (scan, mut writer) = (self.scan_of(self.schema())?, DataFiles::new(self));
        let (mut commit, mut bytes) = (Commit { changes_data: false, ..Commit::new("OPTIMIZE") }, 0);
        let runs = partitions.values().flat_map(|files| files.split(|file| file.size >= SMALL_BYTES));
        for run in runs.map(worth_merging) {
            let mut newest = 0;
            for file in run {
                if bytes >= MOST_BYTES {
                    break;
                }
                scan.read(file).try_for_each(|rows| writer.write(&rows?))?;
                (newest, bytes) = (file.modification_time, bytes + file.size);
                commit.removed.push(file.clone());
            }
            commit
                .added
                .extend(writer.finish()?.into_iter().map(|file| DataFile { modification_time: newest, ..file }));
        }
        if !commit.removed.is_empty() && self.commit_only(&commit)? == Outcome::Conflict {
            self.place.remove(commit.added.iter().map(|file| &file.path))?;
        }
        Ok(())
    }
}

/// The longest end of `run` that dwarfs its own first file.
fn worth_merging(run: &[Arc<DataFile>]) -> &[Arc<DataFile>] {
    let mut later: u64 = run.iter().map(|file| file.size).sum();
    let start = run.iter().position(|file| {
        later -= file.size;
        later >= (GROWTH * file.size).min(2 * SMALL_BYTES)
    });
    start.map(|start| &run[start..]).filter(|files| files.len() >= FEWEST_FILES).unwrap_or_default()
}
