//! Reads and writes the checkpoint of one flow, and clears away what it no longer needs. Every call blocks.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::Path;

use uuid::Uuid;

use super::START_AGAIN;
use super::compaction::Compaction;
use super::folder::Folder;
use super::manifest::{Checkpoint, Manifest, SavedOperator, StateFile};
use crate::state::Delta;
use crate::{Error, Result};

const MANIFEST: &str = "manifest-";
const STATE: &str = "state-";

pub struct Store {
    folder: Folder,
    _lock: Option<File>,
    /// The number of the newest manifest, or 0.
    sequence: u64,
    /// Our files in the folder. Those that a new manifest does not name are removed.
    files: BTreeSet<String>,
    compaction: Option<Compaction>,
}

impl Store {
    pub fn claim(path: &Path) -> Result<Self> {
        let (folder, lock) = Folder::claim(path)?;
        Self::open(folder, Some(lock))
    }

    /// For reading only, beside an owner that may be writing. `None` if there is no such folder.
    pub(super) fn look(path: &Path) -> Result<Option<Self>> {
        Folder::look(path)?.map(|folder| Self::open(folder, None)).transpose()
    }

    fn open(folder: Folder, lock: Option<File>) -> Result<Self> {
        let files: BTreeSet<_> = folder.list()?.into_iter().filter(|name| is_ours(name)).collect();
        let sequence = files.iter().filter_map(|name| sequence_of(name)).max().unwrap_or(0);
        Ok(Self { folder, _lock: lock, sequence, files, compaction: None })
    }

    /// `None` only if no flow has started here.
    pub fn read_manifest(&self) -> Result<Option<Manifest>> {
        if self.sequence > 0 {
            return read_file(&self.folder, &manifest_name(self.sequence), Manifest::from_file).map(Some);
        }
        match self.files.iter().find(|name| name.starts_with(STATE)) {
            Some(name) => Err(damaged(&self.folder, name, Error::checkpoint("the manifest that named it is gone"))),
            None => Ok(None),
        }
    }

    /// Every key that the operator holds.
    pub fn read_state(&self, operator: &SavedOperator) -> Result<Delta> {
        read_state(&self.folder, &operator.files, false)
    }

    pub(super) fn read_delta(&self, file: &StateFile) -> Result<Delta> {
        read_file(&self.folder, &file.name, Delta::from_file)
    }

    pub fn add_delta(&mut self, operator: &mut SavedOperator, delta: &Delta) -> Result<()> {
        operator.files.push(write_state(&self.folder, delta)?);
        Ok(())
    }

    /// Takes a finished compaction into the next checkpoint. A run's last checkpoint waits for one that is running,
    /// or a flow of short runs would never be compacted.
    pub fn apply_compaction(&mut self, next: &mut Checkpoint, wait: bool) -> Result<()> {
        self.compaction.take_if(|job| wait || job.is_finished()).map_or(Ok(()), |job| job.apply(next))
    }

    pub fn start_compaction(&mut self, committed: &Checkpoint) {
        self.compaction = self.compaction.take().or_else(|| Compaction::start(&self.folder, committed));
    }

    pub fn write_manifest(&mut self, manifest: &Manifest) -> Result<()> {
        let name = manifest_name(self.sequence + 1);
        self.folder.create(&name, |out| manifest.write_file(out))?;
        self.sequence += 1;
        self.files.remove(&format!("{name}.partial"));
        let needed = manifest.state_files().map(|file| file.name.clone()).chain([name]).collect();
        std::mem::replace(&mut self.files, needed).difference(&self.files).for_each(|name| self.folder.remove(name));
        Ok(())
    }
}

pub(super) fn read_state(folder: &Folder, files: &[StateFile], keep_removals: bool) -> Result<Delta> {
    let deltas = files.iter().map(|file| read_file(folder, &file.name, Delta::from_file));
    Ok(Delta::merge(&deltas.collect::<Result<Vec<_>>>()?, keep_removals))
}

pub(super) fn write_state(folder: &Folder, delta: &Delta) -> Result<StateFile> {
    let name = format!("{STATE}{}", Uuid::new_v4());
    folder.create(&name, |out| delta.write_file(out))?;
    Ok(StateFile { name, bytes: delta.file_size() })
}

fn read_file<T>(folder: &Folder, name: &str, parse: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
    folder.read(name).and_then(|file| parse(&file)).map_err(|error| damaged(folder, name, error))
}

fn damaged(folder: &Folder, name: &str, error: Error) -> Error {
    let error = error.context(format!("cannot use checkpoint file {}", folder.path_of(name).display()));
    if error.help().is_some() { error } else { error.with_help(format!("restore the folder, or {START_AGAIN}")) }
}

fn manifest_name(sequence: u64) -> String {
    format!("{MANIFEST}{sequence:012}.json")
}

fn sequence_of(name: &str) -> Option<u64> {
    name.strip_prefix(MANIFEST)?.strip_suffix(".json")?.parse().ok()
}

/// The folder is the user's choice, and may hold other things.
fn is_ours(name: &str) -> bool {
    let name = name.strip_suffix(".partial").unwrap_or(name);
    sequence_of(name).is_some() || name.strip_prefix(STATE).is_some_and(|id| Uuid::try_parse(id).is_ok())
}
