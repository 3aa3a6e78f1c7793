//! The map from keys to slots, which also tracks what each checkpoint still needs.
//!
//! A barrier copies nothing. It only notes that the slots changed in its epoch are owed. They are then saved a few
//! at a time between batches, and one that a row is about to change is saved first.

use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use smallvec::SmallVec;

use super::{Delta, KEY_GROUPS, Keys, Slot, SlotVec, State, StateSize, group_of, hash_key};
use crate::Result;

/// The values of a [`KeyedState`], in whatever layout suits the operator.
pub trait Values {
    /// Adds the next slot, with the value of a key that has had no rows.
    fn push_empty(&mut self) -> Result<()>;

    /// Appends the slot's value to `out` and leaves it usable. Later releases must be able to load these bytes.
    fn save(&mut self, slot: Slot, out: &mut Vec<u8>) -> Result<()>;

    /// Gives an empty slot a saved value.
    fn load(&mut self, slot: Slot, saved: &[u8]) -> Result<()>;

    /// Memory in use. Called for every progress report, so it should not visit every slot.
    fn bytes(&self) -> usize;
}

pub struct KeyedState<V> {
    values: V,
    /// One table for each key group, so that growing rehashes only a small share of the keys at a time.
    tables: Vec<HashTable<Slot>>,
    entries: SlotVec<KeyEntry>,
    /// Counts barriers, from 1.
    epoch: u64,
    changed: Vec<Slot>,
    owed: Vec<Slot>,
    delta: Delta,
    updates: u64,
    spilled_key_bytes: usize,
}

struct KeyEntry {
    key: SmallVec<[u8; 22]>,
    /// The epoch of the change that has yet to be saved, or `SAVED`.
    unsaved_in: u64,
}

const SAVED: u64 = 0;
const SLOTS_PER_STEP: usize = 1024;

impl<V: Values> KeyedState<V> {
    pub fn new(values: V) -> Self {
        Self {
            values,
            tables: vec![HashTable::new(); KEY_GROUPS],
            entries: SlotVec::default(),
            epoch: 1,
            changed: Vec::new(),
            owed: Vec::new(),
            delta: Delta::default(),
            updates: 0,
            spilled_key_bytes: 0,
        }
    }

    /// Finds or makes the slot of each key. The caller may change the values in those slots and no others.
    pub fn update(&mut self, keys: &Keys) -> Result<(Vec<Slot>, &mut V)> {
        let mut slots = Vec::with_capacity(keys.len());
        for (key, hash) in keys.iter() {
            let slot = self.slot_of(key, hash)?;
            if self.entries[slot].unsaved_in != self.epoch {
                self.save_if_owed(slot)?;
                self.entries[slot].unsaved_in = self.epoch;
                self.changed.push(slot);
            }
            slots.push(slot);
        }
        self.updates += slots.len() as u64;
        Ok((slots, &mut self.values))
    }

    #[inline]
    fn slot_of(&mut self, key: &[u8], hash: u64) -> Result<Slot> {
        let entries = &self.entries;
        let table = &mut self.tables[group_of(hash)];
        match table.entry(hash, |&slot| *entries[slot].key == *key, |&slot| hash_key(&entries[slot].key)) {
            Entry::Occupied(found) => Ok(*found.get()),
            Entry::Vacant(vacant) => {
                let slot = entries.len() as Slot;
                self.values.push_empty()?;
                vacant.insert(slot);
                let key = SmallVec::from_slice(key);
                self.spilled_key_bytes += if key.spilled() { key.len() } else { 0 };
                self.entries.push(KeyEntry { key, unsaved_in: SAVED });
                Ok(slot)
            }
        }
    }

    fn save_if_owed(&mut self, slot: Slot) -> Result<()> {
        let entry = &mut self.entries[slot];
        if entry.unsaved_in == SAVED || entry.unsaved_in == self.epoch {
            return Ok(());
        }
        entry.unsaved_in = SAVED;
        self.delta.put(&entry.key, |out| self.values.save(slot, out))
    }
}

impl<V: Values> State for KeyedState<V> {
    fn begin_snapshot(&mut self) {
        debug_assert!(self.owed.is_empty(), "one checkpoint runs at a time");
        std::mem::swap(&mut self.owed, &mut self.changed);
        self.epoch += 1;
    }

    fn continue_snapshot(&mut self) -> Result<Option<Delta>> {
        for _ in 0..SLOTS_PER_STEP {
            let Some(slot) = self.owed.pop() else { return Ok(Some(std::mem::take(&mut self.delta))) };
            self.save_if_owed(slot)?;
        }
        Ok(None)
    }

    fn restore(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        let slot = self.slot_of(key, hash_key(key))?;
        self.values.load(slot, value)
    }

    fn size(&self) -> StateSize {
        let tables: usize = self.tables.iter().map(HashTable::allocation_size).sum();
        let bytes = tables + self.entries.bytes() + self.spilled_key_bytes + self.values.bytes();
        StateSize { keys: self.entries.len() as u64, bytes: bytes as u64, updates: self.updates }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;
    use std::sync::Arc;

    use arrow::array::{ArrayRef, Int64Array};

    use super::*;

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

        fn load(&mut self, slot: Slot, saved: &[u8]) -> Result<()> {
            self.0[slot] = saved[0];
            Ok(())
        }

        fn bytes(&self) -> usize {
            self.0.bytes()
        }
    }

    fn count(state: &mut KeyedState<Counts>, keys: std::ops::Range<i64>) {
        let column: ArrayRef = Arc::new(Int64Array::from_iter_values(keys));
        let (slots, counts) =
            state.update(&Keys::encode(std::slice::from_ref(&column), column.len()).unwrap()).unwrap();
        slots.into_iter().for_each(|slot| counts.0[slot] += 1);
    }

    /// How many keys the delta holds at each count.
    fn finish(state: &mut KeyedState<Counts>) -> BTreeMap<u8, usize> {
        let delta = std::iter::repeat_with(|| state.continue_snapshot().unwrap()).flatten().next().unwrap();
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
}
