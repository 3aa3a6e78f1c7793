//! Keeps a checkpoint to one owner, with nothing but files that cannot be overwritten.
//!
//! Each manifest takes the next number. A run becomes the owner by writing a copy of the newest one under its own name,
//! so the old owner's next number is taken. Old manifests are removed, though, and an owner that was paused may find
//! its next number free again. The newest is never removed, so a write counts only if a listing *after* it shows no
//! higher number.
//!
//! An owner removes only files from a listing *before* such a write. A later owner's files cannot be among them,
//! however long the removal is delayed.

use fail::fail_point;
use uuid::Uuid;

use super::START_AGAIN;
use super::files::{Files, Listing};
use super::manifest::Manifest;
use crate::{Error, Result};

/// A claim races with the present owner's checkpoints.
const CLAIM_ATTEMPTS: usize = 50;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Claim {
    /// Takes the checkpoint from whoever has it.
    Start,
    /// Likewise, even if it cannot be read.
    FullRefresh,
    /// Only if this run still has it. A write of its own that is still under way can no longer count.
    Restart,
}

pub struct Ownership {
    files: Files,
    run_id: Uuid,
    /// Its newest manifest is ours, once we have claimed.
    known: Listing,
    /// What the last write made needless.
    garbage: Vec<String>,
}

impl Ownership {
    pub fn new(files: Files, run_id: Uuid) -> Self {
        Self { files, run_id, known: Listing::default(), garbage: Vec::new() }
    }

    /// Returns the manifest that made this run the owner. If `accept` refuses, the present owner is left alone.
    pub fn claim(&mut self, claim: Claim, accept: impl Fn(&Manifest) -> Result<()>) -> Result<Manifest> {
        for _ in 0..CLAIM_ATTEMPTS {
            let (listing, saved) = self.files.read_newest()?;
            let saved = match claim {
                Claim::Start => saved?.unwrap_or_else(|| Manifest::fresh(true)),
                Claim::FullRefresh => saved.ok().flatten().unwrap_or_else(|| Manifest::fresh(false)),
                Claim::Restart => match saved? {
                    Some(saved) if saved.run_id == self.run_id => saved,
                    Some(_) => return Err(self.fenced()),
                    None => return Err(self.lost()),
                },
            };
            accept(&saved)?;
            fail_point!("recovery.manifest_read");
            let manifest = Manifest { run_id: self.run_id, generation: saved.generation + 1, ..saved };
            self.known = listing;
            if self.try_write(&manifest, &[], None)? {
                return self.check_writes_are_conditional(&manifest).map(|()| manifest);
            }
        }
        Err(Error::unavailable(format!("cannot take over the checkpoint in {}: it keeps changing", self.files.place()))
            .with_help("stop the flow that is writing there"))
    }

    /// Commits `manifest`. The files that it does not name become garbage, but for `spared`.
    pub fn write(&mut self, manifest: &Manifest, spared: Option<&str>) -> Result<()> {
        let names = manifest.state_files().map(|file| file.name.as_str());
        let drafts: Vec<_> = names.filter(|name| !self.known.has(name)).collect();
        if self.try_write(manifest, &drafts, spared)? { Ok(()) } else { Err(self.fenced()) }
    }

    pub fn remove_garbage(&mut self) {
        let garbage = std::mem::take(&mut self.garbage);
        fail_point!("manifest.before_cleanup");
        self.files.remove(&garbage);
        self.known.forget(&garbage);
    }

    /// Fails if this run is no longer the owner.
    pub fn confirm(&self) -> Result<()> {
        match self.files.list()?.newest().cmp(&self.known.newest()) {
            std::cmp::Ordering::Equal => Ok(()),
            std::cmp::Ordering::Greater => Err(self.fenced()),
            std::cmp::Ordering::Less => Err(self.lost()),
        }
    }

    fn try_write(&mut self, manifest: &Manifest, drafts: &[&str], spared: Option<&str>) -> Result<bool> {
        let number = self.known.newest() + 1;
        if !self.files.write_manifest(number, manifest, drafts)? {
            return Ok(false);
        }
        fail_point!("manifest.created");
        let listing = self.files.list()?;
        if listing.newest() < number {
            return Err(Error::external(format!(
                "{} does not list a file that it has just stored",
                self.files.place()
            ))
            .with_help("checkpoints need a store whose listings are strongly consistent"));
        }
        if listing.newest() > number {
            return Ok(false);
        }
        let needed = manifest.state_files().map(|file| file.name.as_str()).chain(spared).collect();
        self.garbage = std::mem::replace(&mut self.known, listing).take_all_but(&needed);
        Ok(true)
    }

    /// Some S3-compatible stores take the condition and ignore it. Two owners would never notice each other there.
    fn check_writes_are_conditional(&self, newest: &Manifest) -> Result<()> {
        if !self.files.can_overwrite(self.known.newest(), newest)? {
            return Ok(());
        }
        self.confirm()?;
        Err(Error::external(format!("the store of {} ignores conditional writes", self.files.place()))
            .with_help("checkpoints need a store that honours `If-None-Match: *`; upgrade it, or use a local folder"))
    }

    fn fenced(&self) -> Error {
        taken_over(self.files.place())
    }

    fn lost(&self) -> Error {
        Error::checkpoint(format!("the checkpoint in {} was removed while the flow ran", self.files.place()))
            .with_help(format!("restore it, or {START_AGAIN}"))
    }
}

pub fn taken_over(place: impl std::fmt::Display) -> Error {
    Error::checkpoint(format!("another run has taken over the checkpoint in {place}"))
        .with_help("this copy has stopped for good; run one copy of a flow at a time")
}

#[cfg(test)]
mod tests;
