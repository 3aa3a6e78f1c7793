//! A checkpoint's files on any back end: their names, and what it means when one is damaged or gone.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use uuid::Uuid;

use super::START_AGAIN;
use super::backend::{Backend, Contents, to_bytes};
use super::folder::PARTIAL;
use super::manifest::{Manifest, StateFile};
use crate::state::Delta;
use crate::{Error, Result};

const MANIFEST: &str = "manifest-";
const STATE: &str = "state-";
const STARTED: &str = "started-";

#[derive(Clone)]
pub struct Files(Arc<dyn Backend>);

/// Our files as of one moment. The place is the user's choice, and may hold other things.
#[derive(Default, PartialEq)]
pub struct Listing(BTreeSet<String>);

impl Listing {
    /// The number of the newest manifest, or 0.
    pub fn newest(&self) -> u64 {
        self.0.iter().filter_map(|name| number_of(name)).max().unwrap_or(0)
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.contains(name)
    }

    /// Takes out every file that is not one of `needed`, nor on its way to being one.
    pub fn take_all_but(&mut self, needed: &BTreeSet<&str>) -> Vec<String> {
        self.0.extract_if(.., |name| !needed.contains(finished_name(name))).collect()
    }

    pub fn forget(&mut self, names: &[String]) {
        names.iter().for_each(|name| _ = self.0.remove(name));
    }
}

impl Files {
    pub fn new(backend: impl Backend + 'static) -> Self {
        Self(Arc::new(backend))
    }

    pub fn place(&self) -> String {
        self.0.path_of("")
    }

    pub fn list(&self) -> Result<Listing> {
        Ok(Listing(self.0.list()?.into_iter().filter(|name| is_ours(name)).collect()))
    }

    /// The newest manifest, which is `None` only if no flow has started here. The inner error says that it is damaged.
    pub fn read_newest(&self) -> Result<(Listing, Result<Option<Manifest>>)> {
        let mut listing = self.list()?;
        while listing.newest() > 0 {
            let name = manifest_name(listing.newest());
            let file = self.0.read(&name)?;
            // A running owner may have replaced it since the listing.
            if file.is_some() || std::mem::replace(&mut listing, self.list()?) == listing {
                return Ok((listing, self.parse(&name, file, Manifest::from_file).map(Some)));
            }
        }
        let stray = listing.0.iter().find(|name| name.starts_with(STATE));
        let damage = stray.map(|name| self.damaged(name, Error::checkpoint("the manifest that named it is gone")));
        Ok((listing, damage.map_or(Ok(None), Err)))
    }

    /// Makes `drafts` durable, and then the manifest. False if the number is another's.
    pub fn write_manifest(&self, number: u64, manifest: &Manifest, drafts: &[&str]) -> Result<bool> {
        self.create(&manifest_name(number), &|out| manifest.write_file(out), drafts)
    }

    /// Writes a manifest that is already there once more, to see whether the store lets that happen.
    pub fn can_overwrite(&self, number: u64, manifest: &Manifest) -> Result<bool> {
        self.0.create(&manifest_name(number), &|out| manifest.write_file(out), &[])
    }

    /// Whether a task of the cluster that was founded here has had a checkpoint.
    pub fn has_started(&self, task: Uuid) -> Result<bool> {
        Ok(self.0.read(&format!("{STARTED}{task}"))?.is_some())
    }

    /// The note lasts until the next manifest here, which ends the cluster.
    pub fn note_started(&self, task: Uuid) -> Result<()> {
        if !self.has_started(task)? {
            self.0.create(&format!("{STARTED}{task}"), &|_| Ok(()), &[])?;
        }
        Ok(())
    }

    pub fn read_delta(&self, file: &StateFile) -> Result<Delta> {
        self.read_with(&file.name, None, Delta::from_file)
    }

    /// Parses a range of a file, or all of it.
    pub fn read_with<T>(
        &self,
        name: &str,
        range: Option<Range<u64>>,
        parse: impl FnOnce(&[u8]) -> Result<T>,
    ) -> Result<T> {
        let bytes = range.map_or_else(|| self.0.read(name), |range| self.0.read_range(name, range))?;
        self.parse(name, bytes, parse)
    }

    /// It becomes durable with the first manifest that names it.
    pub fn draft_state(&self, delta: &Delta) -> Result<StateFile> {
        let name = new_state_name();
        self.0.draft(&name, &|out| delta.write_file(out))?;
        Ok(StateFile { name, bytes: delta.file_size() })
    }

    pub fn write_state(&self, name: String, delta: &Delta) -> Result<StateFile> {
        self.0.publish(&name, &|out| delta.write_file(out))?;
        Ok(StateFile { name, bytes: delta.file_size() })
    }

    /// A file that stays is only clutter, and a later checkpoint tries again.
    pub fn remove(&self, names: &[String]) {
        if !names.is_empty()
            && let Err(error) = self.0.remove(names)
        {
            tracing::warn!("{error}");
        }
    }

    /// A write whose answer was lost is tried again, and then finds its own file. That is a success.
    fn create(&self, name: &str, contents: Contents, after: &[&str]) -> Result<bool> {
        if self.0.create(name, contents, after)? {
            return Ok(true);
        }
        let clash = || Error::unavailable(format!("two writes of {} got in each other's way", self.0.path_of(name)));
        Ok(self.0.read(name)?.ok_or_else(clash)? == to_bytes(contents)?)
    }

    fn parse<T>(&self, name: &str, file: Option<Vec<u8>>, parse: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
        let file = file.ok_or_else(|| Error::checkpoint("it is gone"));
        file.and_then(|file| parse(&file)).map_err(|error| self.damaged(name, error))
    }

    pub fn damaged(&self, name: &str, error: Error) -> Error {
        let error = error.context(format!("cannot use checkpoint file {}", self.0.path_of(name)));
        if error.help().is_some() { error } else { error.with_help(format!("restore the folder, or {START_AGAIN}")) }
    }
}

pub fn new_state_name() -> String {
    format!("{STATE}{}", Uuid::new_v4())
}

fn manifest_name(number: u64) -> String {
    format!("{MANIFEST}{number:012}.json")
}

fn number_of(name: &str) -> Option<u64> {
    name.strip_prefix(MANIFEST)?.strip_suffix(".json")?.parse().ok()
}

fn finished_name(name: &str) -> &str {
    name.strip_suffix(PARTIAL).unwrap_or(name)
}

fn is_ours(name: &str) -> bool {
    let name = finished_name(name);
    let has_id = |prefix| name.strip_prefix(prefix).is_some_and(|id| Uuid::try_parse(id).is_ok());
    number_of(name).is_some() || [STATE, STARTED].into_iter().any(has_id)
}
