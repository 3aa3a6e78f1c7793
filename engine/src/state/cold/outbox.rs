//! Changes on their way to disk, packed in one buffer.

use hashbrown::HashTable;

use crate::state::hash_key;
use crate::state::record::{Record, put_record, take_record};

/// What a change costs beyond its bytes: its place in the table, and half of that in the sort, which takes one
/// outbox of the two.
const OVERHEAD: usize = 20;

#[derive(Default)]
pub struct Outbox {
    records: Vec<u8>,
    /// Where the last record of each name starts.
    starts: HashTable<u32>,
}

impl Outbox {
    /// An empty one with as much room as this one has used.
    pub fn successor(&self) -> Self {
        Self { records: Vec::with_capacity(self.records.len()), starts: HashTable::with_capacity(self.starts.len()) }
    }

    pub fn put(&mut self, name: &[u8], value: Option<&[u8]>) {
        let Self { records, starts } = self;
        let name_at = |&start: &u32| record_at(records, start).0;
        let start = records.len().try_into().expect("an outbox is written long before it has 4 GiB");
        starts.entry(hash_key(name), |at| name_at(at) == name, |at| hash_key(name_at(at))).insert(start);
        put_record(records, name, value);
    }

    /// The last change to the name, which is `Some(None)` for a removal.
    pub fn get(&self, name: &[u8]) -> Option<Option<&[u8]>> {
        let start = self.starts.find(hash_key(name), |&start| record_at(&self.records, start).0 == name)?;
        Some(record_at(&self.records, *start).1)
    }

    pub fn bytes(&self) -> usize {
        self.records.len() + self.starts.len() * OVERHEAD
    }

    /// The last change to each name, in the order of the names.
    pub fn sorted(&self) -> impl Iterator<Item = Record<'_>> {
        let name_at = |start| record_at(&self.records, start).0;
        let mut order: Vec<_> = self.starts.iter().map(|&start| (first_bytes(name_at(start)), start)).collect();
        order.sort_unstable_by(|a, b| a.0.cmp(&b.0).then_with(|| name_at(a.1).cmp(name_at(b.1))));
        order.into_iter().map(|(_, start)| record_at(&self.records, start))
    }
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
