//! Each key's timers, of both kinds.

use std::collections::VecDeque;

use swiftwater_engine::state::{Slot, SlotVec};

use crate::agenda::{Agenda, NEVER};
use crate::typed::Timestamp;

/// A key has at most one timer of each kind at each time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Timer {
    /// Due when the clock reaches the time.
    ProcessingTime(Timestamp),
    /// Due when the watermark reaches the time.
    EventTime(Timestamp),
}

impl Timer {
    pub fn time(self) -> Timestamp {
        let (Self::ProcessingTime(time) | Self::EventTime(time)) = self;
        time
    }
}

#[derive(Default)]
pub struct Timers {
    pub processing: Timetable,
    pub event: Timetable,
    /// What the present call has set (`true`) and cancelled.
    changes: Vec<(Timer, bool)>,
}

impl Timers {
    pub fn change(&mut self, slot: Slot, timer: Timer, is_set: bool) {
        if self.table(timer).change(slot, timer.time().as_micros(), is_set) {
            self.changes.push((timer, is_set));
        }
    }

    /// Ends a call, and keeps or undoes its changes.
    #[inline]
    pub fn leave(&mut self, slot: Slot, keep: bool) {
        while !keep && let Some((timer, is_set)) = self.changes.pop() {
            self.table(timer).change(slot, timer.time().as_micros(), !is_set);
        }
        self.changes.clear();
    }

    pub fn of(&self, slot: Slot) -> impl Iterator<Item = Timer> {
        let processing = self.processing.times(slot).map(Timestamp::from_micros).map(Timer::ProcessingTime);
        processing.chain(self.event.times(slot).map(Timestamp::from_micros).map(Timer::EventTime))
    }

    pub fn table(&mut self, timer: Timer) -> &mut Timetable {
        if let Timer::EventTime(_) = timer { &mut self.event } else { &mut self.processing }
    }
}

/// The timers of one kind.
#[derive(Default)]
pub struct Timetable {
    /// Each slot's times, earliest first. Grows only with use.
    times: SlotVec<VecDeque<i64>>,
    count: usize,
    agenda: Agenda,
}

impl Timetable {
    #[inline]
    pub fn times(&self, slot: Slot) -> impl Iterator<Item = i64> {
        ((slot as usize) < self.times.len()).then(|| &self.times[slot]).into_iter().flatten().copied()
    }

    /// Sets or cancels a timer, and says whether that changed anything.
    pub fn change(&mut self, slot: Slot, time: i64, is_set: bool) -> bool {
        (self.times.len()..=slot as usize).for_each(|_| self.times.push(VecDeque::new()));
        let times = &mut self.times[slot];
        match times.binary_search(&time) {
            Err(place) if is_set => {
                times.insert(place, time);
                self.count += 1;
                self.agenda.visit_by(slot, time);
            }
            Ok(place) if !is_set => {
                times.remove(place);
                self.count -= 1;
            }
            _ => return false,
        }
        true
    }

    /// No timer is due before this.
    pub fn next(&self) -> Option<i64> {
        self.agenda.next()
    }

    /// Makes some of the visits that are due by `now`. Gives the timers found, at most one a key, which the caller
    /// must [spend](Self::spend).
    pub fn find_due(&mut self, now: i64, most_visits: usize) -> Vec<(i64, Slot)> {
        let mut due = Vec::new();
        for _ in 0..most_visits {
            let Some((time, slot)) = self.agenda.take_due(now) else { break };
            match self.times[slot].front() {
                Some(&first) if first == time => due.push((time, slot)),
                Some(&later) => self.agenda.visit_by(slot, later),
                None => {}
            }
        }
        due
    }

    pub fn spend(&mut self, slot: Slot, time: i64) {
        self.change(slot, time, false);
        self.agenda.visit_by(slot, self.times[slot].front().copied().unwrap_or(NEVER));
    }

    /// None of the slot's timers is due before this.
    pub fn visit_of(&self, slot: Slot) -> i64 {
        self.agenda.visit_of(slot)
    }

    /// Drops the slot's timers, and frees their memory.
    pub fn release(&mut self, slot: Slot) {
        if (slot as usize) < self.times.len() {
            self.count -= std::mem::take(&mut self.times[slot]).len();
            self.agenda.cancel(slot);
        }
    }

    pub fn bytes(&self) -> usize {
        self.times.bytes() + self.count * size_of::<i64>() + self.agenda.bytes()
    }
}
