//! A handler's state as rows: a table for each variable, and one of timers.

use std::sync::Arc;

use arrow::array::StringArray;
use arrow::datatypes::Fields;
use swiftwater_engine::Result;
use swiftwater_engine::state::{KeyedState, Slot, StateTable};

use super::store::Store;
use super::{Handler, Timer, Variables};

pub fn tables<H: Handler>(key: &Fields, state: &mut KeyedState<Store<H>>) -> Result<Vec<StateTable>> {
    let (slots, mut parts) = (Vec::from_iter(state.slots()), Vec::new());
    state.values_mut().variables.each(&mut |variable| parts.push(variable.table(&slots)));
    parts.push(Ok(timers(state.values(), &slots)));
    parts.into_iter().map(|part| part.and_then(|(owners, table)| table.keyed(key, state, &owners))).collect()
}

fn timers<H: Handler>(store: &Store<H>, slots: &[Slot]) -> (Vec<Slot>, StateTable) {
    let all = slots.iter().flat_map(|&slot| store.timers.of(slot).map(move |timer| (slot, timer)));
    let (owners, timers): (_, Vec<_>) = all.unzip();
    let kinds = timers.iter().map(|timer| match timer {
        Timer::ProcessingTime(_) => "processing time",
        Timer::EventTime(_) => "event time",
    });
    let table = StateTable::of_part("timers").with("kind", Arc::new(StringArray::from_iter_values(kinds)));
    (owners, table.with_times("due_at", timers.iter().map(|timer| timer.time().as_micros())))
}
