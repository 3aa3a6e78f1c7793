//! Reads an operator's state files together, a few key groups at a time, so that state of any size passes through.

use std::ops::Range;

use super::files::Files;
use super::manifest::StateFile;
use crate::Result;
use crate::cluster::Share;
use crate::state::{Delta, Index, KEY_GROUPS};

/// How much is read at once from all the files, unless a single group has more.
const SPAN_BYTES: u64 = 8 << 20;
/// More of a merged file than this waits on local disk, since its index has to be written first.
const BYTES_IN_MEMORY: usize = 32 << 20;
/// A file up to this size is read in one request.
const SMALL_FILE: u64 = 1 << 20;

struct OpenFile<'a> {
    file: &'a StateFile,
    index: Index,
    /// The whole of a small one.
    contents: Option<Vec<u8>>,
}

/// What [`merge`] gives, as one delta that can only be written.
pub fn merge_for_writing(store: &Files, files: &[StateFile], share: Share, keep_removals: bool) -> Result<Delta> {
    let mut merged = Delta::default();
    merge(store, files, share, keep_removals, |part| {
        merged.absorb(part);
        merged.overflow_beyond(BYTES_IN_MEMORY)
    })?;
    Ok(merged)
}

/// Gives the last change to each key of `share`, in parts that hold whole groups. Removals matter only over older files.
pub fn merge(
    store: &Files,
    files: &[StateFile],
    share: Share,
    keep_removals: bool,
    mut take: impl FnMut(Delta) -> Result<()>,
) -> Result<()> {
    let files = files.iter().map(|file| OpenFile::new(store, file)).collect::<Result<Vec<_>>>()?;
    let bytes_of = |groups: Range<usize>| {
        files.iter().map(|file| file.index.range_of(groups.clone())).map(|range| range.end - range.start).sum::<u64>()
    };
    let mut end = 0;
    while let Some(first) = (end..KEY_GROUPS).find(|&group| share.has_group(group)) {
        let is_beyond = |&group: &usize| !share.has_group(group) || bytes_of(first..group + 1) > SPAN_BYTES;
        end = (first + 1..KEY_GROUPS).find(is_beyond).unwrap_or(KEY_GROUPS);
        let deltas = files.iter().map(|file| file.read(store, first..end));
        take(Delta::merge(&deltas.collect::<Result<Vec<_>>>()?, keep_removals))?;
    }
    Ok(())
}

impl<'a> OpenFile<'a> {
    fn new(store: &Files, file: &'a StateFile) -> Result<Self> {
        let is_small = file.bytes <= SMALL_FILE;
        store.read_with(&file.name, (!is_small).then_some(0..Index::SIZE), |head| {
            Ok(Self { file, index: Index::read(head, file.bytes)?, contents: is_small.then(|| head.to_vec()) })
        })
    }

    fn read(&self, store: &Files, groups: Range<usize>) -> Result<Delta> {
        let (name, range) = (&self.file.name, self.index.range_of(groups.clone()));
        let parse = |bytes: &[u8]| self.index.delta_of(groups, bytes);
        if self.contents.is_none() && !range.is_empty() {
            return store.read_with(name, Some(range), parse);
        }
        let bytes = self.contents.as_ref().and_then(|contents| contents.get(range.start as usize..));
        parse(bytes.unwrap_or_default()).map_err(|error| store.damaged(name, error))
    }
}
