//! One aggregate's state for all of an actor's keys.

use arrow::array::ArrayRef;
use arrow::buffer::{BooleanBuffer, NullBuffer};
use swiftwater_engine::Result;
use swiftwater_engine::state::{Slot, SlotVec, Values};

use super::saved::Saved;

pub trait Column: Send {
    /// Adds each row to its slot, in order, and returns the slot's result after each.
    fn update(&mut self, rows: Rows) -> Result<ArrayRef>;

    /// Takes back the last update, whether or not it succeeded.
    fn undo(&mut self);

    fn push_empty(&mut self) -> Result<()>;

    fn save(&mut self, slot: Slot, out: &mut Vec<u8>) -> Result<()>;

    /// Reads exactly what `save` wrote.
    fn load(&mut self, slot: Slot, saved: &mut Saved) -> Result<()>;

    fn bytes(&self) -> usize;
}

pub struct Rows<'a> {
    pub slots: &'a [Slot],
    pub arguments: &'a [ArrayRef],
    /// A row that is not selected changes nothing, but still gets a result.
    pub selected: Option<BooleanBuffer>,
}

impl Rows<'_> {
    /// Valid where a row is selected and none of its arguments is NULL.
    pub fn counted(&self) -> Option<NullBuffer> {
        let selected = self.selected.clone().map(NullBuffer::new);
        self.arguments
            .iter()
            .fold(selected, |so_far, argument| NullBuffer::union(so_far.as_ref(), argument.logical_nulls().as_ref()))
    }
}

/// A key's saved value is that of each column in turn.
pub struct Columns(pub Vec<Box<dyn Column>>);

impl Values for Columns {
    fn push_empty(&mut self) -> Result<()> {
        self.0.iter_mut().try_for_each(|column| column.push_empty())
    }

    fn save(&mut self, slot: Slot, out: &mut Vec<u8>) -> Result<()> {
        self.0.iter_mut().try_for_each(|column| column.save(slot, out))
    }

    fn load(&mut self, slot: Slot, saved: &[u8]) -> Result<()> {
        let mut saved = Saved::new(saved);
        self.0.iter_mut().try_for_each(|column| column.load(slot, &mut saved))?;
        saved.finish()
    }

    fn bytes(&self) -> usize {
        self.0.iter().map(|column| column.bytes()).sum()
    }
}

/// Plain values, and what the present update has overwritten.
#[derive(Default)]
pub struct Journaled<T> {
    pub values: SlotVec<T>,
    overwritten: Vec<(Slot, T)>,
}

impl<T: Copy> Journaled<T> {
    pub fn begin_update(&mut self) {
        self.overwritten.clear();
    }

    #[inline]
    pub fn edit(&mut self, slot: Slot) -> &mut T {
        let value = &mut self.values[slot];
        self.overwritten.push((slot, *value));
        value
    }

    pub fn undo(&mut self) {
        self.overwritten.drain(..).rev().for_each(|(slot, value)| self.values[slot] = value);
    }
}
