//! Single values of the TDS protocol.

use arrow::datatypes::DataType;
use swiftwater_engine::{Error, Result};
use tiberius::ColumnData;
use tiberius::numeric::Numeric;
use tiberius::time::{Date, DateTime2, Time};

use super::types;
use crate::formats::cells::plain_type;
use crate::formats::columns::Scalar;
use crate::formats::scalars::MICROS_A_DAY;
use crate::rowwise::midnight;

/// TDS counts days from 0001-01-01.
const DAYS_BEFORE_1970: i32 = 719_162;

pub(super) fn scalar<'a>(value: &'a ColumnData<'static>, _: &DataType) -> Result<Option<Scalar<'a>>> {
    Ok(match value {
        ColumnData::Bit(value) => value.map(Scalar::Boolean),
        ColumnData::U8(number) => number.map(|number| Scalar::Integer(number.into())),
        ColumnData::I16(number) => number.map(|number| Scalar::Integer(number.into())),
        ColumnData::I32(number) => number.map(|number| Scalar::Integer(number.into())),
        ColumnData::I64(number) => number.map(Scalar::Integer),
        ColumnData::F32(number) => number.map(|number| Scalar::Float(number.into())),
        ColumnData::F64(number) => number.map(Scalar::Float),
        ColumnData::Numeric(number) => number.map(|number| Scalar::Decimal(number.value(), number.scale() as i8)),
        ColumnData::String(text) => text.as_deref().map(Scalar::Text),
        ColumnData::Binary(bytes) => bytes.as_deref().map(Scalar::Bytes),
        ColumnData::Date(date) => date.map(|date| Scalar::Date(days(date))),
        ColumnData::DateTime2(time) => time.map(timestamp),
        // Its date and time travel in UTC.
        ColumnData::DateTimeOffset(time) => time.map(|time| timestamp(time.datetime2())),
        _ => return Err(Error::external("its type has changed since the table was opened")),
    })
}

fn days(date: Date) -> i32 {
    date.days() as i32 - DAYS_BEFORE_1970
}

fn timestamp(time: DateTime2) -> Scalar<'static> {
    let tenths_of_micros = time.time().increments() * 10_u64.pow(7_u32.saturating_sub(time.time().scale().into()));
    Scalar::Timestamp(midnight(days(time.date())) + (tenths_of_micros / 10) as i64)
}

/// The type in which a column's values are sent, and its NULL.
pub(super) fn sent_as(data_type: &DataType) -> Result<(String, ColumnData<'static>)> {
    let plain = match plain_type(data_type) {
        DataType::Timestamp(unit, _) => DataType::Timestamp(unit, None),
        other => other,
    };
    let null = match plain {
        DataType::Boolean => ColumnData::Bit(None),
        DataType::Int64 => ColumnData::I64(None),
        DataType::Float64 => ColumnData::F64(None),
        DataType::Decimal128(..) => ColumnData::Numeric(None),
        DataType::Binary => ColumnData::Binary(None),
        DataType::Date32 => ColumnData::Date(None),
        DataType::Timestamp(..) => ColumnData::DateTime2(None),
        _ => ColumnData::String(None),
    };
    Ok((types::created(&plain)?, null))
}

pub(super) fn cell(value: Scalar<'_>) -> ColumnData<'_> {
    let date = |days: i32| Date::new((days + DAYS_BEFORE_1970) as u32);
    match value {
        Scalar::Boolean(value) => ColumnData::Bit(Some(value)),
        Scalar::Integer(number) => ColumnData::I64(Some(number)),
        Scalar::Float(number) => ColumnData::F64(Some(number)),
        Scalar::Decimal(digits, scale) => ColumnData::Numeric(Some(Numeric::new_with_scale(digits, scale as u8))),
        Scalar::Text(text) => ColumnData::String(Some(text.into())),
        Scalar::Bytes(bytes) => ColumnData::Binary(Some(bytes.into())),
        Scalar::Date(days) => ColumnData::Date(Some(date(days))),
        Scalar::Timestamp(micros) => {
            let time = Time::new(micros.rem_euclid(MICROS_A_DAY) as u64, 6);
            ColumnData::DateTime2(Some(DateTime2::new(date(micros.div_euclid(MICROS_A_DAY) as i32), time)))
        }
    }
}
