use std::collections::BTreeMap;
use std::sync::Arc;
use std::task::Poll;

use arrow::array::{ArrayRef, Int64Array};
use futures::executor::block_on;
use futures::future::poll_fn;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::Load;
use crate::state::Visit;

#[derive(Default)]
struct Counts(SlotVec<u8>);

impl Values for Counts {
    fn push_empty(&mut self) -> Result<()> {
        self.0.push(0);
        Ok(())
    }

    fn save(&mut self, slot: Slot, out: &mut Vec<u8>) -> Result<()> {
        out.push(self.0[slot]);
        Ok(())
    }

    fn load(&mut self, slot: Slot, saved: &[u8]) -> Result<Loaded> {
        self.0[slot] = saved[0];
        Ok(Loaded::AsSaved)
    }

    fn bytes(&self) -> usize {
        self.0.bytes()
    }

    fn next_visit(&self, _: Slot) -> Visit {
        Visit::NEVER
    }

    fn clear(&mut self, slot: Slot) -> Result<()> {
        self.0[slot] = 0;
        Ok(())
    }
}

fn count(state: &mut KeyedState<Counts>, keys: std::ops::Range<i64>) -> Vec<Slot> {
    let column: ArrayRef = Arc::new(Int64Array::from_iter_values(keys));
    let (slots, counts) = state.update(&Keys::encode(std::slice::from_ref(&column), column.len()).unwrap()).unwrap();
    slots.iter().for_each(|&slot| counts.0[slot] += 1);
    slots
}

fn settle(state: &mut KeyedState<Counts>) {
    block_on(poll_fn(|cx| {
        loop {
            match state.tend(Now { clock: 0, watermark: 0 }, cx).unwrap().load {
                Load::Due => {}
                Load::Settled => return Poll::Ready(()),
                _ => return Poll::Pending,
            }
        }
    }));
}

/// The delta, as it comes back from its file.
fn saved(state: &mut KeyedState<Counts>) -> Delta {
    let (delta, mut file) =
        (std::iter::repeat_with(|| state.continue_snapshot().unwrap()).flatten().next(), Vec::new());
    delta.unwrap().write_file(&mut file).unwrap();
    Delta::from_file(&file).unwrap()
}

/// How many keys the delta holds at each count.
fn finish(state: &mut KeyedState<Counts>) -> BTreeMap<u8, usize> {
    let delta = Delta::merge(&[saved(state)], true);
    let mut tally = BTreeMap::new();
    let changes = (0..KEY_GROUPS).flat_map(|group| delta.changes(group));
    changes.for_each(|(_, value)| *tally.entry(value.unwrap()[0]).or_default() += 1);
    tally
}

#[test]
fn a_snapshot_holds_its_own_epoch_although_rows_keep_coming() {
    let mut state = KeyedState::new(Counts::default());
    count(&mut state, 0..5000);
    state.begin_snapshot();
    assert!(state.continue_snapshot().unwrap().is_none());
    count(&mut state, 2500..6000);
    assert_eq!(finish(&mut state), BTreeMap::from([(1, 5000)]));

    state.begin_snapshot();
    assert_eq!(finish(&mut state), BTreeMap::from([(1, 1000), (2, 2500)]));

    state.begin_snapshot();
    assert_eq!(finish(&mut state), BTreeMap::new());
}

#[test]
fn memory_stays_near_the_budget_and_no_key_is_lost() {
    const BUDGET: u64 = 1 << 20;
    let mut state = KeyedState::new(Counts::default());
    state.limit_memory(BUDGET);
    for round in 0..200 {
        count(&mut state, -100..0);
        count(&mut state, round * 500..(round + 1) * 500);
        settle(&mut state);
        assert!(state.size().bytes < 3 * BUDGET, "{:?}", state.size());
    }
    let size = state.size();
    assert!(size.keys == 100_100 && (80_000..90_000).contains(&size.keys_on_disk), "{size:?}");
    assert_eq!(state.slots().filter(|&slot| state.values().0[slot] == 200).count(), 100);

    count(&mut state, 0..1000);
    state.begin_snapshot();
    assert_eq!(finish(&mut state), BTreeMap::from([(1, 99_000), (2, 1000), (200, 100)]));
}

#[test]
fn tables_keep_no_room_for_the_keys_that_recovery_moved_to_disk() {
    const BUDGET: usize = 100_000;
    let mut state = KeyedState::new(Counts::default());
    state.limit_memory(BUDGET as u64);
    let mut keys = Vec::from_iter((0..60_000u32).map(u32::to_le_bytes));
    keys.sort_by_cached_key(|key| group_of(hash_key(key)));
    keys.iter().for_each(|key| state.restore(key, &[1]).unwrap());
    let room: usize = state.tables.iter().map(HashTable::allocation_size).sum();
    assert!(room < BUDGET, "{room}");
    assert_eq!(state.size().keys, 60_000);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    /// Each epoch's snapshot is finished only after the next epoch's changes.
    #[test]
    fn the_deltas_add_up_to_the_state_at_each_barrier(
        epochs in prop::collection::vec(prop::collection::vec((0..6i64, any::<bool>()), 0..12), 1..8),
        spills in prop::bool::weighted(0.1),
    ) {
        let mut state = KeyedState::new(Counts::default());
        state.limit_memory(if spills { 0 } else { u64::MAX });
        let (mut model, mut deltas) = (BTreeMap::<Vec<u8>, u8>::new(), Vec::new());
        for changes in epochs {
            state.begin_snapshot();
            let at_barrier = model.clone();
            for (key, remove) in changes {
                let slot = count(&mut state, key..key + 1)[0];
                *model.entry(state.key(slot).to_vec()).or_default() += 1;
                if remove {
                    model.remove(state.key(slot));
                    state.remove(slot).unwrap();
                }
                settle(&mut state);
            }
            deltas.push(saved(&mut state));
            let merged = Delta::merge(&deltas, false);
            let saved = (0..KEY_GROUPS).flat_map(|group| merged.changes(group));
            let saved: BTreeMap<_, _> = saved.map(|(key, value)| (key.to_vec(), value.unwrap()[0])).collect();
            prop_assert_eq!(saved, at_barrier);
            prop_assert_eq!(state.size().keys, model.len() as u64);
        }
    }
}
