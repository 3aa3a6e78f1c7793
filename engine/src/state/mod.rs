//! Keyed state, and how it reaches a checkpoint without holding rows up.
//!
//! Keys fall into [`KEY_GROUPS`] groups by a hash that never changes. Each actor owns a range of groups, so a
//! checkpoint can be restored at any parallelism. Keys beyond an actor's budget of memory wait on local disk.

mod cold;
mod delta;
mod key_columns;
mod keyed;
mod keys;
mod memory;
mod record;
pub(crate) mod scratch;
mod slots;
mod table;
mod values;

use std::task::Context;

pub use delta::Delta;
pub(crate) use delta::Index;
pub use keyed::KeyedState;
pub use keys::{KEY_GROUPS, Keys};
pub(crate) use keys::{group_of, hash_key, owner_of};
pub use memory::default_state_memory;
pub use slots::{Slot, SlotVec};
pub use table::StateTable;
pub use values::{Loaded, Values, Visit};

use crate::{Now, Result, Standing};

/// An operator's state as the runtime sees it.
pub trait State {
    /// Marks the end of an epoch. The changes up to here are owed to the checkpoint; later ones are not.
    fn begin_snapshot(&mut self);

    /// Does a fraction of a millisecond of the work owed, and returns the delta when none is left.
    fn continue_snapshot(&mut self) -> Result<Option<Delta>>;

    /// Adds a key from a checkpoint. Each comes once, before any row. It may wait for the disk.
    fn restore(&mut self, key: &[u8], value: &[u8]) -> Result<()>;

    /// Beyond this many bytes, keys move to disk. Until this is called, none does.
    fn limit_memory(&mut self, bytes: u64);

    /// Moves some keys to disk if memory is short, or back if they are due. Comes only when the operator has done all
    /// that is due for the keys in memory, and before every batch.
    fn tend(&mut self, now: Now, cx: &mut Context<'_>) -> Result<Standing>;

    /// From then on, any call to the state or its operator may block.
    fn uses_disk(&self) -> bool;

    fn size(&self) -> StateSize;
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StateSize {
    pub keys: u64,
    /// In memory.
    pub bytes: u64,
    /// Those of `keys` that are on disk or on their way there.
    pub keys_on_disk: u64,
    pub disk_bytes: u64,
    /// Row updates since the operator was opened.
    pub updates: u64,
    /// Keys removed since then.
    pub removals: u64,
}
