//! Avro's single values.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::{DataType, TimeUnit};

use crate::formats::cells::{Unfit, Writes};
use crate::formats::columns::Scalar;
use crate::formats::wire::{Cursor, write_zigzag};
use crate::formats::{Malformed, scalars, timestamp_type};

#[derive(Clone)]
pub(super) enum Leaf {
    Boolean,
    Int,
    Long,
    Float,
    Double,
    String,
    /// A `fixed` has a size.
    Bytes {
        size: Option<u64>,
    },
    Enum(Arc<[String]>),
    Decimal {
        size: Option<u64>,
        precision: u8,
        scale: i8,
    },
    Date,
    Timestamp {
        unit: TimeUnit,
        zoned: bool,
    },
}

impl Leaf {
    pub(super) fn primitive(name: &str) -> Option<Self> {
        Some(match name {
            "boolean" => Self::Boolean,
            "int" => Self::Int,
            "long" => Self::Long,
            "float" => Self::Float,
            "double" => Self::Double,
            "string" => Self::String,
            "bytes" => Self::Bytes { size: None },
            _ => return None,
        })
    }

    pub(super) fn data_type(&self) -> DataType {
        match *self {
            Self::Boolean => DataType::Boolean,
            Self::Int => DataType::Int32,
            Self::Long => DataType::Int64,
            Self::Float => DataType::Float32,
            Self::Double => DataType::Float64,
            Self::String | Self::Enum(_) => DataType::Utf8,
            Self::Bytes { .. } => DataType::Binary,
            Self::Decimal { precision, scale, .. } => DataType::Decimal128(precision, scale),
            Self::Date => DataType::Date32,
            Self::Timestamp { zoned: true, .. } => timestamp_type(),
            Self::Timestamp { zoned: false, .. } => DataType::Timestamp(TimeUnit::Microsecond, None),
        }
    }

    #[inline(always)]
    pub(super) fn read<'a>(&'a self, bytes: &mut Cursor<'a>) -> Result<Scalar<'a>, Malformed> {
        let out_of_range = || Malformed::new(format!("the value is beyond the range of its {self}"));
        Ok(match self {
            Self::Int | Self::Long => Scalar::Integer(bytes.zigzag()?),
            Self::String => Scalar::text(sized(bytes, None)?)?,
            Self::Boolean => match bytes.array::<1>()? {
                [byte @ (0 | 1)] => Scalar::Boolean(byte == 1),
                _ => return Err(out_of_range()),
            },
            Self::Float => Scalar::Float(f32::from_le_bytes(bytes.array()?).into()),
            Self::Double => Scalar::Float(f64::from_le_bytes(bytes.array()?)),
            Self::Bytes { size } => Scalar::Bytes(sized(bytes, *size)?),
            Self::Enum(symbols) => Scalar::Text(symbols.get(bytes.zigzag()? as usize).ok_or_else(out_of_range)?),
            Self::Decimal { size, scale, .. } => {
                Scalar::Decimal(scalars::from_twos_complement(sized(bytes, *size)?).ok_or_else(out_of_range)?, *scale)
            }
            Self::Date => Scalar::Date(bytes.zigzag()?.try_into().map_err(|_| out_of_range())?),
            Self::Timestamp { unit, .. } => {
                Scalar::Timestamp(scalars::exact_micros(bytes.zigzag()?, *unit).ok_or_else(out_of_range)?)
            }
        })
    }

    #[inline]
    pub(super) fn skip(&self, bytes: &mut Cursor) -> Result<(), Malformed> {
        match *self {
            Self::Int | Self::Long | Self::Enum(_) | Self::Date | Self::Timestamp { .. } => bytes.varint().map(drop),
            Self::String => sized(bytes, None).map(drop),
            Self::Bytes { size } | Self::Decimal { size, .. } => sized(bytes, size).map(drop),
            Self::Boolean => bytes.take(1).map(drop),
            Self::Float => bytes.take(4).map(drop),
            Self::Double => bytes.take(8).map(drop),
        }
    }
}

/// A negative length becomes one that no message has.
#[inline]
pub(super) fn sized<'a>(bytes: &mut Cursor<'a>, size: Option<u64>) -> Result<&'a [u8], Malformed> {
    let size = match size {
        Some(size) => size,
        None => bytes.zigzag()? as u64,
    };
    bytes.take(size)
}

impl Writes for Leaf {
    #[inline]
    fn write(&self, value: Scalar, out: &mut Vec<u8>) -> Result<(), Unfit> {
        match (self, value) {
            (Self::Long, Scalar::Integer(n)) => write_zigzag(n, out),
            (Self::String | Self::Bytes { size: None }, Scalar::Text(text)) => write_sized(text.as_bytes(), None, out)?,
            (Self::Int, Scalar::Integer(n)) => write_zigzag(i32::try_from(n).map_err(|_| Unfit::Value)?.into(), out),
            (Self::Int | Self::Long, Scalar::Decimal(whole, 0)) => {
                return self.write(Scalar::Integer(whole.try_into().map_err(|_| Unfit::Value)?), out);
            }
            (Self::Boolean, Scalar::Boolean(value)) => out.push(value.into()),
            (Self::Float, Scalar::Float(value)) if value.is_finite() && !(value as f32).is_finite() => {
                return Err(Unfit::Value);
            }
            (Self::Float, Scalar::Float(value)) => out.extend((value as f32).to_le_bytes()),
            (Self::Double, Scalar::Float(value)) => out.extend(value.to_le_bytes()),
            (Self::Float | Self::Double, Scalar::Integer(n)) => return self.write(Scalar::Float(n as f64), out),
            (Self::Bytes { size }, Scalar::Bytes(bytes)) => write_sized(bytes, *size, out)?,
            (Self::Enum(symbols), Scalar::Text(text)) => {
                write_zigzag(symbols.iter().position(|symbol| symbol == text).ok_or(Unfit::Value)? as i64, out)
            }
            (Self::Decimal { .. }, Scalar::Integer(n)) => return self.write(Scalar::Decimal(n.into(), 0), out),
            (&Self::Decimal { size, precision, scale }, Scalar::Decimal(value, from)) => {
                write_decimal(scalars::rescale(value, from, precision, scale).ok_or(Unfit::Value)?, size, out)?
            }
            (Self::Date, Scalar::Date(days)) => write_zigzag(days.into(), out),
            (Self::Timestamp { unit, .. }, Scalar::Timestamp(micros)) => {
                write_zigzag(scalars::ticks(micros, *unit).try_into().map_err(|_| Unfit::Value)?, out)
            }
            _ => return Err(Unfit::Type),
        }
        Ok(())
    }
}

#[inline]
pub(super) fn write_sized(bytes: &[u8], size: Option<u64>, out: &mut Vec<u8>) -> Result<(), Unfit> {
    match size {
        None => write_zigzag(bytes.len() as i64, out),
        Some(size) if size != bytes.len() as u64 => return Err(Unfit::Value),
        Some(_) => {}
    }
    out.extend_from_slice(bytes);
    Ok(())
}

fn write_decimal(value: i128, size: Option<u64>, out: &mut Vec<u8>) -> Result<(), Unfit> {
    let (bytes, sign_bits) =
        (value.to_be_bytes(), if value < 0 { value.leading_ones() } else { value.leading_zeros() });
    let shortest = &bytes[(sign_bits as usize - 1) / 8..];
    let Some(size) = size else { return write_sized(shortest, None, out) };
    let padding = (size as usize).checked_sub(shortest.len()).ok_or(Unfit::Value)?;
    out.extend(std::iter::repeat_n(if value < 0 { u8::MAX } else { 0 }, padding).chain(shortest.iter().copied()));
    Ok(())
}

impl fmt::Display for Leaf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Boolean => "boolean",
            Self::Int => "int",
            Self::Long => "long",
            Self::Float => "float",
            Self::Double => "double",
            Self::String => "string",
            Self::Bytes { size: None } => "bytes",
            Self::Bytes { size: Some(size) } => return write!(f, "fixed({size})"),
            Self::Enum(symbols) => return write!(f, "enum ({})", scalars::excerpt(&symbols.join(", "))),
            Self::Decimal { precision, scale, .. } => return write!(f, "decimal({precision},{scale})"),
            Self::Date => "date",
            Self::Timestamp { .. } => "timestamp",
        })
    }
}
