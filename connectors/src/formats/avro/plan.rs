//! Matches a writer's schema with the columns that are wanted, once for all its messages.
//!
//! The flow's own schema, if it has one, adds aliases and defaults. A value that cannot fit its column is refused only
//! when a message holds one, since it may be in a branch that no producer uses.

use std::sync::Arc;

use arrow::datatypes::{DataType, Fields};
use swiftwater_engine::{Error, Result};

use super::read::{AvroPlan, Part, Step};
use super::schema::{Field, Schema, Type, TypeId};
use super::write::default_bytes;
use crate::formats::columns::pair_of;
use crate::formats::{Malformed, type_name};

pub(super) fn compile(writer: &Arc<Schema>, reader: Option<&Arc<Schema>>, wanted: &Fields) -> Result<AvroPlan> {
    let Type::Record(fields) = &writer[writer.root] else { unreachable!("the root is a record") };
    Ok(AvroPlan(Planner { writer, reader }.record(fields, reader.map(|reader| reader.root), wanted)?))
}

#[derive(Clone, Copy)]
struct Planner<'a> {
    writer: &'a Arc<Schema>,
    reader: Option<&'a Arc<Schema>>,
}

impl<'a> Planner<'a> {
    /// `own` is the reader's type for the column.
    fn step(self, written: TypeId, own: Option<TypeId>, column: &DataType) -> Result<Step> {
        let own_branches = self.reader.zip(own).map(|(reader, own)| reader.branches(own));
        let branches = own_branches.as_ref().map_or_else(|| self.writer.branches(written).len(), Vec::len);
        let branch = |written: TypeId| {
            let name = self.writer.name(written);
            let mut own = own_branches.iter().flatten().copied();
            let own = own.find(|&own| branches == 1 || self.reader.is_some_and(|of| of.name(own) == name));
            let is_record = matches!(self.writer[written], Type::Record(_));
            match column {
                DataType::Struct(members)
                    if (branches > 1 || (own_branches.is_none() && !is_record))
                        && let Some((position, member)) = members.find(name) =>
                {
                    Ok(Step::Member(position, Box::new(self.plain(written, own, member.data_type())?)))
                }
                DataType::Struct(_) if branches > 1 && own_branches.is_some() && !self.writer.is_nullable(written) => {
                    Ok(refusal(name, column))
                }
                _ => self.plain(written, own, column),
            }
        };
        match &self.writer[written] {
            Type::Union(branches) => branches.iter().copied().map(branch).collect::<Result<_>>().map(Step::Union),
            _ => branch(written),
        }
    }

    /// Neither type is a union.
    fn plain(self, written: TypeId, own: Option<TypeId>, column: &DataType) -> Result<Step> {
        let own_item = match self.own_type(own) {
            Some(Type::Array(item) | Type::Map(item)) => Some(*item),
            _ => None,
        };
        Ok(match (&self.writer[written], column) {
            (Type::Null, _) => Step::Null,
            (Type::Leaf(leaf), _) => Step::Leaf(leaf.clone()),
            (Type::Array(item), DataType::List(column)) => {
                Step::Array(Box::new(self.step(*item, own_item, column.data_type())?))
            }
            (Type::Map(value), DataType::Map(entry, _)) => {
                Step::Map(Box::new(self.step(*value, own_item, pair_of(entry)[1].data_type())?))
            }
            (Type::Record(fields), DataType::Struct(columns)) => Step::Record(self.record(fields, own, columns)?),
            (_, DataType::Binary) => Step::Bytes(self.writer.clone(), written),
            _ => refusal(self.writer.name(written), column),
        })
    }

    fn record(self, written: &[Field], own: Option<TypeId>, columns: &Fields) -> Result<Vec<Part>> {
        let own_fields = if let Some(Type::Record(fields)) = self.own_type(own) { &fields[..] } else { &[] };
        let mut parts: Vec<_> = written.iter().map(|field| self.skip(field.type_id)).collect();
        for (position, column) in columns.iter().enumerate() {
            let own = own_fields.iter().find(|own| own.name == *column.name());
            let mut names = [column.name()].into_iter().chain(own.into_iter().flat_map(|own| &own.aliases));
            let is_free = |at: &usize| !matches!(parts[*at], Part::Read { .. });
            let found = names.find_map(|name| written.iter().position(|field| field.name == *name).filter(is_free));
            let name = column.name().clone();
            match found {
                Some(at) => {
                    let step = self.step(written[at].type_id, own.map(|own| own.type_id), column.data_type())?;
                    parts[at] = Part::Read { position, name, step };
                }
                None => {
                    let (bytes, step) = self.default(own, column.data_type())?;
                    parts.push(Part::Default { position, name, bytes, step });
                }
            }
        }
        Ok(parts)
    }

    fn skip(self, written: TypeId) -> Part {
        match &self.writer[written] {
            Type::Leaf(leaf) => Part::SkipLeaf(leaf.clone()),
            _ => Part::Skip(self.writer.clone(), written),
        }
    }

    /// What stands in for a field that the writer lacks, and how to read it.
    fn default(self, own: Option<&Field>, column: &DataType) -> Result<(Vec<u8>, Step)> {
        match self.reader.zip(own) {
            Some((reader, own)) if let Some(bytes) = default_bytes(reader, own)? => {
                Ok((bytes, Self { writer: reader, ..self }.step(own.type_id, Some(own.type_id), column)?))
            }
            Some((reader, own)) if !reader.is_nullable(own.type_id) => {
                Err(Error::invalid(format!("it has no field `{}`, which has no default", own.name)))
            }
            _ => Ok((Vec::new(), Step::Null)),
        }
    }

    fn own_type(self, own: Option<TypeId>) -> Option<&'a Type> {
        self.reader.zip(own).map(|(reader, own)| &reader[own])
    }
}

fn refusal(written: &str, column: &DataType) -> Step {
    Step::Refuse(Malformed::new(format!("Avro's `{written}` does not fit {}", type_name(column))))
}
