//! Changes on their way to disk, packed in one buffer.

use std::hint::black_box;

use hashbrown::HashTable;

use crate::state::hash_key;
use crate::state::record::{Record, put_record, take_record};

/// What a change costs beyond its bytes: its place in the table, and half of that in the sort, which takes one
/// outbox of the two.
const OVERHEAD: usize = 20;
/// Sorted records are fetched this many at a time, so that their cache misses overlap.
const FETCHED_TOGETHER: usize = 64;

#[derive(Default)]
pub struct Outbox {
    records: Vec<u8>,
    /// Where the last record of each name starts.
    starts: HashTable<u32>,
    /// Those that were overridden too.
    changes: usize,
}

impl Outbox {
    /// An empty one with as much room as this one has used.
    pub fn successor(&self) -> Self {
        let (records, starts) = (Vec::with_capacity(self.records.len()), HashTable::with_capacity(self.starts.len()));
        Self { records, starts, changes: 0 }
    }

    pub fn put(&mut self, name: &[u8], value: Option<&[u8]>) {
        let Self { records, starts, changes } = self;
        *changes += 1;
        let name_at = |&start: &u32| record_at(records, start).0;
        let start = records.len().try_into().expect("an outbox is written long before it has 4 GiB");
        starts.entry(hash_of(name), |at| name_at(at) == name, |at| hash_of(name_at(at))).insert(start);
        put_record(records, name, value);
    }

    /// Brings the place of a key with this hash into the processor's cache.
    #[inline]
    pub fn warm(&self, hash: u64) {
        black_box(self.starts.find(hash, |_| true));
    }

    /// The last change to the name, which is `Some(None)` for a removal.
    pub fn get(&self, name: &[u8]) -> Option<Option<&[u8]>> {
        let start = self.starts.find(hash_of(name), |&start| record_at(&self.records, start).0 == name)?;
        Some(record_at(&self.records, *start).1)
    }

    pub fn bytes(&self) -> usize {
        self.records.len() + self.changes * OVERHEAD
    }

    /// The last change to each name, in the order of the names.
    pub fn sorted(&self) -> impl Iterator<Item = Record<'_>> {
        let (mut rest, mut order) = (&self.records[..], Vec::with_capacity(self.changes));
        while let (start, Some((name, _))) = (self.records.len() - rest.len(), take_record(&mut rest)) {
            order.push((first_bytes(name), start as u32));
        }
        let name_at = |start| record_at(&self.records, start).0;
        order.sort_unstable_by(|a, b| a.0.cmp(&b.0).then_with(|| (name_at(a.1), b.1).cmp(&(name_at(b.1), a.1))));
        order.dedup_by(|a, b| a.0 == b.0 && name_at(a.1) == name_at(b.1));
        (0..order.len()).step_by(FETCHED_TOGETHER).flat_map(move |first| {
            let starts = order[first..].iter().take(FETCHED_TOGETHER);
            Vec::from_iter(starts.map(|&(_, start)| record_at(&self.records, start)))
        })
    }
}

/// Leaves out the first byte, so that a key's name hashes as the key does.
fn hash_of(name: &[u8]) -> u64 {
    hash_key(&name[1..])
}

fn record_at(records: &[u8], start: u32) -> Record<'_> {
    take_record(&mut &records[start as usize..]).expect("a record starts there")
}

/// Settles most comparisons with no visit to the records.
fn first_bytes(name: &[u8]) -> (u64, u64) {
    let (mut bytes, length) = ([0; 16], name.len().min(16));
    bytes[..length].copy_from_slice(&name[..length]);
    let number = u128::from_be_bytes(bytes);
    ((number >> u64::BITS) as u64, number as u64)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn only_the_last_change_to_each_name_is_written() {
        let (mut outbox, mut model) = (Outbox::default(), BTreeMap::new());
        for change in 0..1000u32 {
            let name = format!("{}{}", "long ".repeat(change as usize % 2 * 4), change * 7 % 300);
            let value = (change % 7 != 0).then(|| change.to_le_bytes().to_vec());
            outbox.put(name.as_bytes(), value.as_deref());
            model.insert(name, value);
        }
        assert!(outbox.sorted().eq(model.iter().map(|(name, value)| (name.as_bytes(), value.as_deref()))));
    }
}
