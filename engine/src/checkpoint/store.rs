//! Reads and writes the checkpoint of one flow, and clears away what it no longer needs. Every call blocks.

use std::fs::File;

use uuid::Uuid;

use super::compaction::Compaction;
use super::files::Files;
use super::location::Location;
use super::manifest::{Checkpoint, Manifest, SavedOperator};
use super::merging::merge;
use super::ownership::{Claim, Ownership};
use crate::cluster::Share;
use crate::state::{Delta, KEY_GROUPS, owner_of};
use crate::{Error, ErrorKind, Operator, Result};

pub struct Store {
    files: Files,
    ownership: Ownership,
    /// Where there is one, a second process is refused before it can claim.
    _lock: Option<File>,
    compaction: Option<Compaction>,
}

impl Store {
    pub fn open(location: &Location, run_id: Uuid) -> Result<Self> {
        let (files, lock) = location.open()?;
        Ok(Self { ownership: Ownership::new(files.clone(), run_id), files, _lock: lock, compaction: None })
    }

    /// Comes before anything else, and again after any failure. See [`Ownership::claim`].
    pub fn claim(&mut self, claim: Claim, accept: impl Fn(&Manifest) -> Result<()>) -> Result<Manifest> {
        // Its inputs may be of a checkpoint that did not count. Its output is cleared away like any orphan.
        self.compaction = None;
        self.ownership.claim(claim, accept)
    }

    pub fn confirm_ownership(&self) -> Result<()> {
        self.ownership.confirm()
    }

    /// Deals every saved key out to the actor that owns its group.
    pub fn restore(&self, saved: &SavedOperator, actors: &mut [Box<dyn Operator>]) -> Result<()> {
        let restored = merge(&self.files, &saved.files, Share::WHOLE, false, |keys| {
            (0..KEY_GROUPS).try_for_each(|group| {
                let Some(state) = actors[owner_of(group, actors.len())].state() else { return Ok(()) };
                keys.changes(group).try_for_each(|(key, value)| state.restore(key, value.unwrap_or_default()))
            })
        });
        restored.map_err(|error| self.explain(error))
    }

    pub fn add_delta(&mut self, operator: &mut SavedOperator, delta: &Delta) -> Result<()> {
        operator.files.push(self.files.draft_state(delta)?);
        Ok(())
    }

    /// Takes a finished compaction into the next checkpoint. A run's last checkpoint waits for one that is running,
    /// or a flow of short runs would never be compacted.
    pub fn apply_compaction(&mut self, next: &mut Checkpoint, wait: bool) -> Result<()> {
        let Some(job) = self.compaction.take_if(|job| wait || job.is_finished()) else { return Ok(()) };
        job.apply(next).map_err(|error| self.explain(error))
    }

    /// Follows a manifest: removes its garbage, and starts to compact the checkpoint that later ones build on.
    pub fn tidy(&mut self, growing: Option<&Checkpoint>) {
        self.ownership.remove_garbage();
        self.compaction = self.compaction.take().or_else(|| Compaction::start(&self.files, growing?));
    }

    pub fn write_manifest(&mut self, manifest: &Manifest) -> Result<()> {
        self.ownership.write(manifest, self.compaction.as_ref().map(Compaction::output))
    }

    /// A file that is gone is no damage if a new owner has cleared it away.
    fn explain(&self, error: Error) -> Error {
        if error.kind() == ErrorKind::Checkpoint { self.ownership.confirm().err().unwrap_or(error) } else { error }
    }
}
