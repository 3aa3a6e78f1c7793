//! Rows as Protobuf. Columns are matched with the message's fields once, by name.

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Fields};
use prost_reflect::{FieldDescriptor, Kind, MessageDescriptor};
use swiftwater_engine::{Error, Result};

use super::leaf::{Coding, DELIMITED, Leaf, VARINT};
use crate::formats::Malformed;
use crate::formats::cells::{
    Cells, Unfit, Writes, cannot_become, check_all_known, in_column, null_refused, plain_type,
};
use crate::formats::columns::{Scalar, pair_of};
use crate::formats::encode::{Encode, Output};
use crate::formats::wire::{write_varint, write_zigzag};

pub(super) struct ProtobufEncoder {
    parts: Vec<Part>,
    /// The columns of each `oneof`.
    oneofs: Vec<Vec<usize>>,
}

struct Part {
    position: usize,
    name: String,
    number: u32,
    put: Put,
    rule: Rule,
}

enum Put {
    Leaf(Leaf),
    Message(ProtobufEncoder),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Rule {
    Optional,
    Required,
    /// Zero is left out, and cannot be told from NULL.
    Implicit,
    Repeated,
    Packed,
    Map,
}

impl ProtobufEncoder {
    pub(super) fn new(message: &MessageDescriptor, columns: &Fields) -> Result<Self> {
        let fields: Vec<_> = message.fields().collect();
        let find = |field: &FieldDescriptor| match message.is_map_entry() {
            true => Some(field.number() as usize - 1),
            false => columns.find(field.name()).map(|(position, _)| position),
        };
        if !message.is_map_entry() {
            check_all_known(columns, fields.iter().map(FieldDescriptor::name))?;
        }
        let part = |field: &FieldDescriptor| match find(field) {
            Some(at) => Some(Part::new(field, at, columns[at].data_type()).map_err(in_column(field.name()))),
            None => (field.is_required())
                .then(|| Err(Error::invalid(format!("the rows have no column `{}`, which is required", field.name())))),
        };
        let oneofs = message.oneofs().map(|oneof| oneof.fields().filter_map(|field| find(&field)).collect::<Vec<_>>());
        let oneofs = oneofs.filter(|columns| columns.len() > 1).collect();
        Ok(Self { parts: fields.iter().filter_map(part).collect::<Result<_>>()?, oneofs })
    }

    fn write(&self, columns: &[Cells], row: usize, out: &mut Vec<u8>) -> Result<(), Malformed> {
        if self.oneofs.iter().any(|oneof| oneof.iter().filter(|&&at| !columns[at].is_null(row)).count() > 1) {
            return Err(Malformed::new("two fields of one `oneof` are set"));
        }
        let mut parts = self.parts.iter();
        parts.try_for_each(|part| part.write(&columns[part.position], row, out).map_err(|e| e.in_field(&part.name)))
    }
}

impl Encode for ProtobufEncoder {
    fn encode(&self, columns: &[ArrayRef], output: &mut Output) -> Result<()> {
        let rows = Cells::rows(columns)?;
        output.fill(|row, out| self.write(&rows.children, row, out))
    }
}

impl Part {
    fn new(field: &FieldDescriptor, position: usize, column: &DataType) -> Result<Self> {
        let single = |column: &DataType| match (field.kind(), plain_type(column)) {
            _ if field.is_group() => Err(Error::invalid("a group cannot be written")),
            (Kind::Message(message), DataType::Struct(columns)) => {
                ProtobufEncoder::new(&message, &columns).map(Put::Message)
            }
            (kind, plain) => match (Leaf::of(&kind), plain) {
                (Some(leaf), _) => leaf.check(column).map(|()| Put::Leaf(leaf)),
                (None, DataType::Binary | DataType::Null) => Ok(Put::Leaf(Leaf::Bytes)),
                (None, _) => Err(cannot_become(column, "message")),
            },
        };
        let (rule, put) = match (field.kind(), plain_type(column)) {
            (Kind::Message(entry), DataType::Map(columns, _)) if field.is_map() => {
                (Rule::Map, Put::Message(ProtobufEncoder::new(&entry, pair_of(&columns))?))
            }
            (_, DataType::List(item)) if field.is_list() => {
                (if field.is_packed() { Rule::Packed } else { Rule::Repeated }, single(item.data_type())?)
            }
            _ if field.is_map() || field.is_list() => return Err(cannot_become(column, "repeated field")),
            _ if field.is_required() || field.parent_message().is_map_entry() => (Rule::Required, single(column)?),
            _ => (if field.supports_presence() { Rule::Optional } else { Rule::Implicit }, single(column)?),
        };
        Ok(Self { position, name: field.name().to_owned(), number: field.number(), put, rule })
    }

    fn write(&self, cells: &Cells, row: usize, out: &mut Vec<u8>) -> Result<(), Malformed> {
        let mut items = cells.items(row);
        let wire_type = if let Put::Leaf(leaf) = &self.put { leaf.wire_type() } else { DELIMITED };
        match (self.rule, &self.put) {
            (Rule::Required, _) if cells.is_null(row) => Err(null_refused()),
            _ if cells.is_null(row) => Ok(()),
            (Rule::Packed, _) if items.is_empty() => Ok(()),
            (Rule::Packed, _) => {
                write_key(self.number, DELIMITED, out);
                delimit(out, |out| items.try_for_each(|at| self.put.write(&cells.children[0], at, out)))
            }
            (Rule::Repeated, _) => items.try_for_each(|at| {
                write_key(self.number, wire_type, out);
                self.put.write(&cells.children[0], at, out)
            }),
            (Rule::Map, Put::Message(entry)) => items.try_for_each(|at| {
                write_key(self.number, DELIMITED, out);
                delimit(out, |out| entry.write(&cells.children, at, out))
            }),
            _ => {
                let start = out.len();
                write_key(self.number, wire_type, out);
                let value = out.len();
                self.put.write(cells, row, out)?;
                if self.rule == Rule::Implicit && out[value..].iter().all(|&byte| byte == 0) {
                    out.truncate(start);
                }
                Ok(())
            }
        }
    }
}

impl Put {
    fn write(&self, cells: &Cells, row: usize, out: &mut Vec<u8>) -> Result<(), Malformed> {
        match self {
            _ if cells.is_null(row) => Err(null_refused()),
            Self::Leaf(leaf) => leaf.write_cell(cells, row, out),
            Self::Message(message) => delimit(out, |out| message.write(&cells.children, row, out)),
        }
    }
}

impl Writes for Leaf {
    fn write(&self, value: Scalar, out: &mut Vec<u8>) -> Result<(), Unfit> {
        match (self, value) {
            (&Self::Integer { wide, signed, coding }, Scalar::Integer(n)) => {
                write_integer(n.into(), wide, signed, coding, out)?
            }
            (&Self::Integer { wide, signed, coding }, Scalar::Decimal(n, 0)) => {
                write_integer(n, wide, signed, coding, out)?
            }
            (Self::String | Self::Bytes, Scalar::Text(text)) => write_bytes(text.as_bytes(), out),
            (Self::Bytes, Scalar::Bytes(bytes)) => write_bytes(bytes, out),
            (Self::Bool, Scalar::Boolean(value)) => out.push(value.into()),
            (Self::Float, Scalar::Float(value)) if value.is_finite() && !(value as f32).is_finite() => {
                return Err(Unfit::Value);
            }
            (Self::Float, Scalar::Float(value)) => out.extend((value as f32).to_le_bytes()),
            (Self::Double, Scalar::Float(value)) => out.extend(value.to_le_bytes()),
            (Self::Float | Self::Double, Scalar::Integer(n)) => self.write(Scalar::Float(n as f64), out)?,
            (Self::Enum(values), Scalar::Text(text)) => {
                let named = values.iter().find(|(_, name)| name == text).map(|(number, _)| *number);
                write_varint(named.or_else(|| text.parse().ok()).ok_or(Unfit::Value)? as u64, out)
            }
            (Self::Timestamp, Scalar::Timestamp(micros)) => delimit::<Unfit>(out, |out| {
                let parts = [(1, micros.div_euclid(1_000_000)), (2, micros.rem_euclid(1_000_000) * 1000)];
                for (number, value) in parts.into_iter().filter(|(_, value)| *value != 0) {
                    write_key(number, VARINT, out);
                    write_varint(value as u64, out);
                }
                Ok(())
            })?,
            (Self::Wrapper(inner), _) => delimit(out, |out| {
                write_key(1, inner.wire_type(), out);
                inner.write(value, out)
            })?,
            _ => return Err(Unfit::Type),
        }
        Ok(())
    }
}

fn write_integer(value: i128, wide: bool, signed: bool, coding: Coding, out: &mut Vec<u8>) -> Result<(), Unfit> {
    let bytes = if wide { 8 } else { 4 };
    let limit = 1_i128 << (8 * bytes - usize::from(signed));
    if !(if signed { -limit } else { 0 }..limit).contains(&value) {
        return Err(Unfit::Value);
    }
    match coding {
        Coding::Varint => write_varint(value as u64, out),
        Coding::Zigzag => write_zigzag(value as i64, out),
        Coding::Fixed => out.extend_from_slice(&value.to_le_bytes()[..bytes]),
    }
    Ok(())
}

fn write_key(number: u32, wire_type: u8, out: &mut Vec<u8>) {
    write_varint(u64::from(number) << 3 | u64::from(wire_type), out);
}

fn write_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    write_varint(bytes.len() as u64, out);
    out.extend_from_slice(bytes);
}

/// Puts its length in front of what `write` adds.
fn delimit<E>(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>) -> Result<(), E>) -> Result<(), E> {
    let start = out.len();
    write(out)?;
    let end = out.len();
    write_varint((end - start) as u64, out);
    let length_bytes = out.len() - end;
    out[start..].rotate_right(length_bytes);
    Ok(())
}
