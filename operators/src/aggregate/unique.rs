//! `DISTINCT` for the typed columns: a gate that lets each value of a group through once.
//!
//! It is saved as the number of values, each value in the engine's key encoding, and then the column behind it.

use arrow::array::ArrayRef;
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::DataType;
use hashbrown::HashSet;
use smallvec::SmallVec;
use swiftwater_engine::Result;
use swiftwater_engine::state::{Keys, Slot, SlotVec};

use super::column::{Column, Rows};
use crate::saved::{Saved, put_bytes, put_number};

pub type Value = SmallVec<[u8; 16]>;

pub struct Unique {
    column: Box<dyn Column>,
    types: Vec<DataType>,
    seen: SlotVec<HashSet<Value>>,
    /// By the present update.
    added: Vec<(Slot, Value)>,
    value_bytes: usize,
}

impl Unique {
    pub fn new(column: Box<dyn Column>, types: Vec<DataType>) -> Self {
        Self { column, types, seen: SlotVec::default(), added: Vec::new(), value_bytes: 0 }
    }

    /// Whether the value is new to the slot.
    fn insert(&mut self, slot: Slot, value: &[u8]) -> bool {
        let is_new = !self.seen[slot].contains(value) && self.seen[slot].insert(value.into());
        self.value_bytes += if is_new { memory_of(value) } else { 0 };
        is_new
    }
}

fn memory_of(value: &[u8]) -> usize {
    size_of::<Value>() + value.len()
}

impl Column for Unique {
    fn update(&mut self, rows: Rows) -> Result<ArrayRef> {
        let (values, counted) = (Keys::encode(rows.arguments, rows.slots.len())?, rows.counted());
        self.added.clear();
        let first_seen = BooleanBuffer::collect_bool(values.len(), |row| {
            let (slot, value) = (rows.slots[row], values.get(row));
            let is_new = counted.as_ref().is_none_or(|counted| counted.is_valid(row)) && self.insert(slot, value);
            self.added.extend(is_new.then(|| (slot, value.into())));
            is_new
        });
        self.column.update(Rows { selected: Some(first_seen), ..rows })
    }

    fn undo(&mut self) {
        for (slot, value) in self.added.drain(..) {
            self.seen[slot].remove(&value);
            self.value_bytes -= memory_of(&value);
        }
        self.column.undo();
    }

    fn merge(&mut self, into: Slot, from: Slot) -> Result<()> {
        let values: Vec<_> = self.seen[from].iter().map(|value| &value[..]).collect();
        let (slots, arguments) = (vec![into; values.len()], Keys::decode(&self.types, values)?);
        self.update(Rows { arguments: &arguments, ..Rows::of(&slots) }).map(drop)
    }

    fn clear(&mut self, slot: Slot) -> Result<()> {
        self.value_bytes -= std::mem::take(&mut self.seen[slot]).iter().map(|value| memory_of(value)).sum::<usize>();
        self.column.clear(slot)
    }

    fn push_empty(&mut self) -> Result<()> {
        self.seen.push(HashSet::new());
        self.column.push_empty()
    }

    fn save(&mut self, slot: Slot, out: &mut Vec<u8>) -> Result<()> {
        put_number(out, self.seen[slot].len());
        self.seen[slot].iter().for_each(|value| put_bytes(out, value));
        self.column.save(slot, out)
    }

    fn load(&mut self, slot: Slot, saved: &mut Saved) -> Result<()> {
        for _ in 0..saved.number()? {
            self.insert(slot, saved.bytes()?);
        }
        self.column.load(slot, saved)
    }

    fn bytes(&self) -> usize {
        self.seen.bytes() + self.value_bytes + self.column.bytes()
    }
}
