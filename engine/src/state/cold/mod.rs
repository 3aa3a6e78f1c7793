//! The keys of one actor that have left memory.
//!
//! This is only a place to wait. Checkpoints know nothing of it, and each start fills a new one.

mod calendar;
mod filter;
mod outbox;
mod store;
mod tree;

use std::hint::black_box;
use std::task::{Context, Poll};

use calendar::Calendar;
use filter::Filter;
use lsm_tree::Slice;
use smallvec::SmallVec;
use store::Store;
use xxhash_rust::xxh3::xxh3_128;

use super::Visit;
use crate::{Error, Now, Result, varint};

const MIB: usize = 1 << 20;

/// The first byte of a name in the store.
const KEY: u8 = 0;
const PAGE: u8 = 1;
/// The tree takes no name of 64 KiB. The rest of a longer key is named by its hash.
const SPELLED_OUT: usize = 60_000;

/// A key is stored as a varint, which is its note in the calendar plus one or else 0, and then its value.
pub struct Cold {
    store: Store,
    filter: Filter,
    calendar: Calendar,
    keys: u64,
    /// Kept only for its capacity.
    stored: Vec<u8>,
}

impl Cold {
    /// Its buffers are in proportion to the `budget` of the keys in memory, up to sizes beyond which they gain little.
    pub fn new(budget: usize) -> Self {
        Self {
            store: Store::new((budget / 4).min(64 * MIB), (budget / 4).clamp(MIB, 512 * MIB)),
            filter: Filter::of_bytes((budget / 5).min(256 * MIB)),
            calendar: Calendar::default(),
            keys: 0,
            stored: Vec::new(),
        }
    }

    /// Makes putting the keys with these hashes cheaper: here their cache misses overlap.
    pub fn warm(&self, hashes: &[u64]) {
        hashes.iter().for_each(|&hash| _ = black_box(self.may_hold(hash)));
        hashes.iter().for_each(|&hash| self.store.warm(hash));
    }

    pub fn put(&mut self, key: &[u8], hash: u64, value: &[u8], visit: Visit) {
        let note = (visit != Visit::NEVER).then(|| self.calendar.note(key, visit, &mut self.store));
        self.stored.clear();
        varint::put(&mut self.stored, note.map_or(0, |note| note + 1));
        self.stored.extend_from_slice(value);
        self.store.put(&name_of(key), &self.stored);
        self.filter.insert(hash);
        self.keys += 1;
    }

    #[inline]
    pub fn may_hold(&self, hash: u64) -> bool {
        self.filter.may_contain(hash)
    }

    /// Only for a key that is not in memory. A stale copy stays, until the key is put again or [forgotten](Self::forget).
    pub fn take(&mut self, key: &[u8]) -> Result<Option<Slice>> {
        let Some(stored) = self.store.get(&name_of(key))? else { return Ok(None) };
        let mut value = &stored[..];
        let note = varint::take(&mut value).ok_or_else(|| Error::internal("a key on disk is empty"))?;
        if let Some(note) = note.checked_sub(1) {
            self.calendar.cross_out(note, &mut self.store);
        }
        self.keys -= 1;
        Ok(Some(value.into()))
    }

    /// Removes the stale copy of a key that was taken.
    pub fn forget(&mut self, key: &[u8]) {
        self.store.remove(&name_of(key));
    }

    /// Some keys that must be [taken](Self::take) now. `None` only if no visit is due.
    pub fn due(&mut self, now: Now) -> Result<Option<Vec<Vec<u8>>>> {
        self.calendar.take_due(now, &self.store)
    }

    /// No key is due by the clock before this.
    pub fn wake_at(&self) -> Option<i64> {
        self.calendar.wake_at()
    }

    pub fn poll_room(&mut self, cx: &mut Context<'_>) -> Poll<Result<()>> {
        self.store.poll_room(cx)
    }

    pub fn keys(&self) -> u64 {
        self.keys
    }

    pub fn bytes(&self) -> usize {
        self.store.bytes() + self.filter.bytes() + self.calendar.bytes()
    }

    pub fn disk_bytes(&self) -> u64 {
        self.store.disk_bytes()
    }
}

fn name_of(key: &[u8]) -> SmallVec<[u8; 64]> {
    let (start, rest) = key.split_at(key.len().min(SPELLED_OUT));
    let mut name = SmallVec::from_slice(&[KEY]);
    name.extend_from_slice(start);
    if !rest.is_empty() {
        name.extend(xxh3_128(rest).to_le_bytes());
    }
    name
}

#[cfg(test)]
mod tests;
