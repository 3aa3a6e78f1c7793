//! Moves keys to disk when memory is short, and brings them back for a row or a visit.
//!
//! A key that leaves with an unsaved change puts it in its epoch's delta on the way, so no checkpoint reads the disk.

use std::hint::black_box;
use std::task::{Context, Poll, ready};

use futures::executor::block_on;
use futures::future::poll_fn;

use super::{KeyedState, SLOT_OVERHEAD};
use crate::state::cold::Cold;
use crate::state::{Keys, Slot, Values, group_of, hash_key};
use crate::{Load, Now, Result, Standing};

/// A step ends at the first of these.
const KEYS_PER_STEP: usize = 512;
const BYTES_PER_STEP: usize = 256 << 10;
const LOOKS_PER_STEP: usize = 16 << 10;

/// A slot's own memory is never given back. So once the budget is passed, a batch's worth are kept free for new keys.
const FREE_SLOTS: usize = 2048;
/// In keys. It keeps a small table from shrinking and growing by turns.
const SPARE_TABLE_ROOM: usize = 16;

impl<V: Values> KeyedState<V> {
    /// Blocks until the keys in memory are within the budget. For filling the state before its actor starts.
    pub fn wait_for_room(&mut self) -> Result<()> {
        while block_on(poll_fn(|cx| self.poll_make_room(cx)))? {}
        Ok(())
    }

    /// Makes room first. Only then are due keys loaded, so that the operator sees them before they can leave again.
    pub(super) fn move_keys(&mut self, now: Now, cx: &mut Context<'_>) -> Result<Standing> {
        let load = match self.poll_make_room(cx)? {
            Poll::Pending => Load::Full,
            Poll::Ready(has_worked) if has_worked || self.recall_due(now)? => Load::Due,
            Poll::Ready(_) => Load::Settled,
        };
        Ok(Standing { load, watermark: now.watermark, wake_at: self.cold.as_ref().and_then(|cold| cold.wake_at()) })
    }

    /// Does a step of the work, and says whether there was any. The first touches no disk, so the actor can move.
    fn poll_make_room(&mut self, cx: &mut Context<'_>) -> Poll<Result<bool>> {
        let is_crowded = self.is_crowded();
        let Some(cold) = &mut self.cold else {
            self.cold = is_crowded.then(|| Box::new(Cold::new(self.budget)));
            return Poll::Ready(Ok(is_crowded));
        };
        ready!(cold.poll_room(cx))?;
        self.next_delta.overflow_beyond(self.delta_budget())?;
        if is_crowded {
            self.evict_some()?;
        }
        Poll::Ready(Ok(is_crowded))
    }

    pub(super) fn delta_budget(&self) -> usize {
        (self.budget / 32).min(16 << 20)
    }

    /// Values can grow while slots are free, and may then take a quarter more. A lone key has to be in memory anyway.
    fn is_crowded(&self) -> bool {
        let slack = if self.free.len() < FREE_SLOTS { 0 } else { self.budget / 4 };
        self.keys_in_memory() > 1 && self.bytes_in_memory() > self.budget.saturating_add(slack)
    }

    fn evict_some(&mut self) -> Result<()> {
        let leaving = self.choose_leaving();
        let hashes: Vec<_> = leaving.iter().map(|&slot| hash_key(self.key(slot))).collect();
        // Short loops first, in which the cache misses of neighbouring keys overlap.
        hashes.iter().for_each(|&hash| _ = black_box(self.tables[group_of(hash)].find(hash, |_| true).copied()));
        self.cold.iter().for_each(|cold| cold.warm(&hashes));
        let (mut bytes, mut value) = (0, Vec::new());
        for (slot, hash) in leaving.into_iter().zip(hashes) {
            self.evict(slot, hash, &mut value)?;
            bytes += value.len();
            if bytes >= BYTES_PER_STEP {
                break;
            }
        }
        // A slot is listed once for each key that has passed through it.
        if self.changed.len() > 2 * self.entries.len() {
            self.changed.clear();
            let slots = 0..self.entries.len() as Slot;
            self.changed.extend(slots.filter(|&slot| self.entries[slot].unsaved_in == self.epoch));
        }
        Ok(())
    }

    /// Goes round the slots. A key that has had a row since the last round, other than its first, gets another round.
    fn choose_leaving(&mut self) -> Vec<Slot> {
        let keys = self.keys_in_memory();
        let most = (BYTES_PER_STEP / (self.bytes_in_memory() / keys)).clamp(1, KEYS_PER_STEP).min(keys - 1);
        let mut leaving = Vec::with_capacity(most);
        for _ in 0..LOOKS_PER_STEP.min(self.entries.len()) {
            if leaving.len() == most {
                break;
            }
            self.hand = if self.hand as usize + 1 < self.entries.len() { self.hand + 1 } else { 0 };
            let entry = &mut self.entries[self.hand];
            if entry.uses > 1 {
                entry.uses = 1;
            } else if entry.is_taken {
                leaving.push(self.hand);
            }
        }
        leaving
    }

    fn evict(&mut self, slot: Slot, hash: u64, value: &mut Vec<u8>) -> Result<()> {
        self.save_if_owed(slot)?;
        value.clear();
        self.values.save(slot, value)?;
        let (entry, visit) = (&self.entries[slot], self.values.next_visit(slot));
        if entry.unsaved_in == self.epoch {
            self.next_delta.set(&entry.key, Some(value));
        }
        self.cold.iter_mut().for_each(|cold| cold.put(&entry.key, hash, value, visit));
        self.vacate(slot, hash)?;
        self.shrink_table(group_of(hash));
        Ok(())
    }

    /// Recovery fills the groups one after another. If each table kept its room, together they would have it for all keys.
    fn shrink_table(&mut self, group: usize) {
        let table = &mut self.tables[group];
        if table.allocation_size() > (table.len() + SPARE_TABLE_ROOM) * SLOT_OVERHEAD {
            table.shrink_to_fit(|&slot| hash_key(&self.entries[slot].key));
        }
    }

    /// Loads those of a batch's keys that are on disk.
    pub(super) fn recall_batch(&mut self, keys: &Keys, hashes: &[u64]) -> Result<()> {
        let Some(cold) = &self.cold else { return Ok(()) };
        let suspects: Vec<_> = (0..keys.len()).filter(|&row| cold.may_hold(hashes[row])).collect();
        suspects.into_iter().try_for_each(|row| self.recall(keys.get(row), hashes[row]))
    }

    /// Loads some of the keys that are due, and says whether there may be more.
    fn recall_due(&mut self, now: Now) -> Result<bool> {
        let Some(cold) = &mut self.cold else { return Ok(false) };
        let Some(due) = cold.due(now)? else { return Ok(false) };
        due.iter().try_for_each(|key| self.recall(key, hash_key(key)))?;
        Ok(true)
    }

    fn recall(&mut self, key: &[u8], hash: u64) -> Result<()> {
        if !self.is_in_memory(key, hash)
            && let Some(cold) = &mut self.cold
            && let Some(value) = cold.take(key)?
        {
            let slot = self.load(key, hash, &value)?;
            self.entries[slot].has_copy_on_disk = true;
        }
        Ok(())
    }
}
