//! The file that holds a delta.
//!
//! It is `SWST`, an index with the length (u64) and CRC-32 (u32) of each key group's section, then the sections. A
//! section is a run of [records](crate::state::record). Numbers are little-endian.

use std::io::{self, Write};
use std::ops::Range;

use super::{Delta, Section};
use crate::state::KEY_GROUPS;
use crate::{Error, Result};

const MAGIC: &[u8] = b"SWST";
const INDEX_ENTRY: usize = 12;

/// Where a file's sections lie, so that it can be read a few groups at a time.
pub struct Index {
    /// Where each starts, and where the last one ends.
    bounds: Vec<u64>,
    checksums: Vec<u32>,
}

impl Index {
    /// How many bytes at the start of a file hold it.
    pub const SIZE: u64 = (MAGIC.len() + KEY_GROUPS * INDEX_ENTRY) as u64;

    /// `head` is the start of a file that should have `file_size` bytes.
    pub fn read(head: &[u8], file_size: u64) -> Result<Self> {
        let read = || {
            let (mut bounds, mut checksums) = (vec![Self::SIZE], Vec::new());
            for entry in head.strip_prefix(MAGIC)?.get(..KEY_GROUPS * INDEX_ENTRY)?.chunks(INDEX_ENTRY) {
                let (length, checksum) = entry.split_first_chunk()?;
                bounds.push(bounds.last()?.checked_add(u64::from_le_bytes(*length))?);
                checksums.push(u32::from_le_bytes(checksum.try_into().ok()?));
            }
            (bounds[KEY_GROUPS] == file_size).then_some(Self { bounds, checksums })
        };
        read().ok_or_else(damage)
    }

    pub fn range_of(&self, groups: Range<usize>) -> Range<u64> {
        self.bounds[groups.start]..self.bounds[groups.end]
    }

    /// The changes in some groups, from the bytes [of their range](Self::range_of).
    pub fn delta_of(&self, groups: Range<usize>, mut bytes: &[u8]) -> Result<Delta> {
        let mut delta = Delta::default();
        for group in groups {
            let records = bytes.split_off(..(self.bounds[group + 1] - self.bounds[group]) as usize);
            let records = records.filter(|records| crc32fast::hash(records) == self.checksums[group]);
            delta.sections[group] = Section::of(records.ok_or_else(damage)?);
        }
        Ok(delta)
    }
}

impl Delta {
    pub(crate) fn file_size(&self) -> u64 {
        Index::SIZE + self.sections.iter().map(Section::len).sum::<u64>()
    }

    pub(crate) fn write_file(&self, out: &mut dyn Write) -> io::Result<()> {
        out.write_all(MAGIC)?;
        for section in &self.sections {
            out.write_all(&section.len().to_le_bytes())?;
            out.write_all(&section.checksum().to_le_bytes())?;
        }
        self.sections.iter().try_for_each(|section| section.write(out))
    }

    pub(crate) fn from_file(file: &[u8]) -> Result<Self> {
        Index::read(file, file.len() as u64)?.delta_of(0..KEY_GROUPS, &file[Index::SIZE as usize..])
    }
}

fn damage() -> Error {
    Error::checkpoint("its contents do not match their checksums")
}
