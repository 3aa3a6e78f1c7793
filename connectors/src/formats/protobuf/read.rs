//! Follows a plan through the bytes of a message.
//!
//! Fields come in any order and any number of times: the last value wins, repeated ones add up, and two messages
//! merge. So a row is first merged into its columns, and then closed.

use super::leaf::{DELIMITED, Leaf, ZERO, delimited, key, skip, wrong_wire_type};
use crate::formats::Malformed;
use crate::formats::columns::Column;
use crate::formats::wire::Cursor;

pub(super) struct Message {
    /// Sorted by number.
    pub slots: Vec<Slot>,
    /// Each column's name, and what it gets if its field never comes.
    pub absent: Vec<(String, Absent)>,
}

pub(super) struct Slot {
    pub number: u32,
    pub target: Option<Target>,
    /// The columns of the other fields in its `oneof`, which it clears.
    pub rivals: Vec<usize>,
}

pub(super) struct Target {
    pub position: usize,
    pub step: Step,
}

pub(super) enum Step {
    Leaf(Leaf),
    Message(Message),
    Items(Box<Step>),
    Entries(Message),
}

pub(super) enum Absent {
    Null,
    Zero(Leaf),
    /// A list or a map, which only the end of its message completes.
    Ends,
}

impl Message {
    pub(super) fn merge(&self, mut bytes: Cursor, columns: &mut [Column], row: usize) -> Result<(), Malformed> {
        while !bytes.0.is_empty() {
            let (number, wire_type) = key(&mut bytes)?;
            let slot = self.slots.binary_search_by_key(&number, |slot| slot.number).ok().map(|at| &self.slots[at]);
            slot.iter().flat_map(|slot| &slot.rivals).for_each(|&rival| columns[rival].truncate(row));
            match slot.and_then(|slot| slot.target.as_ref()) {
                Some(Target { position, step }) => step
                    .merge(&mut bytes, wire_type, &mut columns[*position], row)
                    .map_err(|fault| fault.in_field(&self.absent[*position].0))?,
                None => skip(&mut bytes, wire_type, 0)?,
            }
        }
        Ok(())
    }

    pub(super) fn close(&self, columns: &mut [Column], row: usize) -> Result<(), Malformed> {
        for target in self.slots.iter().filter_map(|slot| slot.target.as_ref()) {
            let column = &mut columns[target.position];
            if let (Step::Message(inner), true) = (&target.step, column.len > row) {
                inner.close(column.children(), row).map_err(|fault| fault.in_field(&self.absent[target.position].0))?;
            }
        }
        for (column, (name, absent)) in columns.iter_mut().zip(&self.absent).filter(|(column, _)| column.len == row) {
            match absent {
                Absent::Null => column.push_absent(),
                Absent::Zero(leaf) => leaf.read(&mut { ZERO }, &mut |value| column.push(value)),
                Absent::Ends => {
                    column.end_nested();
                    Ok(())
                }
            }
            .map_err(|fault| fault.in_field(name))?;
        }
        Ok(())
    }

    /// Reads a message that nothing can be merged into later.
    fn add(&self, bytes: &mut Cursor, columns: &mut [Column], row: usize) -> Result<(), Malformed> {
        self.merge(delimited(bytes)?, columns, row)?;
        self.close(columns, row)
    }
}

impl Step {
    #[inline]
    fn merge(&self, bytes: &mut Cursor, wire_type: u8, column: &mut Column, row: usize) -> Result<(), Malformed> {
        match (self, wire_type) {
            (Self::Leaf(leaf), _) if wire_type == leaf.wire_type() => {
                if column.len > row {
                    column.truncate(row);
                }
                leaf.read(bytes, &mut |value| column.push(value))
            }
            (Self::Message(inner), DELIMITED) => {
                column.len = row + 1;
                inner.merge(delimited(bytes)?, column.children(), row)
            }
            (Self::Entries(entry), DELIMITED) => {
                let pair = column.children();
                let next = pair[0].len;
                entry.add(bytes, pair, next)
            }
            (Self::Items(item), _) => item.append(bytes, wire_type, &mut column.children()[0]),
            _ => Err(wrong_wire_type(wire_type)),
        }
    }

    fn append(&self, bytes: &mut Cursor, wire_type: u8, items: &mut Column) -> Result<(), Malformed> {
        match (self, wire_type) {
            (Self::Leaf(leaf), _) if wire_type == leaf.wire_type() => leaf.read(bytes, &mut |value| items.push(value)),
            (Self::Leaf(leaf), DELIMITED) => {
                let mut packed = delimited(bytes)?;
                while !packed.0.is_empty() {
                    leaf.read(&mut packed, &mut |value| items.push(value))?;
                }
                Ok(())
            }
            (Self::Message(inner), DELIMITED) => {
                let next = items.len;
                inner.add(bytes, items.children(), next).map(|()| items.end_nested())
            }
            _ => Err(wrong_wire_type(wire_type)),
        }
    }
}
