//! What an operator keeps for each key.

use super::Slot;
use crate::Result;

/// The values of a [`KeyedState`](super::KeyedState), in whatever layout suits the operator.
///
/// Between two calls of its operator, a key may be saved, cleared and later loaded into another slot. That is how it
/// waits on disk. So nothing but a cleared slot's void visits may outlast the key in it.
pub trait Values {
    /// Adds the next slot, with the value of a key that has had no rows.
    fn push_empty(&mut self) -> Result<()>;

    /// Makes the slot as `push_empty` left it, whatever it holds, and calls off its visits.
    fn clear(&mut self, slot: Slot) -> Result<()>;

    /// Appends the slot's value to `out` and leaves it usable. Later releases must be able to load these bytes.
    fn save(&mut self, slot: Slot, out: &mut Vec<u8>) -> Result<()>;

    /// Gives an empty slot a saved value, and books its visits.
    fn load(&mut self, slot: Slot, saved: &[u8]) -> Result<Loaded>;

    /// When time next has work for the slot. A key on disk is loaded again by then.
    fn next_visit(&self, slot: Slot) -> Visit;

    /// Memory in use. Called for every batch, so it must not visit every slot.
    fn bytes(&self) -> usize;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loaded {
    AsSaved,
    /// It would now be saved differently, and the next checkpoint must do so.
    Outdated,
}

/// Due as soon as the clock or the watermark reaches its time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Visit {
    pub clock: i64,
    pub watermark: i64,
}

impl Visit {
    pub const NEVER: Self = Self { clock: i64::MAX, watermark: i64::MAX };

    pub fn at_clock(clock: i64) -> Self {
        Self { clock, ..Self::NEVER }
    }

    pub fn at_watermark(watermark: i64) -> Self {
        Self { watermark, ..Self::NEVER }
    }

    /// Due as soon as either is.
    pub(super) fn or_earlier(self, other: Self) -> Self {
        Self { clock: self.clock.min(other.clock), watermark: self.watermark.min(other.watermark) }
    }
}
