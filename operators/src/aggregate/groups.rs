//! An aggregate of all the rows of each key, which may be forgotten when it has had none for a while.

use std::task::Context;

use swiftwater_engine::state::{KeyedState, Loaded, Slot, SlotVec, State, StateTable, Values, Visit};
use swiftwater_engine::{Batch, Now, Operator, Output, Result, Standing, Timed};

use super::Aggregate;
use super::column::{Columns, Rows};
use crate::agenda::{Agenda, NEVER, standing};
use crate::saved::Saved;

pub struct Aggregator {
    plan: Aggregate,
    state: KeyedState<Groups>,
}

/// A key is saved as its columns and then, only under a TTL, the time of its last row. So a TTL can come and go.
struct Groups {
    columns: Columns,
    expiry: Option<Expiry>,
}

struct Expiry {
    ttl: i64,
    now: i64,
    last_rows: SlotVec<i64>,
    agenda: Agenda,
}

impl Aggregator {
    pub fn new(plan: Aggregate, ttl: Option<i64>, now: i64) -> Self {
        let expiry = ttl.map(|ttl| Expiry { ttl, now, last_rows: SlotVec::default(), agenda: Agenda::default() });
        Self { state: KeyedState::new(Groups { columns: Columns::new(&plan.calls), expiry }), plan }
    }
}

impl Operator for Aggregator {
    fn process(&mut self, batch: Batch, output: &mut Output) -> Result<()> {
        let (slots, Groups { columns, expiry }) = self.state.update(&self.plan.keys(&batch)?)?;
        let rejected = self.plan.answer_each(&batch, Rows::of(&slots), columns, output)?;
        let Some(expiry) = expiry else { return Ok(()) };
        for (row, &slot) in slots.iter().enumerate() {
            // A rejected row renews no key, but one that it brought into being must still be forgotten.
            if rejected.binary_search(&row).is_err() || expiry.agenda.visit_of(slot) == NEVER {
                expiry.note_row(slot, expiry.now);
            }
        }
        Ok(())
    }

    fn state(&mut self) -> Option<&mut dyn State> {
        Some(&mut self.state)
    }

    fn tables(&mut self) -> Result<Vec<StateTable>> {
        let slots: Vec<_> = self.state.slots().collect();
        let (Groups { columns, expiry }, mut table) = (self.state.values_mut(), StateTable::default());
        if let Some(Expiry { ttl, last_rows, .. }) = expiry {
            table = table.with_times("expires_at", slots.iter().map(|&slot| last_rows[slot].saturating_add(*ttl)));
        }
        let results = columns.results(Rows::of(&slots))?;
        self.plan.show(table, results, &self.state, &slots)
    }

    fn timed(&mut self) -> Option<&mut dyn Timed> {
        self.state.values().expiry.is_some().then_some(self as _)
    }
}

impl Timed for Aggregator {
    fn advance(&mut self, now: Now, _cx: &mut Context<'_>, _output: &mut Output) -> Result<Standing> {
        let Some(expiry) = &mut self.state.values_mut().expiry else { return Ok(standing(0, now.watermark)) };
        expiry.now = now.clock;
        let Expiry { ttl, last_rows, agenda, .. } = expiry;
        let (visits, expired) = agenda.take_expired(now.clock, |slot| last_rows[slot].saturating_add(*ttl));
        let wake_at = agenda.next();
        expired.into_iter().try_for_each(|slot| self.state.remove(slot))?;
        Ok(Standing { wake_at, ..standing(visits, now.watermark) })
    }
}

impl Expiry {
    fn note_row(&mut self, slot: Slot, time: i64) {
        self.last_rows[slot] = time;
        self.agenda.visit_by(slot, time.saturating_add(self.ttl));
    }
}

impl Values for Groups {
    fn push_empty(&mut self) -> Result<()> {
        self.expiry.iter_mut().for_each(|expiry| expiry.last_rows.push(0));
        self.columns.push_empty()
    }

    fn save(&mut self, slot: Slot, out: &mut Vec<u8>) -> Result<()> {
        self.columns.save(slot, out)?;
        out.extend(self.expiry.iter().flat_map(|expiry| expiry.last_rows[slot].to_le_bytes()));
        Ok(())
    }

    fn load(&mut self, slot: Slot, saved: &[u8]) -> Result<Loaded> {
        let mut saved = Saved::new(saved);
        self.columns.load(slot, &mut saved)?;
        let last_row = saved.last_time()?;
        let Some(expiry) = &mut self.expiry else { return Ok(Loaded::AsSaved) };
        expiry.note_row(slot, last_row.unwrap_or(expiry.now));
        // A key with no time is saved again with one, or every restart would start its TTL afresh.
        Ok(if last_row.is_some() { Loaded::AsSaved } else { Loaded::Outdated })
    }

    fn bytes(&self) -> usize {
        self.columns.bytes() + self.expiry.as_ref().map_or(0, |expiry| expiry.last_rows.bytes() + expiry.agenda.bytes())
    }

    fn clear(&mut self, slot: Slot) -> Result<()> {
        self.expiry.iter_mut().for_each(|expiry| expiry.agenda.cancel(slot));
        self.columns.clear(slot)
    }

    fn next_visit(&self, slot: Slot) -> Visit {
        self.expiry.as_ref().map_or(Visit::NEVER, |expiry| Visit::at_clock(expiry.agenda.visit_of(slot)))
    }
}
