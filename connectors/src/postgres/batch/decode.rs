//! Arrow columns from the messages of a binary `COPY`, each of which is one row.

use std::sync::Arc;

use arrow::array::{ArrayRef, ListArray, NullBufferBuilder};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, FieldRef, SchemaRef};
use bytes::Bytes;
use swiftwater_engine::{Error, Result};

use super::RowDecoder;
use super::load::COPY_HEADER;
use crate::formats::scalars::MICROS_A_DAY;
use crate::formats::type_name;
use crate::postgres::changes::ColumnBuilder;
use crate::postgres::fields::Fields;
use crate::postgres::write::arrays::EPOCH_DAYS;

pub struct CopyDecoder {
    schema: SchemaRef,
    columns: Vec<Values>,
    has_started: bool,
}

enum Values {
    Plain(ColumnBuilder),
    List { item: FieldRef, items: ColumnBuilder, lengths: Vec<usize>, nulls: NullBufferBuilder },
}

impl CopyDecoder {
    pub fn new(schema: SchemaRef) -> Result<Self> {
        let values = |field: &FieldRef| match field.data_type() {
            DataType::List(item) => ColumnBuilder::new(item.data_type()).map(|items| Values::List {
                item: item.clone(),
                items,
                lengths: Vec::new(),
                nulls: NullBufferBuilder::new(0),
            }),
            other => ColumnBuilder::new(other).map(Values::Plain),
        };
        Ok(Self { columns: schema.fields().iter().map(values).collect::<Result<_>>()?, schema, has_started: false })
    }

    #[cold]
    fn misfit(&self, column: usize) -> Error {
        let field = self.schema.field(column);
        let (name, read_as) = (field.name(), type_name(field.data_type()));
        let such_as = match field.data_type() {
            DataType::Decimal128(..) => "NaN, or one with more digits",
            DataType::List(_) => "an array of arrays",
            _ => "infinity",
        };
        Error::external(format!("column `{name}` has a value that {read_as} cannot hold, such as {such_as}"))
            .with_help("name another type for it in `customSchema`; STRING holds any value")
    }
}

impl RowDecoder<Bytes> for CopyDecoder {
    #[inline]
    fn push(&mut self, message: Bytes) -> Result<Option<usize>> {
        let garbled = || Error::external("the server sent a row that is not in COPY's binary format");
        let mut rest = Fields(&message);
        if !self.has_started {
            (rest.0, self.has_started) = (rest.0.strip_prefix(COPY_HEADER).ok_or_else(garbled)?, true);
        }
        match rest.u16() {
            Some(u16::MAX) => return Ok(None),
            Some(count) if usize::from(count) == self.columns.len() => {}
            _ => return Err(garbled()),
        }
        for index in 0..self.columns.len() {
            if self.columns[index].push(rest.value().ok_or_else(garbled)?).is_none() {
                return Err(self.misfit(index));
            }
        }
        Ok(Some(message.len()))
    }

    fn finish(&mut self) -> Result<Vec<ArrayRef>> {
        self.columns.iter_mut().map(Values::finish).collect()
    }
}

impl Values {
    #[inline]
    fn push(&mut self, value: Option<&[u8]>) -> Option<()> {
        match self {
            Self::Plain(builder) => push_plain(builder, value),
            Self::List { items, lengths, nulls, .. } => {
                nulls.append(value.is_some());
                lengths.push(value.map_or(Some(0), |array| push_items(items, Fields(array)))?);
                Some(())
            }
        }
    }

    fn finish(&mut self) -> Result<ArrayRef> {
        match self {
            Self::Plain(builder) => builder.finish(),
            Self::List { item, items, lengths, nulls } => {
                let offsets = OffsetBuffer::from_lengths(lengths.drain(..));
                Ok(Arc::new(ListArray::try_new(item.clone(), offsets, items.finish()?, nulls.finish())?))
            }
        }
    }
}

/// Gives their number. The header is the dimensions, a flag and the type, and then a length and a first index for each.
fn push_items(items: &mut ColumnBuilder, mut array: Fields) -> Option<usize> {
    let dimensions = array.u32()?;
    array.bytes(8)?;
    if dimensions != 1 {
        return (dimensions == 0).then_some(0);
    }
    let length = array.u32()? as usize;
    array.bytes(4)?;
    (0..length).try_for_each(|_| push_plain(items, array.value()?)).map(|()| length)
}

/// `None` if the column's type cannot hold the value exactly.
#[inline]
fn push_plain(builder: &mut ColumnBuilder, value: Option<&[u8]>) -> Option<()> {
    let Some(bytes) = value else {
        builder.push(None);
        return Some(());
    };
    macro_rules! number {
        ($type:ty) => {
            <$type>::from_be_bytes(bytes.try_into().ok()?)
        };
    }
    match builder {
        ColumnBuilder::Boolean(values) => values.append_value(bytes != [0]),
        ColumnBuilder::Int16(values) => values.append_value(number!(i16)),
        ColumnBuilder::Int32(values) => values.append_value(number!(i32)),
        ColumnBuilder::Int64(values) => values.append_value(number!(i64)),
        // Postgres has one NaN, above every number. Arrow would put one that has its sign set below them.
        ColumnBuilder::Float32(values) => {
            values.append_value(Some(number!(f32)).filter(|n| !n.is_nan()).unwrap_or(f32::NAN))
        }
        ColumnBuilder::Float64(values) => {
            values.append_value(Some(number!(f64)).filter(|n| !n.is_nan()).unwrap_or(f64::NAN))
        }
        ColumnBuilder::Decimal(values, precision, scale) => {
            values.append_value(decimal(Fields(bytes), *precision, *scale)?)
        }
        // The extremes mean infinity, and the upper one overflows here.
        ColumnBuilder::Date(values) => {
            values.append_value(Some(number!(i32)).filter(|&days| days != i32::MIN)?.checked_add(EPOCH_DAYS)?);
        }
        ColumnBuilder::Timestamp(values) => {
            let micros = Some(number!(i64)).filter(|&micros| micros != i64::MIN)?;
            values.append_value(micros.checked_add(i64::from(EPOCH_DAYS) * MICROS_A_DAY)?);
        }
        ColumnBuilder::Binary(values, _) | ColumnBuilder::Text(values) => values.append_value(bytes),
    }
    Some(())
}

const POWERS_OF_TEN: [u128; 39] = {
    let (mut powers, mut exponent) = ([1; 39], 1);
    while exponent < powers.len() {
        powers[exponent] = powers[exponent - 1] * 10;
        exponent += 1;
    }
    powers
};

/// A `numeric` is a count, the weight of its first digit, a sign, a scale, and digits in base 10,000.
#[inline]
fn decimal(mut bytes: Fields, precision: u8, scale: i8) -> Option<i128> {
    let [_, _, w1, w2, sign @ (0 | 0x40), 0, _, _] = bytes.array()? else { return None };
    let (mut exponent, mut sum) = (4 * i32::from(i16::from_be_bytes([w1, w2])) + i32::from(scale), 0_u128);
    for &digit in bytes.0.as_chunks().0 {
        let digit = u128::from(u16::from_be_bytes(digit));
        if digit != 0 {
            let power = *POWERS_OF_TEN.get(exponent.unsigned_abs() as usize)?;
            let part = match exponent {
                0.. => digit.checked_mul(power)?,
                _ => digit.is_multiple_of(power).then(|| digit / power)?,
            };
            sum = sum.checked_add(part)?;
        }
        exponent -= 4;
    }
    (sum < POWERS_OF_TEN[usize::from(precision)]).then(|| if sign == 0 { sum as i128 } else { -(sum as i128) })
}
