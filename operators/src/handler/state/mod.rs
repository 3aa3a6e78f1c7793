//! State variables. Each holds the contents of all of an actor's keys, and shows a handler only the present key's.
//!
//! Every entry carries the time when it was written. What has expired is removed before a call, so no read needs to
//! look at the clock, and a changed TTL applies to what is already saved.

mod list;
mod map;
mod value;

use std::time::Duration;

pub use list::ListState;
pub use map::MapState;
use serde::Serialize;
use serde::de::DeserializeOwned;
use swiftwater_engine::Result;
use swiftwater_engine::state::{Slot, SlotVec, StateTable};
use swiftwater_engine::time::micros;
pub use value::ValueState;

use super::saved;
use crate::agenda::NEVER;

/// About how many saved entries give the mean size of one.
const RECENT_ENTRIES: usize = 1 << 16;
/// This many are measured as they are written, since memory could run out before the first checkpoint.
const FIRST_ENTRIES: usize = 64;

/// A handler's variables: one, a tuple of up to twelve, or a struct that implements this.
pub trait Variables: Send + 'static {
    /// Calls `visit` with each variable, in the same order every time.
    fn each(&mut self, visit: &mut impl FnMut(&mut dyn Variable));
}

impl<C: Contents> Variables for StateVariable<C> {
    #[inline]
    fn each(&mut self, visit: &mut impl FnMut(&mut dyn Variable)) {
        visit(self);
    }
}

impl Variables for () {
    fn each(&mut self, _: &mut impl FnMut(&mut dyn Variable)) {}
}

macro_rules! tuples {
    () => {};
    ($first:ident $($rest:ident)*) => {
        impl<$first: Variables, $($rest: Variables),*> Variables for ($first, $($rest),*) {
            #[inline]
            #[allow(non_snake_case)]
            fn each(&mut self, visit: &mut impl FnMut(&mut dyn Variable)) {
                let ($first, $($rest),*) = self;
                $first.each(visit);
                $($rest.each(visit);)*
            }
        }
        tuples!($($rest)*);
    };
}
tuples!(A B C D E F G H I J K L);

/// One key's share of a variable.
pub trait Contents: Default + Serialize + DeserializeOwned + Send + 'static {
    const KIND: &'static str;
    const ENTRY_BYTES: usize;
    /// How to take one change back.
    type Undo: Send;

    fn count(&self) -> usize;

    /// Comes after loading, in a variable with a TTL.
    fn prepare_to_expire(&mut self) {}

    /// In a variable with a TTL: no entry was written before this. `None` if there is no entry.
    fn oldest(&self) -> Option<i64>;

    /// Removes the entries that were written at or before `time`.
    fn expire(&mut self, time: i64);

    fn undo(&mut self, change: Self::Undo, has_ttl: bool);

    /// When each entry was written.
    fn written(&self) -> impl Iterator<Item = i64>;

    /// Adds the columns of these keys' entries, in the same order.
    fn show(all: &[&Self], table: StateTable) -> Result<StateTable>;
}

/// What [`ValueState`], [`ListState`] and [`MapState`] have in common.
pub struct StateVariable<C: Contents> {
    name: &'static str,
    ttl: Option<i64>,
    column: SlotVec<C>,
    /// The entries of all keys but the present one.
    entries: usize,
    slot: Slot,
    now: i64,
    undo: Vec<C::Undo>,
    /// The bytes and the entries of recent saves.
    saved: (usize, usize),
}

impl<C: Contents> StateVariable<C> {
    /// `name` finds the variable in a checkpoint.
    pub fn new(name: &'static str) -> Self {
        Self {
            name,
            ttl: None,
            column: SlotVec::default(),
            entries: 0,
            slot: 0,
            now: 0,
            undo: Vec::new(),
            saved: (0, 0),
        }
    }

    /// Makes the value, or each element or entry, expire this long after it was last written, in processing time.
    pub fn ttl(self, ttl: Duration) -> Self {
        Self { ttl: Some(micros(ttl)), ..self }
    }

    /// What cannot be saved is the checkpoint's to report.
    #[cold]
    fn sample(&mut self) {
        self.save(self.slot, &mut Vec::new()).ok();
    }

    #[inline]
    fn contents(&self) -> &C {
        &self.column[self.slot]
    }

    #[inline]
    fn contents_mut(&mut self) -> &mut C {
        &mut self.column[self.slot]
    }
}

/// A state variable as the engine sees it. Handlers have no use for its methods.
#[doc(hidden)]
pub trait Variable {
    fn name(&self) -> &'static str;

    fn kind(&self) -> &'static str;

    fn ttl_micros(&self) -> Option<i64>;

    fn push_slot(&mut self);

    /// Begins a call: turns to the slot, and removes what has expired there.
    fn enter(&mut self, slot: Slot, now: i64);

    /// Ends a call, and keeps or undoes its changes.
    fn leave(&mut self, keep: bool);

    /// Nothing in the slot expires before this. `None` if it holds nothing.
    fn expiry(&self, slot: Slot) -> Option<i64>;

    /// Drops what the slot holds, and frees its memory.
    fn release(&mut self, slot: Slot);

    fn save(&mut self, slot: Slot, out: &mut Vec<u8>) -> Result<()>;

    fn load(&mut self, slot: Slot, saved: &[u8]) -> Result<()>;

    /// A row for each entry in the slots, without its key, and the slot of each row.
    fn table(&self, slots: &[Slot]) -> Result<(Vec<Slot>, StateTable)>;

    /// What the user's values point to is taken to be as large as they are when saved.
    fn bytes(&self) -> usize;
}

impl<C: Contents> Variable for StateVariable<C> {
    fn name(&self) -> &'static str {
        self.name
    }

    fn kind(&self) -> &'static str {
        C::KIND
    }

    fn ttl_micros(&self) -> Option<i64> {
        self.ttl
    }

    fn push_slot(&mut self) {
        self.column.push(C::default());
    }

    #[inline]
    fn enter(&mut self, slot: Slot, now: i64) {
        (self.slot, self.now) = (slot, now);
        let contents = &mut self.column[slot];
        self.entries -= contents.count();
        if let Some(ttl) = self.ttl {
            contents.expire(now.saturating_sub(ttl));
        }
    }

    #[inline]
    fn leave(&mut self, keep: bool) {
        let contents = &mut self.column[self.slot];
        while !keep && let Some(change) = self.undo.pop() {
            contents.undo(change, self.ttl.is_some());
        }
        self.undo.clear();
        self.entries += contents.count();
        if self.saved.1 < FIRST_ENTRIES && contents.count() > 0 {
            self.sample();
        }
    }

    #[inline]
    fn expiry(&self, slot: Slot) -> Option<i64> {
        let contents = &self.column[slot];
        match self.ttl {
            Some(ttl) => contents.oldest().map(|oldest| oldest.saturating_add(ttl)),
            None => (contents.count() > 0).then_some(NEVER),
        }
    }

    fn release(&mut self, slot: Slot) {
        self.entries -= std::mem::take(&mut self.column[slot]).count();
    }

    fn save(&mut self, slot: Slot, out: &mut Vec<u8>) -> Result<()> {
        let start = out.len();
        saved::write(&self.column[slot], out)?;
        let (bytes, entries) = (self.saved.0 + out.len() - start, self.saved.1 + self.column[slot].count());
        self.saved = if entries > RECENT_ENTRIES { (bytes / 2, entries / 2) } else { (bytes, entries) };
        Ok(())
    }

    fn load(&mut self, slot: Slot, mut saved: &[u8]) -> Result<()> {
        self.column[slot] = saved::read(&mut saved)?;
        self.entries += self.column[slot].count();
        if self.ttl.is_some() {
            self.column[slot].prepare_to_expire();
        }
        Ok(())
    }

    fn table(&self, slots: &[Slot]) -> Result<(Vec<Slot>, StateTable)> {
        let entries = slots.iter().flat_map(|&slot| self.column[slot].written().map(move |time| (slot, time)));
        let (owners, written): (_, Vec<_>) = entries.unzip();
        let all: Vec<_> = slots.iter().map(|&slot| &self.column[slot]).collect();
        let mut table = C::show(&all, StateTable::of_part(self.name))?.with_times("written_at", written.clone());
        if let Some(ttl) = self.ttl {
            table = table.with_times("expires_at", written.iter().map(|time| time.saturating_add(ttl)));
        }
        Ok((owners, table))
    }

    fn bytes(&self) -> usize {
        self.column.bytes() + self.entries * (C::ENTRY_BYTES + self.saved.0.checked_div(self.saved.1).unwrap_or(0))
    }
}
