//! Arrow columns as the few kinds of value that Avro, Protobuf and CSV are written from.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, StringArray, new_null_array};
use arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer, ScalarBuffer};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Fields, Float64Type, Int64Type, TimeUnit, TimestampMicrosecondType,
};
use swiftwater_engine::{Error, Result};

use super::columns::Scalar;
use super::{Malformed, type_name};
use crate::suggest;

pub(crate) struct Cells {
    nulls: Option<NullBuffer>,
    values: Values,
    /// A list's items, a map's keys and values, or a struct's fields.
    pub children: Vec<Cells>,
}

enum Values {
    Booleans(BooleanBuffer),
    Integers(ScalarBuffer<i64>),
    Floats(ScalarBuffer<f64>),
    Decimals(ScalarBuffer<i128>, i8),
    Texts(StringArray),
    Bytes(BinaryArray),
    Dates(ScalarBuffer<i32>),
    Timestamps(ScalarBuffer<i64>),
    Sequences(OffsetBuffer<i32>),
    None,
}

/// The type that stands for all of its kind.
pub(crate) fn plain_type(data_type: &DataType) -> DataType {
    match data_type {
        DataType::UInt64 => DataType::Decimal128(20, 0),
        integer if integer.is_integer() => DataType::Int64,
        float if float.is_floating() => DataType::Float64,
        &DataType::Decimal32(precision, scale) | &DataType::Decimal64(precision, scale) => {
            DataType::Decimal128(precision, scale)
        }
        DataType::LargeUtf8 | DataType::Utf8View => DataType::Utf8,
        DataType::LargeBinary | DataType::BinaryView | DataType::FixedSizeBinary(_) => DataType::Binary,
        DataType::Date64 => DataType::Date32,
        DataType::Timestamp(_, zone) => DataType::Timestamp(TimeUnit::Microsecond, zone.clone()),
        DataType::LargeList(item) | DataType::FixedSizeList(item, _) => DataType::List(item.clone()),
        DataType::Dictionary(_, values) => plain_type(values),
        other => other.clone(),
    }
}

impl Cells {
    /// A batch as one column of structs.
    pub(crate) fn rows(columns: &[ArrayRef]) -> Result<Self> {
        Ok(Self { nulls: None, values: Values::None, children: columns.iter().map(Self::of).collect::<Result<_>>()? })
    }

    fn of(array: &ArrayRef) -> Result<Self> {
        let strictly = CastOptions { safe: false, ..CastOptions::default() };
        let array = cast_with_options(array, &plain_type(array.data_type()), &strictly)?;
        let mut children = &[][..];
        let values = match array.data_type() {
            DataType::Null => Values::None,
            DataType::Boolean => Values::Booleans(array.as_boolean().values().clone()),
            DataType::Int64 => Values::Integers(array.as_primitive::<Int64Type>().values().clone()),
            DataType::Float64 => Values::Floats(array.as_primitive::<Float64Type>().values().clone()),
            &DataType::Decimal128(_, scale @ 0..) => {
                Values::Decimals(array.as_primitive::<Decimal128Type>().values().clone(), scale)
            }
            DataType::Utf8 => Values::Texts(array.as_string().clone()),
            DataType::Binary => Values::Bytes(array.as_binary().clone()),
            DataType::Date32 => Values::Dates(array.as_primitive::<Date32Type>().values().clone()),
            DataType::Timestamp(..) => {
                Values::Timestamps(array.as_primitive::<TimestampMicrosecondType>().values().clone())
            }
            DataType::List(_) => {
                children = std::slice::from_ref(array.as_list::<i32>().values());
                Values::Sequences(array.as_list::<i32>().offsets().clone())
            }
            DataType::Map(..) => {
                children = array.as_map().entries().columns();
                Values::Sequences(array.as_map().offsets().clone())
            }
            DataType::Struct(_) => {
                children = array.as_struct().columns();
                Values::None
            }
            other => return Err(Error::invalid(format!("{} cannot be written in this format", type_name(other)))),
        };
        Ok(Self { nulls: array.logical_nulls(), values, ..Self::rows(children)? })
    }

    #[inline]
    pub(crate) fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    /// `None` for a nested value.
    #[inline(always)]
    pub(crate) fn scalar(&self, row: usize) -> Option<Scalar<'_>> {
        Some(match &self.values {
            Values::Booleans(values) => Scalar::Boolean(values.value(row)),
            Values::Integers(values) => Scalar::Integer(values[row]),
            Values::Floats(values) => Scalar::Float(values[row]),
            Values::Decimals(values, scale) => Scalar::Decimal(values[row], *scale),
            Values::Texts(values) => Scalar::Text(values.value(row)),
            Values::Bytes(values) => Scalar::Bytes(values.value(row)),
            Values::Dates(days) => Scalar::Date(days[row]),
            Values::Timestamps(micros) => Scalar::Timestamp(micros[row]),
            Values::Sequences(_) | Values::None => return None,
        })
    }

    /// The rows of the children that make up a list or a map.
    pub(super) fn items(&self, row: usize) -> Range<usize> {
        let Values::Sequences(offsets) = &self.values else { return 0..0 };
        offsets[row] as usize..offsets[row + 1] as usize
    }
}

/// Why a value cannot be written as some type of a schema.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Unfit {
    /// No value of its type can.
    Type,
    Value,
}

/// A single value's type in a schema.
pub(super) trait Writes: std::fmt::Display {
    fn write(&self, value: Scalar, out: &mut Vec<u8>) -> Result<(), Unfit>;

    /// Refuses a column of which no value could be written.
    fn check(&self, data_type: &DataType) -> Result<()> {
        let sample = Cells::of(&new_null_array(data_type, 1))?;
        match sample.scalar(0).map(|value| self.write(value, &mut Vec::new())) {
            None | Some(Err(Unfit::Type)) if !data_type.is_null() => Err(cannot_become(data_type, self)),
            _ => Ok(()),
        }
    }

    #[inline]
    fn write_cell(&self, cells: &Cells, row: usize, out: &mut Vec<u8>) -> Result<(), Malformed> {
        let value = cells.scalar(row).expect("the column's type was checked");
        self.write(value, out).map_err(|_| Malformed::new(format!("{value} does not fit the schema's {self}")))
    }
}

pub(super) fn cannot_become(data_type: &DataType, target: &(impl std::fmt::Display + ?Sized)) -> Error {
    Error::invalid(format!("{} cannot be written as the schema's {target}", type_name(data_type)))
        .with_help("convert it in the query")
}

#[cold]
pub(super) fn null_refused() -> Malformed {
    Malformed::new("it is NULL, which the schema does not allow")
}

/// Refuses a column that a schema has no place for, since its values would be lost.
pub(super) fn check_all_known<'a>(columns: &Fields, known: impl Iterator<Item = &'a str> + Clone) -> Result<()> {
    let Some(stray) = columns.iter().find(|column| known.clone().all(|name| name != column.name())) else {
        return Ok(());
    };
    Err(Error::invalid(format!("the schema has no field `{}`", stray.name())).with_help(suggest(stray.name(), known)))
}

pub(crate) fn in_column(name: &str) -> impl FnOnce(Error) -> Error {
    move |error| error.context(format!("column `{name}`"))
}
