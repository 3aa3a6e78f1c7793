//! Which key next needs a visit, for a timer, to close a window or to free expired state.
//!
//! The usual handler moves its key's deadline later with every row. So the agenda only promises a visit no later than
//! the deadline: moving one later or cancelling it costs nothing, and a visit that comes early books the next.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use swiftwater_engine::state::{Slot, SlotVec};
use swiftwater_engine::{Load, Standing};

pub const NEVER: i64 = i64::MAX;
/// How many keys one call of `advance` visits.
pub const VISITS_PER_STEP: usize = 1024;

#[derive(Default)]
pub struct Agenda {
    /// Most visits are booked in the order of their times, and need no heap.
    in_order: VecDeque<(i64, Slot)>,
    visits: BinaryHeap<Reverse<(i64, Slot)>>,
    /// The time of each slot's next visit. Any other visit of the slot is void. Grows only with use.
    booked: SlotVec<i64>,
}

impl Agenda {
    #[inline]
    pub fn visit_by(&mut self, slot: Slot, time: i64) {
        if time == NEVER {
            return;
        }
        (self.booked.len()..=slot as usize).for_each(|_| self.booked.push(NEVER));
        if time < self.booked[slot] {
            self.booked[slot] = time;
            match self.in_order.back() {
                Some(&(last, _)) if time < last => self.visits.push(Reverse((time, slot))),
                _ => self.in_order.push_back((time, slot)),
            }
            if self.in_order.len() + self.visits.len() > 2 * self.booked.len() + 64 {
                self.drop_void_visits();
            }
        }
    }

    /// The time of the slot's next visit, or [`NEVER`].
    pub fn visit_of(&self, slot: Slot) -> i64 {
        if (slot as usize) < self.booked.len() { self.booked[slot] } else { NEVER }
    }

    pub fn cancel(&mut self, slot: Slot) {
        if (slot as usize) < self.booked.len() {
            self.booked[slot] = NEVER;
        }
    }

    /// The time of the next visit, which may turn out to be void.
    pub fn next(&self) -> Option<i64> {
        self.visits
            .peek()
            .map(|Reverse(visit)| visit)
            .into_iter()
            .chain(self.in_order.front())
            .map(|&(time, _)| time)
            .min()
    }

    /// Takes the next visit, if it is due by `now`. The caller books the slot's next one.
    pub fn take_due(&mut self, now: i64) -> Option<(i64, Slot)> {
        while let Some(next) = self.next().filter(|&next| next <= now) {
            let in_order = self.in_order.pop_front_if(|(time, _)| *time == next);
            let (time, slot) = in_order.or_else(|| self.visits.pop().map(|Reverse(visit)| visit))?;
            if self.booked[slot] == time {
                self.booked[slot] = NEVER;
                return Some((time, slot));
            }
        }
        None
    }

    /// Makes a step's worth of the visits that are due, and books another for each key that has not yet expired.
    /// Gives the number of visits, and the keys that have.
    pub fn take_expired(&mut self, now: i64, expiry_of: impl Fn(Slot) -> i64) -> (usize, Vec<Slot>) {
        let (mut visits, mut expired) = (0, Vec::new());
        while visits < VISITS_PER_STEP
            && let Some((_, slot)) = self.take_due(now)
        {
            visits += 1;
            match expiry_of(slot) {
                expiry if expiry <= now => expired.push(slot),
                expiry => self.visit_by(slot, expiry),
            }
        }
        (visits, expired)
    }

    /// With as many void visits as it lets gather, so that the figure does not jump.
    pub fn bytes(&self) -> usize {
        self.booked.bytes() + 2 * self.booked.len() * size_of::<(i64, Slot)>()
    }

    #[cold]
    fn drop_void_visits(&mut self) {
        let booked = (0..self.booked.len() as Slot).map(|slot| (self.booked[slot], slot));
        self.in_order.clear();
        self.visits = booked.filter(|&(time, _)| time != NEVER).map(Reverse).collect();
    }
}

/// How an operator stands that has just made this many `visits`, and whose output has come to `watermark`.
pub fn standing(visits: usize, watermark: i64) -> Standing {
    Standing { load: if visits < VISITS_PER_STEP { Load::Settled } else { Load::Due }, watermark, wake_at: None }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deadline_that_keeps_moving_earlier_is_visited_once_and_takes_bounded_memory() {
        let mut agenda = Agenda::default();
        agenda.visit_by(1, 7);
        (5..10_000).rev().for_each(|time| agenda.visit_by(0, time));
        assert!(agenda.visits.len() < 100);
        assert_eq!(agenda.take_due(4), None);
        assert_eq!(std::iter::from_fn(|| agenda.take_due(NEVER)).collect::<Vec<_>>(), [(5, 0), (7, 1)]);
    }
}
