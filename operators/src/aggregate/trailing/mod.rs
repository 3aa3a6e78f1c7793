//! `OVER (PARTITION BY .. ORDER BY time RANGE .. PRECEDING)`: each row with an aggregate of its key's recent rows.
//!
//! A row is answered as it arrives, from the rows that have arrived: itself, and those whose time is no later than
//! its own and at most the range earlier. The watermark only decides what is late and what can be forgotten.
//!
//! Each aggregate is a [`timeline`] column. What it makes of a stretch of rows is up to [`folding`] or [`counting`].

mod counting;
mod folding;
mod timeline;

use std::task::Context;

pub(super) use counting::distinct_count;
pub(super) use folding::{Fold, folding};
use swiftwater_engine::state::{KeyedState, Loaded, Slot, SlotVec, State, StateTable, Values, Visit};
use swiftwater_engine::time::NO_WATERMARK;
use swiftwater_engine::{Batch, Now, Operator, Output, Result, Standing, Timed};

use super::Aggregate;
use super::column::{Columns, Rows};
use crate::agenda::{Agenda, standing};
use crate::event_time::{times, without_late, without_timeless};
use crate::saved::Saved;

pub struct TrailingAggregator {
    plan: Aggregate,
    time: usize,
    state: KeyedState<Trails>,
    watermark: i64,
}

/// A key is saved as its expiry and then its columns.
struct Trails {
    columns: Columns,
    longest_range: i64,
    /// The watermark at which no row can reach back to any of the key's rows.
    expiries: SlotVec<i64>,
    agenda: Agenda,
}

impl TrailingAggregator {
    pub fn new(plan: Aggregate, time: usize) -> Self {
        let longest_range = plan.calls.iter().filter_map(|call| call.range()).max().unwrap_or(0);
        let columns = Columns::new(&plan.calls);
        let trails = Trails { columns, longest_range, expiries: SlotVec::default(), agenda: Agenda::default() };
        Self { plan, time, state: KeyedState::new(trails), watermark: NO_WATERMARK }
    }
}

impl Operator for TrailingAggregator {
    fn process(&mut self, batch: Batch, output: &mut Output) -> Result<()> {
        let batch = without_timeless(batch, self.time, &mut output.bad_rows)?;
        let batch = without_late(batch, self.time, self.watermark, output)?;
        if batch.is_empty() {
            return Ok(());
        }
        let (slots, trails) = self.state.update(&self.plan.keys(&batch)?)?;
        let times = times(&batch, self.time).values();
        for (&slot, time) in slots.iter().zip(times) {
            trails.keep_until(slot, time.saturating_add(trails.longest_range).saturating_add(1));
        }
        let rows = Rows { times, watermark: self.watermark, ..Rows::of(&slots) };
        self.plan.answer_each(&batch, rows, &mut trails.columns, output).map(drop)
    }

    fn state(&mut self) -> Option<&mut dyn State> {
        Some(&mut self.state)
    }

    /// Each key as of its latest row.
    fn tables(&mut self) -> Result<Vec<StateTable>> {
        let slots: Vec<_> = self.state.slots().collect();
        let Trails { columns, longest_range, expiries, .. } = self.state.values_mut();
        let latest: Vec<_> =
            slots.iter().map(|&slot| expiries[slot].saturating_sub(*longest_range).saturating_sub(1)).collect();
        let results = columns.results(Rows { times: &latest, ..Rows::of(&slots) })?;
        self.plan.show(StateTable::default().with_times("latest_time", latest), results, &self.state, &slots)
    }

    fn timed(&mut self) -> Option<&mut dyn Timed> {
        Some(self)
    }
}

impl Timed for TrailingAggregator {
    fn advance(&mut self, now: Now, _cx: &mut Context<'_>, _output: &mut Output) -> Result<Standing> {
        self.watermark = now.watermark;
        let Trails { agenda, expiries, .. } = self.state.values_mut();
        let (visits, expired) = agenda.take_expired(now.watermark, |slot| expiries[slot]);
        expired.into_iter().try_for_each(|slot| self.state.remove(slot))?;
        Ok(standing(visits, now.watermark))
    }
}

impl Trails {
    fn keep_until(&mut self, slot: Slot, expiry: i64) {
        self.expiries[slot] = self.expiries[slot].max(expiry);
        self.agenda.visit_by(slot, self.expiries[slot]);
    }
}

impl Values for Trails {
    fn push_empty(&mut self) -> Result<()> {
        self.expiries.push(NO_WATERMARK);
        self.columns.push_empty()
    }

    fn save(&mut self, slot: Slot, out: &mut Vec<u8>) -> Result<()> {
        out.extend(self.expiries[slot].to_le_bytes());
        self.columns.save(slot, out)
    }

    fn load(&mut self, slot: Slot, saved: &[u8]) -> Result<Loaded> {
        let mut saved = Saved::new(saved);
        self.keep_until(slot, saved.time()?);
        self.columns.load(slot, &mut saved)?;
        saved.finish().map(|()| Loaded::AsSaved)
    }

    fn bytes(&self) -> usize {
        self.columns.bytes() + self.expiries.bytes() + self.agenda.bytes()
    }

    fn clear(&mut self, slot: Slot) -> Result<()> {
        self.expiries[slot] = NO_WATERMARK;
        self.agenda.cancel(slot);
        self.columns.clear(slot)
    }

    fn next_visit(&self, slot: Slot) -> Visit {
        Visit::at_watermark(self.agenda.visit_of(slot))
    }
}
