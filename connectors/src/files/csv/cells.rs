//! The cells of one column as typed values, and the type that they suggest.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryArray, BooleanArray, Date32Array, Decimal128Array, Float32Array, Float64Array, Int8Array,
    Int16Array, Int32Array, Int64Array, StringArray, TimestampMicrosecondArray,
};
use arrow::datatypes::{DataType, Field};

use crate::formats::{scalars, timestamp_type};

/// Fails with the index of the first cell that does not fit. The field's type is not a nested one.
pub(super) fn parse(field: &Field, cells: &[Option<&str>]) -> Result<ArrayRef, usize> {
    if let Some(row) = cells.iter().position(|cell| cell.is_none() && !field.is_nullable()) {
        return Err(row);
    }
    let data_type = field.data_type().clone();
    Ok(match data_type {
        DataType::Boolean => Arc::new(collect::<BooleanArray, _>(cells, boolean)?),
        DataType::Int8 => Arc::new(collect::<Int8Array, i8>(cells, |text| text.parse().ok())?),
        DataType::Int16 => Arc::new(collect::<Int16Array, i16>(cells, |text| text.parse().ok())?),
        DataType::Int32 => Arc::new(collect::<Int32Array, i32>(cells, |text| text.parse().ok())?),
        DataType::Int64 => Arc::new(collect::<Int64Array, i64>(cells, |text| text.parse().ok())?),
        DataType::Float32 => Arc::new(collect::<Float32Array, f32>(cells, float)?),
        DataType::Float64 => Arc::new(collect::<Float64Array, f64>(cells, float)?),
        DataType::Date32 => Arc::new(collect::<Date32Array, _>(cells, scalars::date)?),
        DataType::Decimal128(precision, scale) => {
            let values: Decimal128Array = collect(cells, |text| scalars::decimal(text, precision, scale))?;
            Arc::new(values.with_data_type(data_type))
        }
        DataType::Timestamp(_, ref zone) => {
            let values: TimestampMicrosecondArray = collect(cells, |text| scalars::timestamp(text, zone.is_some()))?;
            Arc::new(values.with_data_type(data_type))
        }
        DataType::Binary => Arc::new(BinaryArray::from_iter(cells.iter().copied())),
        _ => Arc::new(StringArray::from(cells.to_vec())),
    })
}

fn collect<A: FromIterator<Option<T>>, T>(
    cells: &[Option<&str>],
    read: impl Fn(&str) -> Option<T>,
) -> Result<A, usize> {
    cells.iter().enumerate().map(|(row, cell)| cell.map(|text| read(text.trim()).ok_or(row)).transpose()).collect()
}

fn boolean(text: &str) -> Option<bool> {
    text.to_ascii_lowercase().parse().ok()
}

fn float<F: std::str::FromStr + Into<f64> + Copy>(text: &str) -> Option<F> {
    text.parse().ok().filter(|&value: &F| value.into().is_finite() || scalars::special_float(text).is_some())
}

/// The first type that holds every value without loss. So `007` and a number of 20 digits stay text.
pub(super) fn infer(values: &[&str]) -> DataType {
    let all = |fits: fn(&str) -> bool| !values.is_empty() && values.iter().all(|value| fits(value.trim()));
    if all(|text| is_plain_number(text) && text.parse::<i64>().is_ok()) {
        DataType::Int64
    } else if all(|text| is_plain_number(text) && float::<f64>(text).is_some() && !is_long_integer(text)) {
        DataType::Float64
    } else if all(|text| boolean(text).is_some()) {
        DataType::Boolean
    } else if all(|text| text.len() == "yyyy-mm-dd".len() && scalars::date(text).is_some()) {
        DataType::Date32
    } else if all(|text| scalars::timestamp(text, true).is_some()) {
        timestamp_type()
    } else {
        DataType::Utf8
    }
}

/// The first of a few values, such as `n/a`, that keep a column of numbers from being one.
pub(super) fn stray_among_numbers<'a>(values: &[&'a str]) -> Option<&'a str> {
    let mut strays = values.iter().filter(|value| float::<f64>(value.trim()).is_none());
    strays.next().copied().filter(|_| strays.count() < values.len() / 2)
}

/// Not a code with leading zeros, nor a telephone number.
fn is_plain_number(text: &str) -> bool {
    !matches!(text.trim_start_matches('-').as_bytes(), [b'+', ..] | [b'0', b'0'..=b'9', ..])
}

fn is_long_integer(text: &str) -> bool {
    let digits = text.trim_start_matches('-');
    digits.len() > f64::DIGITS as usize && digits.bytes().all(|byte| byte.is_ascii_digit())
}
