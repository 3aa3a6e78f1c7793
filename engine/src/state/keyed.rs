//! The map from keys to slots, which also tracks what each checkpoint still needs.
//!
//! A barrier copies nothing. It only notes that the slots changed in its epoch are owed. They are then saved a few
//! at a time between batches, and one that a row is about to change is saved first.

mod spilling;

use std::task::Context;

use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use smallvec::SmallVec;

use super::cold::Cold;
use super::{Delta, KEY_GROUPS, Keys, Loaded, Slot, SlotVec, State, StateSize, Values, group_of, hash_key};
use crate::{Now, Result, Standing};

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
    /// The keys that have left memory in this epoch, for good or for the disk.
    next_delta: Delta,
    updates: u64,
    removals: u64,
    long_key_bytes: usize,
    budget: usize,
    /// Present once the budget has been passed.
    cold: Option<Box<Cold>>,
    /// The slot that was last considered for the disk.
    hand: Slot,
}

#[derive(Default)]
struct KeyEntry {
    key: SmallVec<[u8; 22]>,
    /// The epoch of the change that has yet to be saved, or `SAVED`.
    unsaved_in: u32,
    is_taken: bool,
    /// A key that comes and goes within an epoch costs the checkpoint nothing.
    was_ever_saved: bool,
    has_copy_on_disk: bool,
    /// Its recent rows. Counted only once the budget has been passed.
    uses: u8,
}

impl KeyEntry {
    fn long_key_bytes(&self) -> usize {
        if self.key.spilled() { self.key.len() } else { 0 }
    }
}

const SAVED: u32 = 0;
const SLOTS_PER_STEP: usize = 1024;
/// A slot's share of the tables and of the lists of slots.
const SLOT_OVERHEAD: usize = 32;
const RESTORED_BETWEEN_LOOKS: usize = 64;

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
            next_delta: Delta::default(),
            updates: 0,
            removals: 0,
            long_key_bytes: 0,
            budget: usize::MAX,
            cold: None,
            hand: 0,
        }
    }

    /// Finds or makes the slot of each key. The caller may change the values in those slots and no others.
    pub fn update(&mut self, keys: &Keys) -> Result<(Vec<Slot>, &mut V)> {
        // Each pass is a short loop, so that the cache misses of neighbouring rows overlap.
        let hashes: Vec<_> = keys.iter().map(|(_, hash)| hash).collect();
        self.recall_batch(keys, &hashes)?;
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
        if self.cold.is_some() {
            slots.iter().for_each(|&slot| self.entries[slot].uses = self.entries[slot].uses.saturating_add(1));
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

    /// The slot of every key in memory, in no order.
    pub fn slots(&self) -> impl Iterator<Item = Slot> {
        self.tables.iter().flatten().copied()
    }

    /// Forgets the key in the slot, which another key may then get.
    pub fn remove(&mut self, slot: Slot) -> Result<()> {
        if !self.entries[slot].is_taken {
            return Ok(());
        }
        self.save_if_owed(slot)?;
        let entry = &self.entries[slot];
        if entry.was_ever_saved {
            self.next_delta.set(&entry.key, None);
        }
        if let Some(cold) = self.cold.as_mut().filter(|_| entry.has_copy_on_disk) {
            cold.forget(&entry.key);
        }
        self.removals += 1;
        self.vacate(slot, hash_key(&entry.key))
    }

    fn is_in_memory(&self, key: &[u8], hash: u64) -> bool {
        self.tables[group_of(hash)].find(hash, |&slot| self.key(slot) == key).is_some()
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
                    self.entries.push(KeyEntry::default());
                }
                vacant.insert(slot);
                self.entries[slot] = KeyEntry { key: SmallVec::from_slice(key), is_taken: true, ..KeyEntry::default() };
                self.long_key_bytes += self.entries[slot].long_key_bytes();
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

    /// Adds a key that a checkpoint has, or is about to get.
    fn load(&mut self, key: &[u8], hash: u64, value: &[u8]) -> Result<Slot> {
        let slot = self.slot_of(key, hash)?;
        self.entries[slot].was_ever_saved = true;
        if self.values.load(slot, value)? == Loaded::Outdated {
            self.change(slot)?;
        }
        Ok(slot)
    }

    fn vacate(&mut self, slot: Slot, hash: u64) -> Result<()> {
        if let Ok(found) = self.tables[group_of(hash)].find_entry(hash, |&other| other == slot) {
            found.remove();
        }
        self.long_key_bytes -= std::mem::take(&mut self.entries[slot]).long_key_bytes();
        self.free.push(slot);
        self.values.clear(slot)
    }

    fn keys_in_memory(&self) -> usize {
        self.entries.len() - self.free.len()
    }

    fn bytes_in_memory(&self) -> usize {
        self.entries.bytes() + self.entries.len() * SLOT_OVERHEAD + self.long_key_bytes + self.values.bytes()
    }
}

impl<V: Values> State for KeyedState<V> {
    fn begin_snapshot(&mut self) {
        debug_assert!(self.owed.is_empty(), "one checkpoint runs at a time");
        std::mem::swap(&mut self.owed, &mut self.changed);
        std::mem::swap(&mut self.delta, &mut self.next_delta);
        self.epoch = self.epoch.checked_add(1).unwrap_or(1);
    }

    fn continue_snapshot(&mut self) -> Result<Option<Delta>> {
        if self.cold.is_some() {
            self.delta.overflow_beyond(self.delta_budget())?;
        }
        for _ in 0..SLOTS_PER_STEP {
            let Some(slot) = self.owed.pop() else { return Ok(Some(std::mem::take(&mut self.delta))) };
            self.save_if_owed(slot)?;
        }
        Ok(None)
    }

    fn restore(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        self.load(key, hash_key(key), value)?;
        if self.keys_in_memory().is_multiple_of(RESTORED_BETWEEN_LOOKS) {
            self.wait_for_room()?;
        }
        Ok(())
    }

    fn limit_memory(&mut self, bytes: u64) {
        self.budget = bytes.try_into().unwrap_or(usize::MAX);
    }

    fn tend(&mut self, now: Now, cx: &mut Context<'_>) -> Result<Standing> {
        self.move_keys(now, cx)
    }

    fn uses_disk(&self) -> bool {
        self.cold.is_some()
    }

    fn size(&self) -> StateSize {
        let (keys_on_disk, buffers, disk_bytes) =
            self.cold.as_ref().map_or((0, 0, 0), |cold| (cold.keys(), cold.bytes(), cold.disk_bytes()));
        let (keys, bytes) = (self.keys_in_memory() as u64 + keys_on_disk, (self.bytes_in_memory() + buffers) as u64);
        StateSize { keys, bytes, keys_on_disk, disk_bytes, updates: self.updates, removals: self.removals }
    }
}

#[cfg(test)]
mod tests;
