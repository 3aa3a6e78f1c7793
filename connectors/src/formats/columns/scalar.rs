//! Single values on their way into a column, or out of one.

use std::fmt;

use arrow::datatypes::DataType;
use swiftwater_engine::time::format_time;

use super::{Column, Offsets, Values, push};
use crate::formats::{Malformed, Spelling, json, scalars};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Scalar<'a> {
    Boolean(bool),
    Integer(i64),
    Float(f64),
    /// Unscaled, and its scale.
    Decimal(i128, i8),
    Text(&'a str),
    Bytes(&'a [u8]),
    /// Days since 1970.
    Date(i32),
    /// Microseconds since 1970.
    Timestamp(i64),
}

impl<'a> Scalar<'a> {
    #[inline]
    pub(crate) fn text(bytes: &'a [u8]) -> Result<Self, Malformed> {
        str::from_utf8(bytes).map(Self::Text).map_err(|_| Malformed::new("a string is not UTF-8"))
    }
}

impl Column {
    /// Adds a value that its format has given a type.
    #[inline(always)]
    pub(crate) fn push(&mut self, value: Scalar) -> Result<(), Malformed> {
        let fitted = match (&mut self.values, value) {
            (Values::Integers(values, range), Scalar::Integer(n)) => range.contains(&n).then(|| values.push(n)),
            (Values::Strings(offsets, bytes), Scalar::Text(text)) => push_bytes(offsets, bytes, text.as_bytes()),
            (Values::Timestamps { micros, .. }, Scalar::Timestamp(time)) => push(micros, Some(time)),
            _ => self.push_rarer(value),
        };
        self.count(fitted, value)
    }

    fn push_rarer(&mut self, value: Scalar) -> Option<()> {
        match (&mut self.values, value) {
            (Values::Booleans(values), Scalar::Boolean(value)) => push(values, Some(value)),
            (Values::Integers(values, range), Scalar::Decimal(whole, 0)) => {
                push(values, i64::try_from(whole).ok().filter(|n| range.contains(n)))
            }
            (Values::Floats { values, single }, Scalar::Float(value)) => {
                (!*single || !value.is_finite() || (value as f32).is_finite()).then(|| values.push(value))
            }
            (Values::Floats { values, .. }, Scalar::Integer(n)) => push(values, Some(n as f64)),
            (Values::Decimals { values, precision, scale }, Scalar::Decimal(value, from)) => {
                push(values, scalars::rescale(value, from, *precision, *scale))
            }
            (Values::Decimals { values, precision, scale }, Scalar::Integer(n)) => {
                push(values, scalars::rescale(n.into(), 0, *precision, *scale))
            }
            (Values::Binaries(offsets, bytes), Scalar::Bytes(value)) => push_bytes(offsets, bytes, value),
            (Values::Strings(offsets, bytes), Scalar::Bytes(value)) => {
                push_bytes(offsets, bytes, str::from_utf8(value).ok()?.as_bytes())
            }
            (Values::Dates(days), Scalar::Date(day)) => push(days, Some(day.into())),
            (Values::Timestamps { micros, .. }, Scalar::Integer(ticks)) => {
                push(micros, scalars::micros(ticks, self.spelling.unit?))
            }
            (
                Values::Binaries(..) | Values::Decimals { .. } | Values::Dates(_) | Values::Timestamps { .. },
                Scalar::Text(text),
            ) => self.parse(text),
            _ => None,
        }
    }

    /// Adds a value from a format that has only text.
    pub(crate) fn push_text(&mut self, text: &str) -> Result<(), Malformed> {
        let fitted = self.parse(text);
        self.count(fitted, Scalar::Text(text))
    }

    fn parse(&mut self, text: &str) -> Option<()> {
        let word = text.trim();
        match &mut self.values {
            Values::Strings(offsets, bytes) | Values::Binaries(offsets, bytes) => {
                push_bytes(offsets, bytes, text.as_bytes())
            }
            Values::Booleans(values) => push(values, scalars::boolean(word)),
            Values::Integers(values, range) => push(values, word.parse().ok().filter(|n| range.contains(n))),
            Values::Floats { values, single: true } => push(values, scalars::float::<f32>(word)),
            Values::Floats { values, single: false } => push(values, scalars::float::<f64>(word)),
            Values::Decimals { values, precision, scale } => push(values, scalars::decimal(word, *precision, *scale)),
            Values::Dates(days) => push(days, self.spelling.date(word)),
            Values::Timestamps { micros, zoned } => push(micros, self.spelling.timestamp(word, *zoned)),
            Values::Lists { .. } | Values::Maps { .. } | Values::Structs(_) => None,
        }
    }

    #[inline(always)]
    fn count(&mut self, fitted: Option<()>, value: Scalar) -> Result<(), Malformed> {
        fitted.map(|()| self.len += 1).ok_or_else(|| self.refuse(value))
    }

    #[cold]
    fn refuse(&self, value: Scalar) -> Malformed {
        let Spelling { unit, timestamps, dates, .. } = &*self.spelling;
        let hint = match (&self.data_type, value) {
            (DataType::Timestamp(..), Scalar::Integer(_)) if unit.is_none() => "; `timestampUnit` says what it counts",
            (DataType::Timestamp(..), Scalar::Text(_)) if unit.is_none() && timestamps.is_none() => {
                "; `timestampFormat` or `timestampUnit` declares another spelling"
            }
            (DataType::Date32, Scalar::Text(_)) if dates.is_none() => "; `dateFormat` declares another spelling",
            _ => "",
        };
        Malformed::new(format!("{value} does not fit {}{hint}", self.spelling.expectation(&self.data_type)))
    }
}

/// Arrow counts a column's bytes in 32 bits, and a short message can stand for long names of an enum.
#[inline]
fn push_bytes(offsets: &mut Offsets, bytes: &mut Vec<u8>, value: &[u8]) -> Option<()> {
    i32::try_from(bytes.len() + value.len()).ok()?;
    bytes.extend_from_slice(value);
    offsets.push(bytes.len());
    Some(())
}

impl fmt::Display for Scalar<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Boolean(value) => write!(f, "`{value}`"),
            Self::Integer(value) => write!(f, "`{value}`"),
            Self::Float(value) => write!(f, "`{value:?}`"),
            Self::Decimal(unscaled, scale) => {
                let mut digits = Vec::new();
                json::write::decimal(unscaled, scale.max(0) as usize, &mut digits);
                write!(f, "`{}`", digits.escape_ascii())
            }
            Self::Text(text) => write!(f, "`{}`", scalars::excerpt(text).replace(char::is_control, " ")),
            Self::Bytes(bytes) => write!(f, "a value of {} bytes", bytes.len()),
            Self::Date(_) => f.write_str("a date"),
            Self::Timestamp(micros) => write!(f, "the time {}", format_time(micros)),
        }
    }
}
