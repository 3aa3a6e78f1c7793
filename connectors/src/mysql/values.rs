//! Single values of the binary protocol.

use arrow::datatypes::DataType;
use chrono::{Datelike, NaiveDate, Timelike};
use mysql_async::Value;
use swiftwater_engine::{Error, Result};

use crate::database::decimal_text;
use crate::formats::columns::Scalar;
use crate::rowwise::{civil, midnight};

pub(super) fn scalar<'a>(value: &'a Value, data_type: &DataType) -> Result<Option<Scalar<'a>>> {
    Ok(Some(match (value, data_type) {
        (Value::NULL, _) => return Ok(None),
        (&Value::Int(bit @ (0 | 1)), DataType::Boolean) => Scalar::Boolean(bit == 1),
        (&Value::Int(number), _) => Scalar::Integer(number),
        (&Value::UInt(number), _) => Scalar::Decimal(number.into(), 0),
        (&Value::Float(number), _) => Scalar::Float(number.into()),
        (&Value::Double(number), _) => Scalar::Float(number),
        (Value::Bytes(bytes), DataType::Binary) => Scalar::Bytes(bytes),
        (Value::Bytes(bytes), _) => Scalar::text(bytes).map_err(Error::external)?,
        (&Value::Date(year, month, day, hour, minute, second, micros), _) => {
            let time = NaiveDate::from_ymd_opt(year.into(), month.into(), day.into())
                .and_then(|date| date.and_hms_micro_opt(hour.into(), minute.into(), second.into(), micros))
                .ok_or_else(|| Error::external(format!("{} is not a date", value.as_sql(true))))?;
            match data_type {
                DataType::Date32 => Scalar::Date(time.date().to_epoch_days()),
                _ => Scalar::Timestamp(time.and_utc().timestamp_micros()),
            }
        }
        (Value::Time(..), _) => return Err(Error::external("it has become a TIME since the table was opened")),
    }))
}

pub(super) fn parameter(value: Scalar) -> Value {
    match value {
        Scalar::Boolean(value) => Value::Int(value.into()),
        Scalar::Integer(number) => Value::Int(number),
        Scalar::Float(number) => Value::Double(number),
        Scalar::Decimal(digits, scale) => match u64::try_from(digits) {
            // A `BIT` column would take the text's bytes for its bits.
            Ok(whole) if scale == 0 => Value::UInt(whole),
            _ => decimal_text(digits, scale).into(),
        },
        Scalar::Text(text) => text.into(),
        Scalar::Bytes(bytes) => bytes.into(),
        Scalar::Date(days) => parameter(Scalar::Timestamp(midnight(days))),
        Scalar::Timestamp(micros) => {
            let time = civil(micros).expect("`Rows` has checked the year");
            let [month, day, hour, minute, second] =
                [time.month(), time.day(), time.hour(), time.minute(), time.second()].map(|part| part as u8);
            Value::Date(time.year() as u16, month, day, hour, minute, second, time.nanosecond() / 1000)
        }
    }
}
