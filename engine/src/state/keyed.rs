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

/// Values whose keys can leave.
pub trait Removable: Values {
    /// Makes the slot as `push_empty` left it, ready for another key.
    fn clear(&mut self, slot: Slot) -> Result<()>;
}

pub struct KeyedState<V> {
    values: V,
    /// One table for each key group, so that growing rehashes only a small share of the keys at a time.
    tables: Vec<HashTable<Slot>>,
    entries: SlotVec<KeyEntry>,
    free: Vec<Slot>,
    /// Counts barriers, from 1.
    epoch: u32,
    changed: Vec<Slot>,
    owed: Vec<Slot>,
    /// What is owed and already saved.
    delta: Delta,
    /// The keys that were removed in this epoch.
    removed: Delta,
    updates: u64,
    removals: u64,
    spilled_key_bytes: usize,
}

struct KeyEntry {
    key: SmallVec<[u8; 22]>,
    /// The epoch of the change that has yet to be saved, or `SAVED`.
    unsaved_in: u32,
    /// A key that comes and goes within an epoch costs the checkpoint nothing.
    was_ever_saved: bool,
}

impl KeyEntry {
    fn new(key: &[u8]) -> Self {
        Self { key: SmallVec::from_slice(key), unsaved_in: SAVED, was_ever_saved: false }
    }

    fn spilled_bytes(&self) -> usize {
        if self.key.spilled() { self.key.len() } else { 0 }
    }
}

const SAVED: u32 = 0;
const SLOTS_PER_STEP: usize = 1024;

impl<V: Values> KeyedState<V> {
    pub fn new(values: V) -> Self {
        Self {
            values,
            tables: vec![HashTable::new(); KEY_GROUPS],
            entries: SlotVec::default(),
            free: Vec::new(),
            epoch: 1,
            changed: Vec::new(),
            owed: Vec::new(),
            delta: Delta::default(),
            removed: Delta::default(),
            updates: 0,
            removals: 0,
            spilled_key_bytes: 0,
        }
    }

    /// Finds or makes the slot of each key. The caller may change the values in those slots and no others.
    pub fn update(&mut self, keys: &Keys) -> Result<(Vec<Slot>, &mut V)> {
        // Each pass is a short loop, so that the cache misses of neighbouring rows overlap.
        let hashes: Vec<_> = keys.iter().map(|(_, hash)| hash).collect();
        let guess = |&hash: &u64| self.tables[group_of(hash)].find(hash, |_| true).copied();
        let mut guesses: Vec<_> = hashes.iter().map(guess).collect();
        for (row, guess) in guesses.iter_mut().enumerate() {
            *guess = guess.filter(|&slot| self.entries[slot].key.len() == keys.get(row).len());
        }
        let mut slots = Vec::with_capacity(keys.len());
        for (row, guess) in guesses.into_iter().enumerate() {
            let key = keys.get(row);
            let slot = match guess {
                Some(slot) if self.key(slot) == key => slot,
                _ => self.slot_of(key, hashes[row])?,
            };
            self.change(slot)?;
            slots.push(slot);
        }
        self.updates += slots.len() as u64;
        Ok((slots, &mut self.values))
    }

    /// Lets the caller change the value of one key that is there, as a timer does.
    #[inline]
    pub fn change(&mut self, slot: Slot) -> Result<&mut V> {
        if self.entries[slot].unsaved_in != self.epoch {
            self.save_if_owed(slot)?;
            self.entries[slot].unsaved_in = self.epoch;
            self.changed.push(slot);
        }
        Ok(&mut self.values)
    }

    pub fn values(&self) -> &V {
        &self.values
    }

    /// For what no checkpoint holds, such as an index. It must not change what any slot would save.
    pub fn values_mut(&mut self) -> &mut V {
        &mut self.values
    }

    /// [`Keys::decode`] turns these back into columns.
    pub fn key(&self, slot: Slot) -> &[u8] {
        &self.entries[slot].key
    }

    /// The slot of every key, in no order.
    pub fn slots(&self) -> impl Iterator<Item = Slot> {
        self.tables.iter().flatten().copied()
    }

    #[inline]
    fn slot_of(&mut self, key: &[u8], hash: u64) -> Result<Slot> {
        let entries = &self.entries;
        let table = &mut self.tables[group_of(hash)];
        match table.entry(hash, |&slot| *entries[slot].key == *key, |&slot| hash_key(&entries[slot].key)) {
            Entry::Occupied(found) => Ok(*found.get()),
            Entry::Vacant(vacant) => {
                let slot = self.free.pop().unwrap_or(entries.len() as Slot);
                if slot as usize == entries.len() {
                    self.values.push_empty()?;
                    self.entries.push(KeyEntry::new(&[]));
                }
                vacant.insert(slot);
                self.entries[slot] = KeyEntry::new(key);
                self.spilled_key_bytes += self.entries[slot].spilled_bytes();
                Ok(slot)
            }
        }
    }

    fn save_if_owed(&mut self, slot: Slot) -> Result<()> {
        let entry = &mut self.entries[slot];
        if entry.unsaved_in == SAVED || entry.unsaved_in == self.epoch {
            return Ok(());
        }
        (entry.unsaved_in, entry.was_ever_saved) = (SAVED, true);
        self.delta.put(&entry.key, |out| self.values.save(slot, out))
    }
}

impl<V: Removable> KeyedState<V> {
    /// Forgets the key in the slot, which another key may then get.
    pub fn remove(&mut self, slot: Slot) -> Result<()> {
        let hash = hash_key(self.key(slot));
        let Ok(found) = self.tables[group_of(hash)].find_entry(hash, |&other| other == slot) else { return Ok(()) };
        found.remove();
        self.save_if_owed(slot)?;
        let entry = std::mem::replace(&mut self.entries[slot], KeyEntry::new(&[]));
        if entry.was_ever_saved {
            self.removed.remove(&entry.key);
        }
        self.spilled_key_bytes -= entry.spilled_bytes();
        self.removals += 1;
        self.free.push(slot);
        self.values.clear(slot)
    }
}

impl<V: Values> State for KeyedState<V> {
    fn begin_snapshot(&mut self) {
        debug_assert!(self.owed.is_empty(), "one checkpoint runs at a time");
        std::mem::swap(&mut self.owed, &mut self.changed);
        std::mem::swap(&mut self.delta, &mut self.removed);
        self.epoch = self.epoch.checked_add(1).unwrap_or(1);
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
        self.entries[slot].was_ever_saved = true;
        self.values.load(slot, value)
    }

    fn size(&self) -> StateSize {
        let tables: usize = self.tables.iter().map(HashTable::allocation_size).sum();
        let bytes = tables + self.entries.bytes() + self.spilled_key_bytes + self.values.bytes();
        let keys = (self.entries.len() - self.free.len()) as u64;
        StateSize { keys, bytes: bytes as u64, updates: self.updates, removals: self.removals }
    }
}

#[cfg(test)]
mod tests;
