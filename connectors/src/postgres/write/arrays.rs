//! An Arrow column as a Postgres array in binary form.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, LargeStringArray, LargeStringBuilder};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{
    DataType, Date32Type, Float32Type, Float64Type, Int64Type, IntervalMonthDayNano, IntervalMonthDayNanoType,
    IntervalUnit, TimeUnit,
};
use arrow::util::display::FormatOptions;
use swiftwater_engine::{Error, Result};

use crate::formats::json_values;
use crate::formats::scalars::MICROS_A_DAY;
use crate::postgres::table::{Kind, Wire};

/// Postgres counts from the year 2000.
pub const EPOCH_DAYS: i32 = 10_957;

/// What comes before the values, each of which is a length and that many bytes.
pub const HEADER_BYTES: usize = 20;

/// Fails for a value that cannot be sent at all.
pub fn encode(column: &dyn Array, wire: Wire) -> Result<Vec<u8>> {
    let to = |data_type| cast(column, &data_type);
    let mut out = Vec::with_capacity(HEADER_BYTES + 12 * column.len());
    // One dimension; a flag for nulls, which the server ignores; the element type; the length; the first index.
    for word in [1, 0, wire.types().0.oid(), column.len() as u32, 1] {
        out.extend_from_slice(&word.to_be_bytes());
    }
    match wire {
        Wire::Boolean => put(&mut out, to(DataType::Boolean)?.as_boolean(), |value| [u8::from(value)]),
        Wire::Integer => put(&mut out, to(DataType::Int64)?.as_primitive::<Int64Type>(), i64::to_be_bytes),
        Wire::Single => put(&mut out, to(DataType::Float32)?.as_primitive::<Float32Type>(), f32::to_be_bytes),
        Wire::Double => put(&mut out, to(DataType::Float64)?.as_primitive::<Float64Type>(), f64::to_be_bytes),
        Wire::Bytes => put(&mut out, to(DataType::LargeBinary)?.as_binary::<i64>(), |bytes| bytes),
        // The extremes mean infinity. Next to them is out of range, which the server refuses.
        Wire::Date => put(&mut out, to(DataType::Date32)?.as_primitive::<Date32Type>(), |days| {
            days.saturating_sub(EPOCH_DAYS).max(i32::MIN + 1).to_be_bytes()
        }),
        Wire::Timestamp { .. } => {
            let (multiplier, divisor) = micros_in_tick(column.data_type());
            put(&mut out, to(DataType::Int64)?.as_primitive::<Int64Type>(), |ticks| {
                let micros = ticks.div_euclid(divisor).checked_mul(multiplier);
                let since_epoch = micros.and_then(|micros| micros.checked_sub(i64::from(EPOCH_DAYS) * MICROS_A_DAY));
                since_epoch.unwrap_or(i64::MIN).max(i64::MIN + 1).to_be_bytes()
            })
        }
        Wire::TimeOfDay => put(&mut out, &times_of_day(column)?, i64::to_be_bytes),
        Wire::Interval => put(&mut out, to(INTERVAL)?.as_primitive::<IntervalMonthDayNanoType>(), interval),
        Wire::Text => put_text(&mut out, to(DataType::LargeUtf8)?.as_string())?,
        Wire::Json => put_text(&mut out, &json(column)?)?,
        Wire::ArrayLiteral => put_text(&mut out, &literals(column)?)?,
    }
    Ok(out)
}

const INTERVAL: DataType = DataType::Interval(IntervalUnit::MonthDayNano);

/// Fails where Arrow would by default give a null, or the text of an error.
pub fn cast(column: &dyn Array, to: &DataType) -> Result<ArrayRef> {
    let options = CastOptions { safe: false, format_options: FormatOptions::new().with_display_error(false) };
    Ok(cast_with_options(column, to, &options)?)
}

pub fn put<T, B: AsRef<[u8]>>(out: &mut Vec<u8>, values: impl IntoIterator<Item = Option<T>>, bytes: impl Fn(T) -> B) {
    for value in values {
        let Some(value) = value.map(&bytes) else {
            out.extend_from_slice(&(-1_i32).to_be_bytes());
            continue;
        };
        out.extend_from_slice(&(value.as_ref().len() as u32).to_be_bytes());
        out.extend_from_slice(value.as_ref());
    }
}

fn put_text(out: &mut Vec<u8>, texts: &LargeStringArray) -> Result<()> {
    // The server would refuse it too, but without naming the column.
    if memchr::memchr(0, texts.value_data()).is_some() && texts.iter().flatten().any(|text| text.contains('\0')) {
        return Err(Error::invalid("Postgres cannot store a NUL character in text"));
    }
    out.reserve(texts.value_data().len());
    put(out, texts, |text| text);
    Ok(())
}

/// In microseconds. The next midnight is `24:00`, and any other day would be lost.
fn times_of_day(column: &dyn Array) -> Result<Int64Array> {
    let (multiplier, divisor) = micros_in_tick(column.data_type());
    cast(column, &DataType::Int64)?.as_primitive::<Int64Type>().try_unary(|ticks| {
        let micros = ticks.div_euclid(divisor).checked_mul(multiplier);
        micros.filter(|micros| (0..=MICROS_A_DAY).contains(micros)).ok_or_else(|| {
            Error::invalid("a `time` takes only a timestamp on 1 January 1970, since it would lose any other day")
                .with_help("CAST it to TIME in the query to keep only its time of day")
        })
    })
}

/// As a fraction.
fn micros_in_tick(data_type: &DataType) -> (i64, i64) {
    match data_type {
        DataType::Date32 => (MICROS_A_DAY, 1),
        DataType::Timestamp(TimeUnit::Second, _) => (1_000_000, 1),
        DataType::Timestamp(TimeUnit::Millisecond, _) | DataType::Date64 => (1000, 1),
        DataType::Timestamp(TimeUnit::Nanosecond, _) => (1, 1000),
        DataType::Dictionary(_, values) => micros_in_tick(values),
        DataType::RunEndEncoded(_, values) => micros_in_tick(values.data_type()),
        _ => (1, 1),
    }
}

fn interval(IntervalMonthDayNano { months, days, nanoseconds }: IntervalMonthDayNano) -> [u8; 16] {
    let mut bytes = [0; 16];
    bytes[..8].copy_from_slice(&(nanoseconds / 1000).to_be_bytes());
    bytes[8..12].copy_from_slice(&days.to_be_bytes());
    bytes[12..].copy_from_slice(&months.to_be_bytes());
    bytes
}

/// Has `write` spell each row that is not null.
fn spell(column: &dyn Array, write: impl Fn(usize, &mut Vec<u8>)) -> Result<LargeStringArray> {
    let (nulls, mut texts, mut text) = (column.logical_nulls(), LargeStringBuilder::new(), Vec::new());
    for row in 0..column.len() {
        if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            texts.append_null();
        } else {
            text.clear();
            write(row, &mut text);
            texts.append_value(str::from_utf8(&text).map_err(Error::internal)?);
        }
    }
    Ok(texts.finish())
}

fn json(column: &dyn Array) -> Result<LargeStringArray> {
    let values = json_values(column, false)?;
    spell(column, |row, out| values.write(row, out))
}

/// Each value as the input function of its Postgres type reads it, which for a list is `{"a",NULL}`.
fn literals(column: &dyn Array) -> Result<LargeStringArray> {
    let text = |column: &dyn Array| Ok::<_, Error>(cast(column, &DataType::LargeUtf8)?.as_string::<i64>().clone());
    match Kind::of(column.data_type()) {
        Kind::List(item) => {
            let lists = cast(column, &DataType::LargeList(Arc::clone(item)))?;
            let (offsets, items) = (lists.as_list::<i64>().offsets(), literals(lists.as_list::<i64>().values())?);
            let nested = matches!(Kind::of(item.data_type()), Kind::List(_));
            spell(column, |row, out| {
                array_literal(&items, offsets[row] as usize..offsets[row + 1] as usize, nested, out)
            })
        }
        Kind::Nested => json(column),
        Kind::Bytes => {
            let values = cast(column, &DataType::LargeBinary)?;
            let hex = |byte: &u8| [byte >> 4, byte & 15].map(|digit| b"0123456789abcdef"[usize::from(digit)]);
            spell(column, |row, out| {
                out.extend_from_slice(br"\x");
                out.extend(values.as_binary::<i64>().value(row).iter().flat_map(hex));
            })
        }
        Kind::Timestamp { .. } => text(&cast(column, &DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())))?),
        Kind::Interval => text(&cast(column, &INTERVAL)?),
        _ => text(column),
    }
}

fn array_literal(items: &LargeStringArray, range: std::ops::Range<usize>, nested: bool, out: &mut Vec<u8>) {
    out.push(b'{');
    for index in range.clone() {
        if index > range.start {
            out.push(b',');
        }
        if items.is_null(index) {
            out.extend_from_slice(b"NULL");
        } else if nested {
            out.extend_from_slice(items.value(index).as_bytes());
        } else {
            out.push(b'"');
            for byte in items.value(index).bytes() {
                if matches!(byte, b'"' | b'\\') {
                    out.push(b'\\');
                }
                out.push(byte);
            }
            out.push(b'"');
        }
    }
    out.push(b'}');
}
