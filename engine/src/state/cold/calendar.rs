//! When the keys on disk are due.
//!
//! A key that leaves with a visit booked gets a note on a page in the store, which is crossed out when the key comes
//! back. Memory holds only a summary of each page. The keys of a page that is mostly crossed out count as due, and get
//! a full page when they next leave. So the pages are in proportion to the keys, however often those come and go.

use std::collections::{BTreeMap, BTreeSet};

use super::PAGE;
use super::store::Store;
use crate::state::Visit;
use crate::state::record::{put_record, take_record};
use crate::time::NO_WATERMARK;
use crate::{Error, Now, Result};

const LINES: usize = 256;
const PAGE_BYTES: usize = 64 << 10;
/// A page is given up when no more than one in this many of its notes stands.
const SPARSE: u32 = 8;
/// What a page takes in the summaries and their indexes.
const SUMMARY_BYTES: usize = 160;

/// A page's number times [`LINES`], plus a line.
pub type Note = u64;

#[derive(Default)]
pub struct Calendar {
    /// The page that is being filled, which is the one of `next`.
    open: Vec<u8>,
    next: Note,
    /// Only of pages on which some note stands.
    summaries: BTreeMap<u64, Summary>,
    by_clock: BTreeSet<(i64, u64)>,
    by_watermark: BTreeSet<(i64, u64)>,
    sparse: BTreeSet<u64>,
}

struct Summary {
    /// None of its keys is due before this.
    first: Visit,
    written: u32,
    /// A bit for each line.
    standing: [u64; LINES / 64],
}

impl Calendar {
    pub fn note(&mut self, key: &[u8], visit: Visit, store: &mut Store) -> Note {
        let (note, (page, line)) = (self.next, place_of(self.next));
        put_record(&mut self.open, key, Some([visit.clock, visit.watermark].map(i64::to_le_bytes).as_flattened()));
        let summary = self.summaries.entry(page).or_insert(Summary::EMPTY);
        summary.written = line as u32 + 1;
        summary.standing[line / 64] |= 1 << (line % 64);
        let first = summary.first.or_earlier(visit);
        self.book(page, first);
        self.next += 1;
        if line + 1 == LINES || self.open.len() > PAGE_BYTES {
            store.put(&name_of(page), &self.open);
            self.open.clear();
            self.next = (page + 1) * LINES as u64;
            self.review(page, store);
        }
        note
    }

    pub fn cross_out(&mut self, note: Note, store: &mut Store) {
        let (page, line) = place_of(note);
        self.summaries.entry(page).and_modify(|summary| summary.standing[line / 64] &= !(1 << (line % 64)));
        self.review(page, store);
    }

    /// No key is due by the clock before this.
    pub fn wake_at(&self) -> Option<i64> {
        self.by_clock.first().map(|&(time, _)| time)
    }

    /// One page's keys that are due, all of which the caller must cross out. `None` if no page needs a look.
    pub fn take_due(&mut self, now: Now, store: &Store) -> Result<Option<Vec<Vec<u8>>>> {
        let by_clock = self.by_clock.first().filter(|&&(time, _)| is_due(Visit::at_clock(time), now));
        let by_watermark = self.by_watermark.first().filter(|&&(time, _)| is_due(Visit::at_watermark(time), now));
        let Some(&page) = by_clock.or(by_watermark).map(|(_, page)| page).or(self.sparse.first()) else {
            return Ok(None);
        };
        let stored = if self.is_open(page) { Some(self.open[..].into()) } else { store.get(&name_of(page))? };
        let stored = stored.ok_or_else(|| Error::internal("a page of timers on disk is gone"))?;
        let (is_sparse, standing) = (self.sparse.remove(&page), self.summaries[&page].standing);
        let (mut rest, mut due, mut first) = (&stored[..], Vec::new(), Visit::NEVER);
        let notes = std::iter::from_fn(|| take_note(&mut rest)).enumerate();
        for (_, (key, visit)) in notes.filter(|(line, _)| standing[line / 64] >> (line % 64) & 1 == 1) {
            if is_sparse || is_due(visit, now) {
                due.push(key.to_vec());
            } else {
                first = first.or_earlier(visit);
            }
        }
        self.book(page, first);
        Ok(Some(due))
    }

    pub fn bytes(&self) -> usize {
        self.open.len() + self.summaries.len() * SUMMARY_BYTES
    }

    fn is_open(&self, page: u64) -> bool {
        page == place_of(self.next).0
    }

    /// Removes a page on which no note stands, and gives up one on which few do.
    fn review(&mut self, page: u64, store: &mut Store) {
        let Some(summary) = self.summaries.get(&page) else { return };
        let standing: u32 = summary.standing.iter().map(|bits| bits.count_ones()).sum();
        if standing == 0 {
            self.book(page, Visit::NEVER);
            self.summaries.remove(&page);
            self.sparse.remove(&page);
            if !self.is_open(page) {
                store.remove(&name_of(page));
            }
        } else if standing * SPARSE <= summary.written && !self.is_open(page) {
            self.sparse.insert(page);
        }
    }

    /// Sets when a page next needs a look.
    fn book(&mut self, page: u64, first: Visit) {
        let Some(summary) = self.summaries.get_mut(&page) else { return };
        let old = std::mem::replace(&mut summary.first, first);
        let changes =
            [(&mut self.by_clock, old.clock, first.clock), (&mut self.by_watermark, old.watermark, first.watermark)];
        for (index, old, new) in changes.into_iter().filter(|(_, old, new)| old != new) {
            index.remove(&(old, page));
            index.extend((new != i64::MAX).then_some((new, page)));
        }
    }
}

impl Summary {
    const EMPTY: Self = Self { first: Visit::NEVER, written: 0, standing: [0; LINES / 64] };
}

fn is_due(visit: Visit, now: Now) -> bool {
    let reaches = |now: i64, time: i64| time <= now && time != i64::MAX;
    reaches(now.clock, visit.clock) || now.watermark != NO_WATERMARK && reaches(now.watermark, visit.watermark)
}

fn place_of(note: Note) -> (u64, usize) {
    (note / LINES as u64, (note % LINES as u64) as usize)
}

fn name_of(page: u64) -> Vec<u8> {
    [&[PAGE][..], &page.to_be_bytes()].concat()
}

fn take_note<'a>(page: &mut &'a [u8]) -> Option<(&'a [u8], Visit)> {
    let (key, times) = take_record(page)?;
    let (&[clock, watermark], []) = times?.as_chunks() else { return None };
    Some((key, Visit { clock: i64::from_le_bytes(clock), watermark: i64::from_le_bytes(watermark) }))
}
