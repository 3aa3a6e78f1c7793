//! One aggregate's state for all of an actor's keys.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::buffer::{BooleanBuffer, NullBuffer};
use swiftwater_engine::state::{Slot, SlotVec};
use swiftwater_engine::time::NO_WATERMARK;
use swiftwater_engine::{Batch, Result};

use super::AggregateCall;
use crate::saved::Saved;

pub trait Column: Send {
    /// Adds each row to its slot, in order, and returns the slot's result after each.
    fn update(&mut self, rows: Rows) -> Result<ArrayRef>;

    /// Takes back the last update, whether or not it succeeded.
    fn undo(&mut self);

    /// Adds the rows of `from` to `into`, and leaves `from` as it is. It is not undone.
    fn merge(&mut self, into: Slot, from: Slot) -> Result<()>;

    fn push_empty(&mut self) -> Result<()>;

    /// Makes the slot as `push_empty` left it.
    fn clear(&mut self, slot: Slot) -> Result<()>;

    fn save(&mut self, slot: Slot, out: &mut Vec<u8>) -> Result<()>;

    /// Reads exactly what `save` wrote.
    fn load(&mut self, slot: Slot, saved: &mut Saved) -> Result<()>;

    fn bytes(&self) -> usize;
}

#[derive(Clone)]
pub struct Rows<'a> {
    pub slots: &'a [Slot],
    pub arguments: &'a [ArrayRef],
    /// A row that is not selected changes nothing, but still gets a result.
    pub selected: Option<BooleanBuffer>,
    /// Otherwise a column may return anything, if that saves it work.
    pub wants_results: bool,
    /// Only for `OVER`: each row's event time, and a time that no later row is before.
    pub times: &'a [i64],
    pub watermark: i64,
}

impl<'a> Rows<'a> {
    pub fn of(slots: &'a [Slot]) -> Self {
        Self { slots, arguments: &[], selected: None, wants_results: true, times: &[], watermark: NO_WATERMARK }
    }

    pub fn is_selected(&self, row: usize) -> bool {
        self.selected.as_ref().is_none_or(|selected| selected.value(row))
    }

    /// `None` for each row that is not [counted](Self::counted).
    pub fn map_counted<T>(&self, value: impl Fn(usize) -> T) -> Vec<Option<T>> {
        let counted = self.counted();
        let counts = |row| counted.as_ref().is_none_or(|counted| counted.is_valid(row));
        (0..self.slots.len()).map(|row| counts(row).then(|| value(row))).collect()
    }

    /// Valid where a row is selected and none of its arguments is NULL.
    pub fn counted(&self) -> Option<NullBuffer> {
        let selected = self.selected.clone().map(NullBuffer::new);
        self.arguments
            .iter()
            .fold(selected, |so_far, argument| NullBuffer::union(so_far.as_ref(), argument.logical_nulls().as_ref()))
    }
}

/// The state of all of a query's aggregates. A slot's saved value is that of each column in turn.
pub struct Columns(Vec<(Arc<AggregateCall>, Box<dyn Column>)>);

impl Columns {
    pub fn new(calls: &[Arc<AggregateCall>]) -> Self {
        Self(calls.iter().map(|call| (call.clone(), call.new_column())).collect())
    }

    /// Adds the batch, and gives each call's results. The inner error means that a row is bad and nothing has changed.
    /// Columns that can be undone go first, so that the others only ever see rows that are good.
    pub fn update(&mut self, rows: Rows, batch: &Batch) -> Result<Result<Vec<ArrayRef>>> {
        let mut results = vec![None; self.0.len()];
        for can_undo in [true, false] {
            for (index, result) in results.iter_mut().enumerate() {
                let (call, column) = &mut self.0[index];
                if call.can_undo() != can_undo {
                    continue;
                }
                match call.update(&mut **column, rows.clone(), &batch.rows) {
                    Ok(answers) => *result = Some(answers),
                    Err(error) if can_undo => {
                        self.0[..=index].iter_mut().for_each(|(_, column)| column.undo());
                        return Ok(Err(error));
                    }
                    Err(error) => {
                        return Err(error.context(format!("in the {} rows from {}", batch.len(), batch.tags[0])));
                    }
                }
            }
        }
        Ok(Ok(results.into_iter().flatten().collect()))
    }

    /// Each call's present result in each row's slot. The rows are not added.
    pub fn results(&mut self, rows: Rows) -> Result<Vec<ArrayRef>> {
        self.0.iter_mut().map(|(call, column)| call.results(&mut **column, rows.clone())).collect()
    }

    pub fn merge(&mut self, into: Slot, from: Slot) -> Result<()> {
        self.each(|column| column.merge(into, from))
    }

    pub fn push_empty(&mut self) -> Result<()> {
        self.each(|column| column.push_empty())
    }

    pub fn clear(&mut self, slot: Slot) -> Result<()> {
        self.each(|column| column.clear(slot))
    }

    pub fn save(&mut self, slot: Slot, out: &mut Vec<u8>) -> Result<()> {
        self.each(|column| column.save(slot, out))
    }

    pub fn load(&mut self, slot: Slot, saved: &mut Saved) -> Result<()> {
        self.each(|column| column.load(slot, saved))
    }

    pub fn bytes(&self) -> usize {
        self.0.iter().map(|(_, column)| column.bytes()).sum()
    }

    fn each(&mut self, mut action: impl FnMut(&mut dyn Column) -> Result<()>) -> Result<()> {
        self.0.iter_mut().try_for_each(|(_, column)| action(&mut **column))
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
