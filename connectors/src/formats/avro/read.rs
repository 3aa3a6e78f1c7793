//! Follows a plan through the bytes of a message.

use std::sync::Arc;

use super::leaf::{Leaf, sized};
use super::schema::{Schema, Type, TypeId};
use crate::formats::Malformed;
use crate::formats::binary::Plan;
use crate::formats::columns::{Column, Scalar};
use crate::formats::wire::{Cursor, MAX_SKIPPED_DEPTH, too_deep};

/// Nulls and empty records take no bytes, so the length of a message does not bound how many it can claim.
const MAX_EMPTY_VALUES: usize = 10_000;

pub(in crate::formats) struct AvroPlan(pub(super) Vec<Part>);

/// One field of a record: the writer's in their order, and then those that it lacks.
pub(super) enum Part {
    Read { position: usize, name: String, step: Step },
    SkipLeaf(Leaf),
    Skip(Arc<Schema>, TypeId),
    Default { position: usize, name: String, bytes: Vec<u8>, step: Step },
}

/// How one value gets to its column.
pub(super) enum Step {
    Null,
    Leaf(Leaf),
    Union(Vec<Step>),
    Array(Box<Step>),
    Map(Box<Step>),
    Record(Vec<Part>),
    /// Into one field of the struct that stands for a union.
    Member(usize, Box<Step>),
    /// As it is encoded.
    Bytes(Arc<Schema>, TypeId),
    Refuse(Malformed),
}

impl Plan for AvroPlan {
    fn read(&mut self, message: &[u8], columns: &mut [Column], _row: usize) -> Result<(), Malformed> {
        let mut input = Input::new(message);
        input.record(&self.0, columns)?;
        match input.bytes.0.len() {
            0 => Ok(()),
            left => Err(Malformed::new(format!("{left} bytes are left after the record, so its schema is another"))),
        }
    }
}

struct Input<'a> {
    bytes: Cursor<'a>,
    empty_values: usize,
}

impl<'a> Input<'a> {
    fn new(bytes: &'a [u8]) -> Self {
        Self { bytes: Cursor(bytes), empty_values: 0 }
    }

    fn record(&mut self, parts: &'a [Part], columns: &mut [Column]) -> Result<(), Malformed> {
        for part in parts {
            match part {
                Part::Read { position, name, step } => {
                    self.value(step, &mut columns[*position]).map_err(|fault| fault.in_field(name))?
                }
                Part::SkipLeaf(leaf) => leaf.skip(&mut self.bytes)?,
                Part::Skip(schema, id) => self.skip(schema, *id, 0)?,
                Part::Default { position, name, bytes, step } => {
                    Input::new(bytes).nested(step, &mut columns[*position]).map_err(|fault| fault.in_field(name))?
                }
            }
        }
        Ok(())
    }

    /// Small enough to inline into a record's loop, so that plain and optional values cost no call.
    #[inline(always)]
    fn value(&mut self, mut step: &'a Step, column: &mut Column) -> Result<(), Malformed> {
        if let Step::Union(branches) = step {
            step = self.branch(branches)?;
        }
        match step {
            Step::Leaf(leaf) => column.push(leaf.read(&mut self.bytes)?),
            _ => self.nested(step, column),
        }
    }

    #[inline(never)]
    fn nested(&mut self, step: &'a Step, column: &mut Column) -> Result<(), Malformed> {
        match step {
            Step::Leaf(_) | Step::Union(_) => return self.value(step, column),
            Step::Null => return column.push_absent(),
            Step::Refuse(reason) => return Err(reason.clone()),
            Step::Bytes(schema, id) => {
                let start = self.bytes.0;
                self.skip(schema, *id, 0)?;
                return column.push(Scalar::Bytes(&start[..start.len() - self.bytes.0.len()]));
            }
            Step::Record(parts) => self.record(parts, column.children())?,
            Step::Array(item) => {
                let items = &mut column.children()[0];
                let first = items.len;
                self.blocks(|input| input.nested(item, items).map_err(|fault| fault.in_element(items.len - first)))?
            }
            Step::Map(value) => {
                let pair = column.children();
                self.blocks(|input| {
                    pair[0].push(Scalar::text(sized(&mut input.bytes, None)?)?)?;
                    input.nested(value, &mut pair[1])
                })?
            }
            Step::Member(chosen, step) => {
                for (position, member) in column.children().iter_mut().enumerate() {
                    if position == *chosen { self.nested(step, member)? } else { member.push_absent()? }
                }
            }
        }
        column.end_nested();
        Ok(())
    }

    fn skip(&mut self, schema: &Schema, id: TypeId, depth: usize) -> Result<(), Malformed> {
        match &schema[id] {
            Type::Null => Ok(()),
            Type::Leaf(leaf) => leaf.skip(&mut self.bytes),
            Type::Union(branches) => self.branch(branches).and_then(|branch| self.skip(schema, *branch, depth)),
            _ if depth == MAX_SKIPPED_DEPTH => Err(too_deep()),
            Type::Array(item) => self.blocks(|input| input.skip(schema, *item, depth + 1)),
            Type::Map(value) => {
                self.blocks(|input| sized(&mut input.bytes, None).and_then(|_| input.skip(schema, *value, depth + 1)))
            }
            Type::Record(fields) => {
                self.counted(|input| fields.iter().try_for_each(|field| input.skip(schema, field.type_id, depth + 1)))
            }
        }
    }

    #[inline]
    fn branch<'b, T>(&mut self, branches: &'b [T]) -> Result<&'b T, Malformed> {
        let index = self.bytes.zigzag()?;
        branches.get(index as usize).ok_or_else(|| Malformed::new(format!("a union has no branch {index}")))
    }

    /// Visits the items of an array or a map.
    fn blocks(&mut self, mut item: impl FnMut(&mut Self) -> Result<(), Malformed>) -> Result<(), Malformed> {
        loop {
            let count = self.bytes.zigzag()?;
            match count {
                0 => return Ok(()),
                // The block's size in bytes follows.
                ..0 => _ = self.bytes.zigzag()?,
                _ => {}
            }
            (0..count.unsigned_abs()).try_for_each(|_| self.counted(&mut item))?;
        }
    }

    fn counted(&mut self, read: impl FnOnce(&mut Self) -> Result<(), Malformed>) -> Result<(), Malformed> {
        let before = self.bytes.0.len();
        read(self)?;
        self.empty_values += usize::from(self.bytes.0.len() == before);
        if self.empty_values > MAX_EMPTY_VALUES {
            return Err(Malformed::new(format!("more than {MAX_EMPTY_VALUES} of its values take no bytes")));
        }
        Ok(())
    }
}
