//! When the keys on disk are due, by one kind of time.
//!
//! Keys that leave memory together are listed on pages in the store, in order of time. Memory holds only a bookmark
//! for each page. An entry is never taken back, so a key may be named that has since been loaded, moved or removed.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::store::Store;
use crate::state::record::{put_record, take_record};
use crate::{Error, Result};

const KEYS_PER_PAGE: usize = 256;

pub struct Calendar {
    /// Begins the names of its pages.
    tag: u8,
    unfiled: Vec<(i64, Vec<u8>)>,
    bookmarks: BinaryHeap<Reverse<Bookmark>>,
    pages: u64,
}

/// A page's next entry.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Bookmark {
    time: i64,
    page: u64,
    start: usize,
}

impl Calendar {
    pub fn new(tag: u8) -> Self {
        Self { tag, unfiled: Vec::new(), bookmarks: BinaryHeap::new(), pages: 0 }
    }

    /// Counts only after the next [`file`](Self::file).
    pub fn note(&mut self, time: i64, key: &[u8]) {
        if time != i64::MAX {
            self.unfiled.push((time, key.to_vec()));
        }
    }

    pub fn file(&mut self, store: &mut Store) {
        self.unfiled.sort_by_key(|&(time, _)| time);
        for entries in self.unfiled.chunks(KEYS_PER_PAGE) {
            let mut page = Vec::new();
            entries.iter().for_each(|(time, key)| put_record(&mut page, key, Some(&time.to_le_bytes())));
            store.put(&self.name_of(self.pages), &page);
            self.bookmarks.push(Reverse(Bookmark { time: entries[0].0, page: self.pages, start: 0 }));
            self.pages += 1;
        }
        self.unfiled.clear();
    }

    pub fn next(&self) -> Option<i64> {
        self.bookmarks.peek().map(|Reverse(bookmark)| bookmark.time)
    }

    /// Takes one page's keys that are due by `now`. Empty only if no page has any.
    pub fn take_due(&mut self, now: i64, store: &mut Store) -> Result<Vec<Vec<u8>>> {
        let first = self.next().filter(|&next| next <= now).and_then(|_| self.bookmarks.pop());
        let Some(Reverse(Bookmark { page, start, .. })) = first else { return Ok(Vec::new()) };
        let (name, mut due) = (self.name_of(page), Vec::new());
        let entries = store.get(&name)?.ok_or_else(|| Error::internal("a page of timers on disk is gone"))?;
        let mut rest = &entries[start..];
        while let (start, Some((time, key))) = (entries.len() - rest.len(), take_entry(&mut rest)) {
            if time > now {
                self.bookmarks.push(Reverse(Bookmark { time, page, start }));
                return Ok(due);
            }
            due.push(key.to_vec());
        }
        store.remove(&name);
        Ok(due)
    }

    pub fn bytes(&self) -> usize {
        self.bookmarks.len() * size_of::<Bookmark>()
    }

    fn name_of(&self, page: u64) -> Vec<u8> {
        [&[self.tag][..], &page.to_be_bytes()].concat()
    }
}

fn take_entry<'a>(page: &mut &'a [u8]) -> Option<(i64, &'a [u8])> {
    let (key, time) = take_record(page)?;
    Some((i64::from_le_bytes(time?.try_into().ok()?), key))
}
