//! Matches a writer's message with the columns that are wanted, once for all that are written alike.
//!
//! Fields are matched by number if the flow has a schema of its own, so a producer may rename them. Otherwise they
//! are matched by name.

use arrow::datatypes::{DataType, Fields};
use prost_reflect::{FieldDescriptor, FileDescriptor, Kind, MessageDescriptor};
use swiftwater_engine::{Error, Result};

use super::indexes::{self, Indexes, message_at};
use super::leaf::Leaf;
use super::read::{Absent, Message, Slot, Step, Target};
use crate::formats::binary::Plan;
use crate::formats::columns::{Column, pair_of};
use crate::formats::wire::Cursor;
use crate::formats::{Malformed, type_name};

pub(in crate::formats) struct ProtobufPlan(Framing);

enum Framing {
    Bare(Message),
    /// Each message says which of its file's types it is.
    Indexed {
        file: FileDescriptor,
        reader: Option<MessageDescriptor>,
        wanted: Fields,
        known: Vec<(Indexes, Message)>,
    },
}

impl ProtobufPlan {
    pub(super) fn bare(message: &MessageDescriptor, wanted: &Fields) -> Result<Self> {
        Ok(Self(Framing::Bare(compile(message, Some(message), wanted)?)))
    }

    pub(super) fn indexed(file: FileDescriptor, reader: Option<MessageDescriptor>, wanted: Fields) -> Self {
        Self(Framing::Indexed { file, reader, wanted, known: Vec::new() })
    }
}

impl Plan for ProtobufPlan {
    fn read(&mut self, message: &[u8], columns: &mut [Column], row: usize) -> Result<(), Malformed> {
        let mut bytes = Cursor(message);
        let plan = match &mut self.0 {
            Framing::Bare(plan) => &*plan,
            Framing::Indexed { file, reader, wanted, known } => {
                let indexes = indexes::read(&mut bytes)?;
                let at = known.iter().position(|(known, _)| *known == indexes).unwrap_or(known.len());
                if at == known.len() {
                    let plan = compile_at(file, &indexes, reader.as_ref(), wanted);
                    known.push((indexes, plan.map_err(|error| Malformed::new(error.message()))?));
                }
                &known[at].1
            }
        };
        plan.merge(bytes, columns, row)?;
        plan.close(columns, row)
    }
}

fn compile_at(
    file: &FileDescriptor,
    indexes: &[i64],
    reader: Option<&MessageDescriptor>,
    wanted: &Fields,
) -> Result<Message> {
    let written =
        message_at(file, indexes).ok_or_else(|| Error::invalid(format!("its schema has no message at {indexes:?}")))?;
    match reader {
        Some(reader) if reader.name() != written.name() => {
            Err(Error::invalid(format!("the message is a `{}`, not a `{}`", written.name(), reader.name())))
        }
        _ => compile(&written, reader, wanted),
    }
}

fn compile(written: &MessageDescriptor, own: Option<&MessageDescriptor>, columns: &Fields) -> Result<Message> {
    let (mut slots, mut absent) = (Vec::new(), Vec::new());
    for (position, column) in columns.iter().enumerate() {
        let (own, field) = match own {
            // A map's columns are its key and its value, whatever they are called.
            _ if written.is_map_entry() => {
                (own.and_then(|own| own.get_field(position as u32 + 1)), written.get_field(position as u32 + 1))
            }
            Some(own) => {
                let own = own.get_field_by_name(column.name());
                (own.clone(), own.and_then(|own| written.get_field(own.number())))
            }
            None => (None, written.get_field_by_name(column.name())),
        };
        let described = own.as_ref().or(field.as_ref());
        absent.push((
            column.name().clone(),
            described.map_or(Absent::Null, |field| when_absent(field, column.data_type())),
        ));
        if let Some(field) = field {
            let target = Target::new(&field, own.as_ref(), position, column.data_type());
            let target = target.map_err(|error| error.context(format!("field `{}`", column.name())))?;
            slots.push(Slot { number: field.number(), target: Some(target), rivals: Vec::new() });
        }
    }
    for oneof in written.oneofs().filter(|oneof| !oneof.is_synthetic()) {
        let numbers: Vec<_> = oneof.fields().map(|field| field.number()).collect();
        let position = |slot: &Slot| Some((slot.number, slot.target.as_ref()?.position));
        let members: Vec<_> =
            slots.iter().filter_map(position).filter(|(number, _)| numbers.contains(number)).collect();
        for number in numbers {
            let rivals = members.iter().filter(|(other, _)| *other != number).map(|(_, position)| *position).collect();
            match slots.iter_mut().find(|slot| slot.number == number) {
                Some(slot) => slot.rivals = rivals,
                None => slots.push(Slot { number, target: None, rivals }),
            }
        }
    }
    slots.sort_by_key(|slot| slot.number);
    Ok(Message { slots, absent })
}

fn when_absent(field: &FieldDescriptor, column: &DataType) -> Absent {
    let is_message = field.kind().as_message().is_some();
    match Leaf::of(&field.kind()) {
        _ if field.is_list() || field.is_map() => match column {
            DataType::List(_) | DataType::Map(..) => Absent::Ends,
            _ => Absent::Null,
        },
        Some(leaf) if !is_message && (!field.supports_presence() || field.parent_message().is_map_entry()) => {
            Absent::Zero(leaf)
        }
        _ => Absent::Null,
    }
}

impl Target {
    fn new(field: &FieldDescriptor, own: Option<&FieldDescriptor>, position: usize, column: &DataType) -> Result<Self> {
        let own_message = own.and_then(|own| own.kind().as_message().cloned());
        let misfit = || Error::invalid(format!("the schema's type does not fit {}", type_name(column)));
        let single = |column: &DataType| match (field.kind(), column) {
            (Kind::Message(_), _) if field.is_group() => Err(Error::invalid("a group cannot be read")),
            (Kind::Message(written), DataType::Struct(columns)) => {
                compile(&written, own_message.as_ref(), columns).map(Step::Message)
            }
            (kind, _)
                if !column.is_nested()
                    && let Some(leaf) = Leaf::of(&kind) =>
            {
                Ok(Step::Leaf(leaf))
            }
            (_, DataType::Binary) => Ok(Step::Leaf(Leaf::Bytes)),
            _ => Err(misfit()),
        };
        let is_repeated = |field: &FieldDescriptor| field.is_list() || field.is_map();
        let step = match (field.kind(), column) {
            _ if own.is_some_and(|own| is_repeated(own) != is_repeated(field)) => return Err(misfit()),
            (Kind::Message(entry), DataType::Map(columns, _)) if field.is_map() => {
                Step::Entries(compile(&entry, own_message.as_ref(), pair_of(columns))?)
            }
            (_, DataType::List(item)) if is_repeated(field) => Step::Items(single(item.data_type())?.into()),
            _ if is_repeated(field) => return Err(misfit()),
            _ => single(column)?,
        };
        Ok(Self { position, step })
    }
}
