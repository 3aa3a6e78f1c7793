//! `SELECT DISTINCT` and `drop_duplicates`: passes the first row of each key and drops the rest.

use std::task::Context;

use arrow::array::Array;
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use swiftwater_engine::state::{KeyedState, Keys, Loaded, Slot, SlotVec, State, StateTable, Values, Visit};
use swiftwater_engine::time::NO_WATERMARK;
use swiftwater_engine::{
    Batch, FlowContext, Now, Operator, OperatorPlan, Output, Result, Standing, StateIdentity, Timed,
};

use crate::Unwanted;
use crate::agenda::{Agenda, NEVER, standing};
use crate::event_time::{times, without_late};
use crate::saved::Saved;

#[derive(Clone)]
pub struct Distinct {
    pub description: String,
    pub identity: StateIdentity,
    pub input: SchemaRef,
    /// The columns by which rows were routed here.
    pub key: Vec<usize>,
    /// The event-time column, by which rows can be late.
    pub time: Option<usize>,
    /// A key is forgotten once the watermark is more than this many microseconds past its first row's time.
    pub lifetime: Option<i64>,
}

#[async_trait]
impl OperatorPlan for Distinct {
    fn describe(&self) -> String {
        self.description.clone()
    }

    fn state_identity(&self) -> Option<StateIdentity> {
        Some(self.identity.clone())
    }

    async fn open(&self, _flow: &FlowContext, count: usize) -> Result<Vec<Box<dyn Operator>>> {
        let operator =
            || FirstOfEach { plan: self.clone(), state: KeyedState::new(Seen::default()), watermark: NO_WATERMARK };
        Ok((0..count).map(|_| Box::new(operator()) as _).collect())
    }
}

struct FirstOfEach {
    plan: Distinct,
    state: KeyedState<Seen>,
    watermark: i64,
}

impl Operator for FirstOfEach {
    fn process(&mut self, mut batch: Batch, output: &mut Output) -> Result<()> {
        let Distinct { ref key, time, lifetime, .. } = self.plan;
        if let Some(time) = time {
            batch = without_late(batch, time, self.watermark, output)?;
        }
        let (slots, seen) = self.state.update(&Keys::of(&batch, key)?)?;
        let expiring = time.map(|time| times(&batch, time)).zip(lifetime);
        let first = BooleanBuffer::collect_bool(slots.len(), |row| {
            // The row's own watermark may have passed a key that the operator's has yet to.
            let is_first = seen.expiries[slots[row]] <= batch.tags[row].watermark;
            if is_first {
                let expiring = expiring.filter(|(times, _)| times.is_valid(row));
                let last = expiring.map_or(NEVER, |(times, lifetime)| times.value(row).saturating_add(lifetime));
                seen.remember(slots[row], last.saturating_add(1));
            }
            is_first
        });
        output.emit(Unwanted::Drop.remove(&batch, first)?);
        Ok(())
    }

    fn state(&mut self) -> Option<&mut dyn State> {
        Some(&mut self.state)
    }

    fn tables(&mut self) -> Result<Vec<StateTable>> {
        let (slots, mut table) = (Vec::from_iter(self.state.slots()), StateTable::default());
        if self.plan.lifetime.is_some() {
            table = table.with_times("expires_at", slots.iter().map(|&slot| self.state.values().expiries[slot]));
        }
        Ok(vec![table.keyed(self.plan.input.project(&self.plan.key)?.fields(), &self.state, &slots)?])
    }

    fn timed(&mut self) -> Option<&mut dyn Timed> {
        self.plan.time.map(|_| self as _)
    }
}

impl Timed for FirstOfEach {
    fn advance(&mut self, now: Now, _cx: &mut Context<'_>, _output: &mut Output) -> Result<Standing> {
        self.watermark = now.watermark;
        let Seen { expiries, agenda } = self.state.values_mut();
        let (visits, expired) = agenda.take_expired(now.watermark, |slot| expiries[slot]);
        expired.into_iter().try_for_each(|slot| self.state.remove(slot))?;
        Ok(standing(visits, now.watermark))
    }
}

/// A key is saved with its expiry, or with nothing if it has none.
#[derive(Default)]
struct Seen {
    /// The watermark at which each key is forgotten. Every watermark has reached that of a new key.
    expiries: SlotVec<i64>,
    agenda: Agenda,
}

impl Seen {
    fn remember(&mut self, slot: Slot, expiry: i64) {
        self.expiries[slot] = expiry;
        self.agenda.visit_by(slot, expiry);
    }
}

impl Values for Seen {
    fn push_empty(&mut self) -> Result<()> {
        self.expiries.push(NO_WATERMARK);
        Ok(())
    }

    fn save(&mut self, slot: Slot, out: &mut Vec<u8>) -> Result<()> {
        if self.expiries[slot] != NEVER {
            out.extend(self.expiries[slot].to_le_bytes());
        }
        Ok(())
    }

    fn load(&mut self, slot: Slot, saved: &[u8]) -> Result<Loaded> {
        self.remember(slot, Saved::new(saved).last_time()?.unwrap_or(NEVER));
        Ok(Loaded::AsSaved)
    }

    fn bytes(&self) -> usize {
        self.expiries.bytes() + self.agenda.bytes()
    }

    fn clear(&mut self, slot: Slot) -> Result<()> {
        self.expiries[slot] = NO_WATERMARK;
        self.agenda.cancel(slot);
        Ok(())
    }

    fn next_visit(&self, slot: Slot) -> Visit {
        Visit::at_watermark(self.agenda.visit_of(slot))
    }
}
