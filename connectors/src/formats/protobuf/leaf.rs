//! Protobuf's single values, and the well-known messages that stand for one.

use std::fmt;

use arrow::datatypes::DataType;
use prost_reflect::Kind;

use crate::formats::columns::Scalar;
use crate::formats::wire::{Cursor, MAX_SKIPPED_DEPTH, too_deep};
use crate::formats::{Malformed, timestamp_type};

/// The low bits of a field's key.
pub(super) const VARINT: u8 = 0;
const FIXED_64: u8 = 1;
pub(super) const DELIMITED: u8 = 2;
const GROUP_START: u8 = 3;
const GROUP_END: u8 = 4;
const FIXED_32: u8 = 5;

#[derive(Clone)]
pub(super) enum Leaf {
    Bool,
    Integer {
        wide: bool,
        signed: bool,
        coding: Coding,
    },
    Float,
    Double,
    String,
    Bytes,
    /// Sorted by number.
    Enum(Vec<(i32, String)>),
    Timestamp,
    /// Such as `google.protobuf.Int64Value`.
    Wrapper(Box<Leaf>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Coding {
    Varint,
    Zigzag,
    Fixed,
}

impl Leaf {
    /// `None` for an ordinary message.
    pub(super) fn of(kind: &Kind) -> Option<Self> {
        let integer = |bits, signed, coding| Self::Integer { wide: bits == 64, signed, coding };
        Some(match kind {
            Kind::Bool => Self::Bool,
            Kind::Int32 => integer(32, true, Coding::Varint),
            Kind::Int64 => integer(64, true, Coding::Varint),
            Kind::Uint32 => integer(32, false, Coding::Varint),
            Kind::Uint64 => integer(64, false, Coding::Varint),
            Kind::Sint32 => integer(32, true, Coding::Zigzag),
            Kind::Sint64 => integer(64, true, Coding::Zigzag),
            Kind::Fixed32 => integer(32, false, Coding::Fixed),
            Kind::Fixed64 => integer(64, false, Coding::Fixed),
            Kind::Sfixed32 => integer(32, true, Coding::Fixed),
            Kind::Sfixed64 => integer(64, true, Coding::Fixed),
            Kind::Float => Self::Float,
            Kind::Double => Self::Double,
            Kind::String => Self::String,
            Kind::Bytes => Self::Bytes,
            Kind::Enum(values) => {
                let mut values: Vec<_> = values.values().map(|value| (value.number(), value.name().into())).collect();
                values.sort_by_key(|(number, _)| *number);
                Self::Enum(values)
            }
            Kind::Message(message) if message.full_name() == "google.protobuf.Timestamp" => Self::Timestamp,
            Kind::Message(message) if message.parent_file().name() == "google/protobuf/wrappers.proto" => {
                Self::Wrapper(Self::of(&message.get_field(1)?.kind())?.into())
            }
            Kind::Message(_) => return None,
        })
    }

    pub(super) fn data_type(&self) -> DataType {
        match self {
            Self::Bool => DataType::Boolean,
            Self::Integer { wide: false, signed: true, .. } => DataType::Int32,
            Self::Integer { wide: true, signed: false, .. } => DataType::Decimal128(20, 0),
            Self::Integer { .. } => DataType::Int64,
            Self::Float => DataType::Float32,
            Self::Double => DataType::Float64,
            Self::String | Self::Enum(_) => DataType::Utf8,
            Self::Bytes => DataType::Binary,
            Self::Timestamp => timestamp_type(),
            Self::Wrapper(inner) => inner.data_type(),
        }
    }

    #[inline]
    pub(super) fn wire_type(&self) -> u8 {
        match self {
            Self::Float | Self::Integer { wide: false, coding: Coding::Fixed, .. } => FIXED_32,
            Self::Double | Self::Integer { wide: true, coding: Coding::Fixed, .. } => FIXED_64,
            Self::Bool | Self::Integer { .. } | Self::Enum(_) => VARINT,
            Self::String | Self::Bytes | Self::Timestamp | Self::Wrapper(_) => DELIMITED,
        }
    }

    /// Hands the value to `take`, since an enum's number that has no name is spelled out on the spot.
    #[inline]
    pub(super) fn read(
        &self,
        bytes: &mut Cursor,
        take: &mut impl FnMut(Scalar) -> Result<(), Malformed>,
    ) -> Result<(), Malformed> {
        let value = match *self {
            Self::Integer { wide, signed, coding } => {
                let bits = match coding {
                    Coding::Varint => bytes.varint()?,
                    Coding::Zigzag => bytes.zigzag()? as u64,
                    Coding::Fixed if wide => u64::from_le_bytes(bytes.array()?),
                    Coding::Fixed => u32::from_le_bytes(bytes.array()?).into(),
                };
                // Protobuf's libraries would cut a number that its producer has since widened.
                match (wide, signed) {
                    (false, true) if coding == Coding::Fixed => Scalar::Integer((bits as i32).into()),
                    (_, false) if bits > i64::MAX as u64 => Scalar::Decimal(bits.into(), 0),
                    _ => Scalar::Integer(bits as i64),
                }
            }
            Self::String => Scalar::text(delimited(bytes)?.0)?,
            Self::Bytes => Scalar::Bytes(delimited(bytes)?.0),
            Self::Bool => Scalar::Boolean(bytes.varint()? != 0),
            Self::Float => Scalar::Float(f32::from_le_bytes(bytes.array()?).into()),
            Self::Double => Scalar::Float(f64::from_le_bytes(bytes.array()?)),
            Self::Enum(ref values) => {
                let number = bytes.varint()? as i32;
                match values.get(values.partition_point(|(known, _)| *known < number)) {
                    Some((known, name)) if *known == number => Scalar::Text(name),
                    _ => return take(Scalar::Text(itoa::Buffer::new().format(number))),
                }
            }
            Self::Timestamp => {
                let fields = delimited(bytes)?;
                let number = |field| last_field(fields, field, VARINT)?.varint().map(|bits| bits as i64);
                let (seconds, nanos) = (number(1)?, number(2)?);
                let micros = seconds.checked_mul(1_000_000).and_then(|micros| micros.checked_add(nanos / 1000));
                let micros = micros.filter(|_| (0..1_000_000_000).contains(&nanos));
                Scalar::Timestamp(micros.ok_or_else(|| Malformed::new("the timestamp is beyond its range"))?)
            }
            Self::Wrapper(ref inner) => {
                return inner.read(&mut last_field(delimited(bytes)?, 1, inner.wire_type())?, take);
            }
        };
        take(value)
    }
}

/// Reads as zero, false or nothing in every type.
pub(super) const ZERO: Cursor = Cursor(&[0; 8]);

/// A field's number and wire type.
#[inline]
pub(super) fn key(bytes: &mut Cursor) -> Result<(u32, u8), Malformed> {
    match u32::try_from(bytes.varint()?) {
        Ok(key @ 8..) => Ok((key >> 3, key as u8 & 7)),
        _ => Err(Malformed::new("this is not Protobuf: a field has no valid number")),
    }
}

#[inline]
pub(super) fn delimited<'a>(bytes: &mut Cursor<'a>) -> Result<Cursor<'a>, Malformed> {
    let length = bytes.varint()?;
    bytes.take(length).map(Cursor)
}

pub(super) fn skip(bytes: &mut Cursor, wire_type: u8, depth: usize) -> Result<(), Malformed> {
    match wire_type {
        VARINT => bytes.varint().map(drop),
        FIXED_64 => bytes.take(8).map(drop),
        DELIMITED => delimited(bytes).map(drop),
        FIXED_32 => bytes.take(4).map(drop),
        GROUP_START if depth == MAX_SKIPPED_DEPTH => Err(too_deep()),
        GROUP_START => loop {
            match key(bytes)? {
                (_, GROUP_END) => return Ok(()),
                (_, inner) => skip(bytes, inner, depth + 1)?,
            }
        },
        _ => Err(Malformed::new(format!("this is not Protobuf: a field has the wire type {wire_type}"))),
    }
}

#[cold]
pub(super) fn wrong_wire_type(found: u8) -> Malformed {
    Malformed::new(format!("it has the wire type {found}, so it was written with another schema"))
}

/// Where the value of a field starts.
fn last_field(mut fields: Cursor<'_>, number: u32, wire_type: u8) -> Result<Cursor<'_>, Malformed> {
    let mut value = ZERO;
    while !fields.0.is_empty() {
        let (found, found_type) = key(&mut fields)?;
        if found == number {
            value = if found_type == wire_type { fields } else { return Err(wrong_wire_type(found_type)) };
        }
        skip(&mut fields, found_type, 0)?;
    }
    Ok(value)
}

impl fmt::Display for Leaf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Bool => "bool",
            Self::Integer { wide: false, signed: true, .. } => "int32",
            Self::Integer { wide: true, signed: true, .. } => "int64",
            Self::Integer { wide: false, signed: false, .. } => "uint32",
            Self::Integer { wide: true, signed: false, .. } => "uint64",
            Self::Float => "float",
            Self::Double => "double",
            Self::String => "string",
            Self::Bytes => "bytes",
            Self::Enum(_) => "enum",
            Self::Timestamp => "Timestamp",
            Self::Wrapper(inner) => return inner.fmt(f),
        })
    }
}
