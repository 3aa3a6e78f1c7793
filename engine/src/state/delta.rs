//! Changes to one operator's state, and the file that holds them.
//!
//! A file is `SWST`, an index with the length (u64) and CRC-32 (u32) of each key group's section, then the sections.
//! A section is a run of records: a varint length and the key, then a varint of the value's length plus one and the
//! value. A second varint of 0 says that the key was removed. Numbers are little-endian.

use std::io::{self, Write};

use hashbrown::HashSet;

use super::{KEY_GROUPS, group_of, hash_key};
use crate::{Error, Result};

const MAGIC: &[u8] = b"SWST";
const INDEX_ENTRY: usize = 12;

#[derive(Debug)]
pub struct Delta {
    sections: Vec<Vec<u8>>,
    scratch: Vec<u8>,
}

impl Default for Delta {
    fn default() -> Self {
        Self { sections: vec![Vec::new(); KEY_GROUPS], scratch: Vec::new() }
    }
}

impl Delta {
    pub(super) fn put(&mut self, key: &[u8], write_value: impl FnOnce(&mut Vec<u8>) -> Result<()>) -> Result<()> {
        self.scratch.clear();
        write_value(&mut self.scratch)?;
        put_record(&mut self.sections[group_of(hash_key(key))], key, Some(&self.scratch));
        Ok(())
    }

    /// A later `put` of the key overrides this.
    pub(super) fn remove(&mut self, key: &[u8]) {
        put_record(&mut self.sections[group_of(hash_key(key))], key, None);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.sections.iter().all(Vec::is_empty)
    }

    /// Takes in another actor's changes of the same epoch, which lie in other key groups.
    pub(crate) fn absorb(&mut self, other: Delta) {
        for (ours, theirs) in self.sections.iter_mut().zip(other.sections).filter(|(_, theirs)| !theirs.is_empty()) {
            debug_assert!(ours.is_empty(), "a key group has one owner");
            *ours = theirs;
        }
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
                    put_record(section, key, value);
                }
            }
        }
        merged
    }

    /// Each key of the group with its new value, or with `None` if it was removed.
    pub(crate) fn changes(&self, group: usize) -> impl Iterator<Item = (&[u8], Option<&[u8]>)> {
        let mut rest = &self.sections[group][..];
        std::iter::from_fn(move || {
            let key_length = take_varint(&mut rest)?;
            let key = rest.split_off(..key_length)?;
            let value = match take_varint(&mut rest)? {
                0 => None,
                length => Some(rest.split_off(..length - 1)?),
            };
            Some((key, value))
        })
    }

    pub(crate) fn file_size(&self) -> u64 {
        (MAGIC.len() + KEY_GROUPS * INDEX_ENTRY + self.sections.iter().map(Vec::len).sum::<usize>()) as u64
    }

    pub(crate) fn write_file(&self, out: &mut dyn Write) -> io::Result<()> {
        out.write_all(MAGIC)?;
        for section in &self.sections {
            out.write_all(&(section.len() as u64).to_le_bytes())?;
            out.write_all(&crc32fast::hash(section).to_le_bytes())?;
        }
        self.sections.iter().try_for_each(|section| out.write_all(section))
    }

    pub(crate) fn from_file(file: &[u8]) -> Result<Self> {
        let read = || {
            let (index, mut rest) = file.strip_prefix(MAGIC)?.split_at_checked(KEY_GROUPS * INDEX_ENTRY)?;
            let sections = index.chunks(INDEX_ENTRY).map(|entry| {
                let (length, checksum) = entry.split_first_chunk()?;
                let section = rest.split_off(..usize::try_from(u64::from_le_bytes(*length)).ok()?)?;
                (crc32fast::hash(section).to_le_bytes() == checksum).then(|| section.to_vec())
            });
            Some(Self { sections: sections.collect::<Option<_>>()?, scratch: Vec::new() })
        };
        read().ok_or_else(|| Error::checkpoint("its contents do not match their checksums"))
    }
}

fn put_record(section: &mut Vec<u8>, key: &[u8], value: Option<&[u8]>) {
    put_varint(section, key.len());
    section.extend_from_slice(key);
    put_varint(section, value.map_or(0, |value| value.len() + 1));
    section.extend_from_slice(value.unwrap_or_default());
}

#[inline]
pub(super) fn put_varint(out: &mut Vec<u8>, mut number: usize) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

pub(super) fn take_varint(bytes: &mut &[u8]) -> Option<usize> {
    let length = bytes.iter().position(|byte| byte & 0x80 == 0)? + 1;
    Some(bytes.split_off(..length)?.iter().rev().fold(0, |number, byte| number << 7 | usize::from(byte & 0x7f)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn delta(changes: &[(&str, Option<&str>)]) -> Delta {
        let mut delta = Delta::default();
        for (key, value) in changes {
            put_record(&mut delta.sections[0], key.as_bytes(), value.map(str::as_bytes));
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
