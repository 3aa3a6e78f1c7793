//! The keys of one actor that have left memory.
//!
//! This is only a place to wait. Checkpoints know nothing of it, and each start fills a new one.

mod calendar;
mod filter;
mod outbox;
mod store;
mod tree;

use std::task::{Context, Poll};

use calendar::Calendar;
use filter::Filter;
use lsm_tree::Slice;
use smallvec::SmallVec;
use store::Store;
use xxhash_rust::xxh3::xxh3_128;

use super::Visit;
use crate::time::NO_WATERMARK;
use crate::{Now, Result};

const MIB: usize = 1 << 20;

/// The first byte of a name in the store.
const KEY: u8 = 0;
const CLOCK_PAGE: u8 = 1;
const WATERMARK_PAGE: u8 = 2;
/// The tree takes no name of 64 KiB. The rest of a longer key is named by its hash.
const SPELLED_OUT: usize = 60_000;

pub struct Cold {
    store: Store,
    filter: Filter,
    by_clock: Calendar,
    by_watermark: Calendar,
    keys: u64,
}

impl Cold {
    /// Its buffers are in proportion to the `budget` of the keys in memory, up to sizes beyond which they gain little.
    pub fn new(budget: usize) -> Self {
        Self {
            store: Store::new((budget / 5).min(64 * MIB), (budget / 4).clamp(MIB, 512 * MIB)),
            filter: Filter::of_bytes((budget / 5).min(256 * MIB)),
            by_clock: Calendar::new(CLOCK_PAGE),
            by_watermark: Calendar::new(WATERMARK_PAGE),
            keys: 0,
        }
    }

    /// Follow some of these with [`file_visits`](Self::file_visits).
    pub fn put(&mut self, key: &[u8], hash: u64, value: &[u8], visit: Visit) {
        self.store.put(&name_of(key), value);
        self.filter.insert(hash);
        self.by_clock.note(visit.clock, key);
        self.by_watermark.note(visit.watermark, key);
        self.keys += 1;
    }

    pub fn file_visits(&mut self) {
        self.by_clock.file(&mut self.store);
        self.by_watermark.file(&mut self.store);
    }

    #[inline]
    pub fn may_hold(&self, hash: u64) -> bool {
        self.filter.may_contain(hash)
    }

    /// Only for a key that is not in memory. A stale copy stays, until the key is put again or [forgotten](Self::forget).
    pub fn take(&mut self, key: &[u8]) -> Result<Option<Slice>> {
        Ok(self.store.get(&name_of(key))?.inspect(|_| self.keys -= 1))
    }

    /// Removes the stale copy of a key that was taken.
    pub fn forget(&mut self, key: &[u8]) {
        self.store.remove(&name_of(key));
    }

    /// Some keys whose visits are due. Empty only if there are none.
    pub fn take_due(&mut self, now: Now) -> Result<Vec<Vec<u8>>> {
        let due = self.by_clock.take_due(now.clock, &mut self.store)?;
        if !due.is_empty() || now.watermark == NO_WATERMARK {
            return Ok(due);
        }
        self.by_watermark.take_due(now.watermark, &mut self.store)
    }

    /// The clock's time at which a key is next due.
    pub fn wake_at(&self) -> Option<i64> {
        self.by_clock.next()
    }

    pub fn poll_room(&mut self, cx: &mut Context<'_>) -> Poll<Result<()>> {
        self.store.poll_room(cx)
    }

    pub fn keys(&self) -> u64 {
        self.keys
    }

    pub fn bytes(&self) -> usize {
        self.store.bytes() + self.filter.bytes() + self.by_clock.bytes() + self.by_watermark.bytes()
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
