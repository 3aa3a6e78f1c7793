//! Calls a handler for rows and timers, and frees what has expired.

use std::sync::Arc;
use std::task;

use arrow::array::ArrayRef;
use arrow::datatypes::SchemaRef;
use serde::de::DeserializeOwned;
use swiftwater_engine::state::{KeyedState, Keys, Slot, State, StateTable};
use swiftwater_engine::time::NO_WATERMARK;
use swiftwater_engine::{BadRow, Batch, Error, Load, Now, Operator, Output, Result, Standing, Tag, Timed};

use super::store::Store;
use super::tables::tables;
use super::{Context, Handler, Timer};
use crate::event_time::{without_late, without_timeless};
use crate::typed::{Outcome, RowReader, RowWriter, Rows, Timestamp, explain};

/// Timers and sweeps in one step. With a quick handler they take a fraction of a millisecond.
const VISITS_PER_STEP: usize = 256;

/// What all of a handler's actors share.
pub struct Shared<H: Handler> {
    pub handler: Arc<H>,
    pub key_columns: Vec<usize>,
    pub key_schema: SchemaRef,
    pub keys: RowReader<H::Key>,
    pub inputs: RowReader<H::Input>,
    pub outputs: RowWriter<H::Output>,
    pub event_time_column: Option<usize>,
}

pub struct HandlerOperator<H: Handler> {
    state: KeyedState<Store<H>>,
    calls: Calls<H>,
}

/// Makes calls, and gathers what they leave behind.
struct Calls<H: Handler> {
    shared: Arc<Shared<H>>,
    now: Now,
    emitted: Vec<H::Output>,
    tags: Vec<Tag>,
    /// Slots that may hold nothing. They are not removed at once, since a later row of the batch may fill them.
    to_review: Vec<Slot>,
}

impl<H: Handler> Calls<H> {
    /// Keeps all that `work` does, or none of it. The reason for a failure is that of a bad row.
    #[inline]
    fn call(
        &mut self,
        store: &mut Store<H>,
        slot: Slot,
        key: &H::Key,
        tag: Tag,
        work: impl FnOnce(&H, &mut H::State, &mut Context<H>) -> Outcome,
    ) -> Result<(), String> {
        store.enter(slot, self.now.clock);
        let mut cx = Context { key, slot, now: self.now, timers: &mut store.timers, emitted: &mut self.emitted };
        let outcome = work(&self.shared.handler, &mut store.variables, &mut cx);
        store.leave(slot, outcome.is_ok());
        if outcome.is_ok() {
            self.tags.resize(self.emitted.len(), Tag { watermark: NO_WATERMARK, ..tag });
        } else {
            self.emitted.truncate(self.tags.len());
        }
        if !store.review(slot) {
            self.to_review.push(slot);
        }
        outcome.map_err(|error| explain(&*error))
    }
}

impl<H: Handler> HandlerOperator<H> {
    pub fn new(shared: Arc<Shared<H>>, clock: i64, state_memory: u64) -> Self {
        let mut state = KeyedState::new(Store::new(shared.handler.state()));
        state.limit_memory(state_memory);
        let now = Now { clock, watermark: NO_WATERMARK };
        Self { state, calls: Calls { shared, now, emitted: Vec::new(), tags: Vec::new(), to_review: Vec::new() } }
    }

    /// Calls `work` for each row, and `reject` with the number of each bad one.
    pub fn handle_rows<T: DeserializeOwned>(
        &mut self,
        key_columns: &[ArrayRef],
        rows: &Rows<T>,
        tags: &[Tag],
        work: impl Fn(&H, T, &mut H::State, &mut Context<H>) -> Outcome,
        mut reject: impl FnMut(usize, String),
    ) -> Result<()> {
        let shared = self.calls.shared.clone();
        let prepared = shared.keys.prepare(key_columns)?;
        let keys = shared.keys.rows(&prepared)?;
        let (slots, store) = self.state.update(&Keys::encode(key_columns, tags.len())?)?;
        for (row, (slot, tag)) in slots.into_iter().zip(tags).enumerate() {
            let outcome = keys.get(row).and_then(|key| {
                let input = rows.get(row)?;
                self.calls.call(store, slot, &key, *tag, |handler, state, cx| work(handler, input, state, cx))
            });
            if let Err(reason) = outcome {
                self.calls.to_review.push(slot);
                reject(row, reason);
            }
        }
        self.remove_empty_keys()
    }

    /// Blocks while keys move to disk.
    pub fn wait_for_room(&mut self) -> Result<()> {
        self.state.values_mut().measure();
        self.state.wait_for_room()
    }

    fn remove_empty_keys(&mut self) -> Result<()> {
        for slot in self.calls.to_review.drain(..) {
            if !self.state.values_mut().review(slot) {
                self.state.remove(slot)?;
            }
        }
        Ok(())
    }

    fn flush(&mut self, output: &mut Output) -> Result<()> {
        let Calls { shared, emitted, tags, .. } = &mut self.calls;
        if !emitted.is_empty() {
            output.emit(Batch { rows: shared.outputs.write(emitted)?, tags: std::mem::take(tags) });
            emitted.clear();
        }
        Ok(())
    }

    /// Fires the first timer of some of the keys that have one due by `now`.
    fn fire(&mut self, kind: fn(Timestamp) -> Timer, now: i64, output: &mut Output) -> Result<()> {
        let timer_at = |time| kind(Timestamp::from_micros(time));
        let due = self.state.values_mut().timers.table(timer_at(now)).find_due(now, VISITS_PER_STEP);
        if due.is_empty() {
            return Ok(());
        }
        let shared = self.calls.shared.clone();
        let types: Vec<_> = shared.key_schema.fields().iter().map(|field| field.data_type().clone()).collect();
        let columns = Keys::decode(&types, due.iter().map(|&(_, slot)| self.state.key(slot)))?;
        let tag_of = |&(time, _): &(i64, Slot)| match timer_at(time) {
            Timer::ProcessingTime(_) => Tag::of_timer(now.saturating_sub(time)),
            Timer::EventTime(_) => Tag::of_timer(0),
        };
        let batch = Batch::new(shared.key_schema.clone(), columns, due.iter().map(tag_of).collect())?;
        let prepared = shared.keys.prepare(batch.rows.columns())?;
        let keys = shared.keys.rows(&prepared)?;
        for (row, (time, slot)) in due.into_iter().enumerate() {
            let (timer, store) = (timer_at(time), self.state.change(slot)?);
            let key = keys.get(row).map_err(|reason| Error::checkpoint(reason).context("the saved key of a timer"))?;
            store.timers.table(timer).spend(slot, time);
            let outcome = self.calls.call(store, slot, &key, batch.tags[row], |handler, state, cx| {
                handler.on_timer(timer, state, cx)?;
                if cx.timers.table(timer).times(slot).next().is_some_and(|first| first <= time) {
                    return Err("`on_timer` set a timer no later than its own, which could fire for ever".into());
                }
                Ok(())
            });
            outcome.unwrap_or_else(|reason| output.reject(BadRow::in_batch(&batch, row, reason)));
        }
        Ok(())
    }

    /// Frees some of the state that has expired or been dropped.
    fn sweep(&mut self, now: i64) -> Result<()> {
        for _ in 0..VISITS_PER_STEP {
            let store = self.state.values_mut();
            let Some((_, slot)) = store.sweeps.take_due(now) else { break };
            if store.expiry(slot).is_some_and(|expiry| expiry <= now) {
                let store = self.state.change(slot)?;
                store.enter(slot, now);
                store.leave(slot, true);
            }
            self.calls.to_review.push(slot);
        }
        Ok(())
    }
}

impl<H: Handler> Operator for HandlerOperator<H> {
    fn process(&mut self, mut batch: Batch, output: &mut Output) -> Result<()> {
        let shared = self.calls.shared.clone();
        if let Some(column) = shared.event_time_column {
            batch = without_late(batch, column, self.calls.now.watermark, output)?;
            batch = without_timeless(batch, column, &mut output.bad_rows)?;
        }
        let keys: Vec<_> = shared.key_columns.iter().map(|&column| batch.rows.column(column).clone()).collect();
        let prepared = shared.inputs.prepare(batch.rows.columns())?;
        let reject = |row, reason| output.reject(BadRow::in_batch(&batch, row, reason));
        self.handle_rows(&keys, &shared.inputs.rows(&prepared)?, &batch.tags, H::on_row, reject)?;
        self.flush(output)
    }

    fn state(&mut self) -> Option<&mut dyn State> {
        self.state.values_mut().measure();
        Some(&mut self.state)
    }

    fn tables(&mut self) -> Result<Vec<StateTable>> {
        tables(self.calls.shared.key_schema.fields(), &mut self.state)
    }

    fn timed(&mut self) -> Option<&mut dyn Timed> {
        Some(self)
    }
}

impl<H: Handler> Timed for HandlerOperator<H> {
    fn advance(&mut self, now: Now, _: &mut task::Context<'_>, output: &mut Output) -> Result<Standing> {
        self.calls.now = now;
        if now.watermark != NO_WATERMARK {
            self.fire(Timer::EventTime, now.watermark, output)?;
        }
        self.fire(Timer::ProcessingTime, now.clock, output)?;
        self.sweep(now.clock)?;
        self.remove_empty_keys()?;
        self.flush(output)?;

        let Store { timers, sweeps, .. } = self.state.values();
        let wake_at = timers.processing.next().into_iter().chain(sweeps.next()).min();
        let is_due = wake_at.is_some_and(|time| time <= now.clock)
            || timers.event.next().is_some_and(|time| time <= now.watermark && now.watermark != NO_WATERMARK);
        Ok(Standing { load: if is_due { Load::Due } else { Load::Settled }, watermark: now.watermark, wake_at })
    }
}
