//! Changes to one operator's state.

mod file;
mod section;

use std::fs::File;
use std::sync::Arc;

pub use file::Index;
use hashbrown::HashSet;
use section::Section;

use super::record::{Record, put_record, take_record};
use super::{KEY_GROUPS, group_of, hash_key, scratch};
use crate::Result;

/// A later change to a key overrides an earlier one.
#[derive(Debug)]
pub struct Delta {
    sections: Vec<Section>,
    value: Vec<u8>,
    overflow: Option<Arc<File>>,
}

impl Default for Delta {
    fn default() -> Self {
        Self { sections: vec![Section::default(); KEY_GROUPS], value: Vec::new(), overflow: None }
    }
}

impl Delta {
    pub(super) fn put(&mut self, key: &[u8], write_value: impl FnOnce(&mut Vec<u8>) -> Result<()>) -> Result<()> {
        self.value.clear();
        write_value(&mut self.value)?;
        put_record(&mut self.sections[group_of(hash_key(key))].tail, key, Some(&self.value));
        Ok(())
    }

    /// `None` removes the key.
    pub(super) fn set(&mut self, key: &[u8], value: Option<&[u8]>) {
        put_record(&mut self.sections[group_of(hash_key(key))].tail, key, value);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.sections.iter().all(Section::is_empty)
    }

    /// Takes in changes that lie in other key groups, such as another actor's of the same epoch.
    pub(crate) fn absorb(&mut self, other: Delta) {
        for (ours, theirs) in self.sections.iter_mut().zip(other.sections).filter(|(_, theirs)| !theirs.is_empty()) {
            debug_assert!(ours.is_empty(), "a key group has one owner");
            *ours = theirs;
        }
    }

    /// Moves what it has in memory to a scratch file, if that is more than `bytes`. It can then only be written.
    pub(crate) fn overflow_beyond(&mut self, bytes: usize) -> Result<()> {
        if self.sections.iter().map(|section| section.tail.len()).sum::<usize>() <= bytes {
            return Ok(());
        }
        if self.overflow.is_none() {
            self.overflow = scratch::file().map_err(scratch::failure)?.map(Arc::new);
        }
        // With no disk to write to, no key has left memory either, so the state fits there.
        let Some(file) = &self.overflow else { return Ok(()) };
        self.sections.iter_mut().try_for_each(|section| section.move_tail_to(file)).map_err(scratch::failure)
    }

    /// The last change to each key in `deltas`, which come oldest first. Removals matter only over older deltas.
    pub(crate) fn merge(deltas: &[Delta], keep_removals: bool) -> Delta {
        let mut merged = Delta::default();
        let (mut seen, mut changes) = (HashSet::new(), Vec::new());
        for (group, section) in merged.sections.iter_mut().enumerate() {
            seen.clear();
            changes.extend(deltas.iter().flat_map(|delta| delta.changes(group)));
            for (key, value) in changes.drain(..).rev() {
                if seen.insert(key) && (keep_removals || value.is_some()) {
                    put_record(&mut section.tail, key, value);
                }
            }
        }
        merged
    }

    pub(crate) fn changes(&self, group: usize) -> impl Iterator<Item = Record<'_>> {
        let mut rest = self.sections[group].records();
        std::iter::from_fn(move || take_record(&mut rest))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn delta(changes: &[(&str, Option<&str>)]) -> Delta {
        let mut delta = Delta::default();
        for (key, value) in changes {
            put_record(&mut delta.sections[0].tail, key.as_bytes(), value.map(str::as_bytes));
        }
        delta
    }

    fn sorted(delta: &Delta) -> Vec<(&str, Option<&str>)> {
        let text = |bytes| str::from_utf8(bytes).unwrap();
        let mut changes: Vec<_> = delta.changes(0).map(|(key, value)| (text(key), value.map(text))).collect();
        changes.sort();
        changes
    }

    #[test]
    fn merging_keeps_the_last_change_to_each_key() {
        let deltas =
            [delta(&[("a", Some("1")), ("b", Some("1")), ("c", Some(""))]), delta(&[("a", Some("2")), ("b", None)])];
        assert_eq!(sorted(&Delta::merge(&deltas, true)), [("a", Some("2")), ("b", None), ("c", Some(""))]);
        assert_eq!(sorted(&Delta::merge(&deltas, false)), [("a", Some("2")), ("c", Some(""))]);
    }

    #[test]
    fn a_file_reads_back_whole_or_not_at_all() {
        let long = "x".repeat(300);
        let mut file = Vec::new();
        delta(&[("key", Some(&long))]).write_file(&mut file).unwrap();
        assert_eq!(sorted(&Delta::from_file(&file).unwrap()), [("key", Some(&*long))]);
        assert!(Delta::from_file(&file[..file.len() - 1]).is_err());
        for at in 0..file.len() {
            file[at] ^= 1;
            assert!(Delta::from_file(&file).is_err(), "byte {at}");
            file[at] ^= 1;
        }
    }
}
