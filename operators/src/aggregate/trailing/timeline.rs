//! A column that keeps each key's recent rows in order of time, and finds the stretch that answers a row.
//!
//! A row in order is appended, and the start of its stretch is next to the last one's. So neither is searched for.
//! A key is saved as the number of its rows, and then each one's time and item.

use std::collections::VecDeque;
use std::ops::Range;

use arrow::array::ArrayRef;
use swiftwater_engine::state::{Slot, SlotVec};
use swiftwater_engine::{Error, Result};

use crate::aggregate::column::{Column, Rows};
use crate::saved::{Saved, put_number};

pub type Entries<Item> = VecDeque<(i64, Item)>;

/// An aggregate of any stretch of a key's rows.
pub trait Summary: Send {
    /// What is kept of a row.
    type Item: Send;
    /// What is kept for a key, to answer the next stretch from the last. No checkpoint holds it.
    type Memo: Default + Send;
    type Answer;

    /// `None` for a row that does not count.
    fn items(&self, rows: &Rows) -> Result<Vec<Option<Self::Item>>>;

    /// The memory that an item takes beyond its own size. It must not change while the item is kept.
    fn extra_bytes(item: &Self::Item) -> usize;

    fn note_inserted(memo: &mut Self::Memo, index: usize, item: &Self::Item);

    fn note_removed(memo: &mut Self::Memo, index: usize, item: &Self::Item);

    fn answer(
        &self,
        memo: &mut Self::Memo,
        entries: &mut Entries<Self::Item>,
        stretch: Range<usize>,
    ) -> Result<Self::Answer>;

    fn finish(&self, answers: Vec<Self::Answer>) -> Result<ArrayRef>;

    fn save(&self, item: &Self::Item, out: &mut Vec<u8>) -> Result<()>;

    fn load(&self, saved: &mut Saved) -> Result<Self::Item>;
}

pub struct Timelines<S: Summary> {
    summary: S,
    range: i64,
    timelines: SlotVec<Timeline<S>>,
    /// By the present update.
    added: Vec<(Slot, i64)>,
    entry_bytes: usize,
}

struct Timeline<S: Summary> {
    entries: Entries<S::Item>,
    memo: S::Memo,
    /// Near where the last stretch started.
    start: usize,
}

impl<S: Summary> Timeline<S> {
    fn new() -> Self {
        Self { entries: Entries::new(), memo: S::Memo::default(), start: 0 }
    }

    /// The place after every row up to `time`.
    fn end_of(&self, time: i64) -> usize {
        match self.entries.back() {
            Some(&(last, _)) if last > time => self.entries.partition_point(|&(other, _)| other <= time),
            _ => self.entries.len(),
        }
    }

    /// The place before every row from `time` on.
    fn start_of(&mut self, time: i64) -> usize {
        let mut start = self.start.min(self.entries.len());
        while start > 0 && self.entries[start - 1].0 >= time {
            start -= 1;
        }
        while self.entries.get(start).is_some_and(|&(other, _)| other < time) {
            start += 1;
        }
        self.start = start;
        start
    }

    /// Gives the memory that it takes.
    fn insert(&mut self, index: usize, time: i64, item: S::Item) -> usize {
        let bytes = bytes_of::<S>(&item);
        S::note_inserted(&mut self.memo, index, &item);
        self.entries.insert(index, (time, item));
        bytes
    }

    /// Gives the memory that it frees.
    fn remove(&mut self, index: usize) -> usize {
        let Some((_, item)) = self.entries.remove(index) else { return 0 };
        S::note_removed(&mut self.memo, index, &item);
        self.start -= usize::from(index < self.start);
        bytes_of::<S>(&item)
    }
}

fn bytes_of<S: Summary>(item: &S::Item) -> usize {
    size_of::<(i64, S::Item)>() + S::extra_bytes(item)
}

impl<S: Summary> Timelines<S> {
    pub fn new(summary: S, range: i64) -> Self {
        Self { summary, range, timelines: SlotVec::default(), added: Vec::new(), entry_bytes: 0 }
    }
}

impl<S: Summary> Column for Timelines<S> {
    fn update(&mut self, rows: Rows) -> Result<ArrayRef> {
        self.added.clear();
        let out_of_reach = rows.watermark.saturating_sub(self.range);
        let mut answers = Vec::with_capacity(rows.slots.len());
        for ((&slot, &time), item) in rows.slots.iter().zip(rows.times).zip(self.summary.items(&rows)?) {
            let timeline = &mut self.timelines[slot];
            while timeline.entries.front().is_some_and(|&(oldest, _)| oldest < out_of_reach) {
                self.entry_bytes -= timeline.remove(0);
            }
            let mut end = timeline.end_of(time);
            if let Some(item) = item {
                self.entry_bytes += timeline.insert(end, time, item);
                self.added.push((slot, time));
                end += 1;
            }
            let start = timeline.start_of(time.saturating_sub(self.range));
            answers.push(self.summary.answer(&mut timeline.memo, &mut timeline.entries, start..end)?);
        }
        self.summary.finish(answers)
    }

    fn undo(&mut self) {
        for (slot, time) in self.added.drain(..).rev() {
            let timeline = &mut self.timelines[slot];
            self.entry_bytes -= timeline.remove(timeline.end_of(time) - 1);
        }
    }

    fn merge(&mut self, _into: Slot, _from: Slot) -> Result<()> {
        Err(Error::internal("only sessions merge"))
    }

    fn push_empty(&mut self) -> Result<()> {
        self.timelines.push(Timeline::new());
        Ok(())
    }

    fn clear(&mut self, slot: Slot) -> Result<()> {
        let entries = std::mem::replace(&mut self.timelines[slot], Timeline::new()).entries;
        self.entry_bytes -= entries.iter().map(|(_, item)| bytes_of::<S>(item)).sum::<usize>();
        Ok(())
    }

    fn save(&mut self, slot: Slot, out: &mut Vec<u8>) -> Result<()> {
        let entries = &self.timelines[slot].entries;
        put_number(out, entries.len());
        entries.iter().try_for_each(|(time, item)| {
            out.extend(time.to_le_bytes());
            self.summary.save(item, out)
        })
    }

    fn load(&mut self, slot: Slot, saved: &mut Saved) -> Result<()> {
        for index in 0..saved.number()? {
            self.entry_bytes += self.timelines[slot].insert(index, saved.time()?, self.summary.load(saved)?);
        }
        Ok(())
    }

    fn bytes(&self) -> usize {
        self.timelines.bytes() + self.entry_bytes
    }
}
