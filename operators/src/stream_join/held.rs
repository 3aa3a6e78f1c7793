//! The rows that each side of a join holds for the other.
//!
//! A key is saved as each side in turn: the number of its rows, and then each one's time, whether it has matched, and
//! its columns in the engine's key encoding.

use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use smallvec::SmallVec;
use swiftwater_engine::Result;
use swiftwater_engine::state::{Loaded, Slot, SlotVec, Values, Visit};

use crate::agenda::{Agenda, NEVER};
use crate::saved::{Saved, put_bytes, put_number};

pub struct Row {
    pub time: i64,
    pub columns: SmallVec<[u8; 48]>,
    /// Atomic only so that a pair can mark a row that it shares with the state.
    matched: AtomicBool,
}

impl Row {
    pub fn new(time: i64, columns: &[u8], matched: bool) -> Arc<Self> {
        Arc::new(Self { time, columns: columns.into(), matched: matched.into() })
    }

    pub fn has_matched(&self) -> bool {
        self.matched.load(Ordering::Relaxed)
    }

    pub fn note_match(&self) {
        self.matched.store(true, Ordering::Relaxed);
    }

    /// With its two reference counts and the pointer to it.
    fn bytes(&self) -> usize {
        size_of::<(Self, [usize; 3])>() + if self.columns.spilled() { self.columns.len() } else { 0 }
    }
}

pub struct Held {
    /// Visits a key no later than its first row expires.
    pub agenda: Agenda,
    /// The left rows and the right rows of each key, in order of time.
    rows: SlotVec<[VecDeque<Arc<Row>>; 2]>,
    /// For each side, how much later than one of its rows a partner can be.
    reach: [i64; 2],
    row_bytes: usize,
}

impl Held {
    pub fn new(reach: [i64; 2]) -> Self {
        Self { agenda: Agenda::default(), rows: SlotVec::default(), reach, row_bytes: 0 }
    }

    pub fn insert(&mut self, slot: Slot, side: usize, row: Arc<Row>) {
        self.agenda.visit_by(slot, self.expiry(side, &row));
        self.row_bytes += row.bytes();
        let rows = &mut self.rows[slot][side];
        rows.insert(rows.partition_point(|other| other.time <= row.time), row);
    }

    /// Takes back the row of this time that was inserted last.
    pub fn take_back(&mut self, slot: Slot, side: usize, time: i64) {
        let after = self.rows[slot][side].partition_point(|other| other.time <= time);
        self.remove(slot, side, after - 1);
    }

    pub fn rows(&self, slot: Slot, side: usize) -> impl Iterator<Item = &Arc<Row>> {
        self.rows[slot][side].iter()
    }

    /// The rows of the other side that are within reach of a row.
    pub fn partners(&self, slot: Slot, side: usize, time: i64) -> impl Iterator<Item = &Arc<Row>> {
        let times: RangeInclusive<_> =
            time.saturating_sub(self.reach[1 - side])..=time.saturating_add(self.reach[side]);
        let rows = &self.rows[slot][1 - side];
        let first = rows.partition_point(|other| other.time < *times.start());
        rows.range(first..).take_while(move |other| times.contains(&other.time))
    }

    /// The watermark at which the key's next row expires, and that row's side. `None` if it has no rows.
    pub fn next_expiry(&self, slot: Slot) -> Option<(i64, usize)> {
        (0..2).filter_map(|side| Some((self.expiry(side, self.rows[slot][side].front()?), side))).min()
    }

    pub fn remove(&mut self, slot: Slot, side: usize, index: usize) -> Option<Arc<Row>> {
        self.rows[slot][side].remove(index).inspect(|row| self.row_bytes -= row.bytes())
    }

    /// The watermark at which the row is dropped.
    pub fn expiry(&self, side: usize, row: &Row) -> i64 {
        row.time.saturating_add(self.reach[side]).min(NEVER - 1) + 1
    }
}

impl Values for Held {
    fn push_empty(&mut self) -> Result<()> {
        self.rows.push(Default::default());
        Ok(())
    }

    fn save(&mut self, slot: Slot, out: &mut Vec<u8>) -> Result<()> {
        for rows in &self.rows[slot] {
            put_number(out, rows.len());
            for row in rows {
                out.extend(row.time.to_le_bytes());
                put_number(out, row.has_matched().into());
                put_bytes(out, &row.columns);
            }
        }
        Ok(())
    }

    fn load(&mut self, slot: Slot, saved: &[u8]) -> Result<Loaded> {
        let mut saved = Saved::new(saved);
        for side in 0..2 {
            for _ in 0..saved.number()? {
                let (time, matched) = (saved.time()?, saved.number()? != 0);
                self.insert(slot, side, Row::new(time, saved.bytes()?, matched));
            }
        }
        if self.next_expiry(slot).is_none() {
            self.agenda.visit_by(slot, i64::MIN);
        }
        saved.finish().map(|()| Loaded::AsSaved)
    }

    fn bytes(&self) -> usize {
        self.rows.bytes() + self.row_bytes + self.agenda.bytes()
    }

    fn clear(&mut self, slot: Slot) -> Result<()> {
        self.row_bytes -= std::mem::take(&mut self.rows[slot]).iter().flatten().map(|row| row.bytes()).sum::<usize>();
        self.agenda.cancel(slot);
        Ok(())
    }

    fn next_visit(&self, slot: Slot) -> Visit {
        Visit::at_watermark(self.agenda.visit_of(slot))
    }
}
