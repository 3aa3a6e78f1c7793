//! Keyed state, and how it reaches a checkpoint without holding rows up.
//!
//! Keys fall into [`KEY_GROUPS`] groups by a hash that never changes. Each actor owns a range of groups, so a
//! checkpoint can be restored at any parallelism.

mod delta;
mod key_columns;
mod keyed;
mod keys;
mod slots;
mod table;

pub use delta::Delta;
pub use keyed::{KeyedState, Removable, Values};
pub use keys::{KEY_GROUPS, Keys};
pub(crate) use keys::{group_of, hash_key, owner_of};
pub use slots::{Slot, SlotVec};
pub use table::StateTable;

use crate::Result;

/// An operator's state as the runtime sees it.
pub trait State {
    /// Marks the end of an epoch. The changes up to here are owed to the checkpoint; later ones are not.
    fn begin_snapshot(&mut self);

    /// Does a fraction of a millisecond of the work owed, and returns the delta when none is left.
    fn continue_snapshot(&mut self) -> Result<Option<Delta>>;

    /// Adds a key from a checkpoint. Each comes once, before any row.
    fn restore(&mut self, key: &[u8], value: &[u8]) -> Result<()>;

    fn size(&self) -> StateSize;
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StateSize {
    pub keys: u64,
    pub bytes: u64,
    /// Row updates since the operator was opened.
    pub updates: u64,
    /// Keys removed since then.
    pub removals: u64,
}
