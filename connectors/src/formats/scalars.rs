//! Decimals, dates and timestamps from text. Each reader gives the exact value or `None`, never a near one.

use arrow::compute::kernels::cast_utils::{Parser, string_to_datetime};
use arrow::datatypes::{DataType, Date32Type, TimeUnit};
use chrono::Utc;

use super::type_name;

pub(crate) const MICROS_A_DAY: i64 = 86_400_000_000;

/// The years 1 to 9999. A larger number is surely in another unit.
const PLAUSIBLE_MICROS: std::ops::Range<i64> = -62_135_596_800_000_000..253_402_300_800_000_000;

/// The number times ten to the `scale`, if that is whole and has at most `precision` digits.
pub(crate) fn decimal(text: &str, precision: u8, scale: i8) -> Option<i128> {
    let (number, exponent) = match text.split_once(['e', 'E']) {
        Some((number, exponent)) => (number, i64::from(exponent.parse::<i32>().ok()?)),
        None => (text, 0),
    };
    let unsigned = number.strip_prefix(['-', '+']).unwrap_or(number);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    if whole.is_empty() && fraction.is_empty() {
        return None;
    }
    let mut places_left = whole.len() as i64 + exponent + i64::from(scale);
    let mut value = 0_i128;
    for digit in whole.chars().chain(fraction.chars()) {
        let digit = digit.to_digit(10)?;
        if places_left > 0 {
            value = value.checked_mul(10)?.checked_add(digit.into())?;
            places_left -= 1;
        } else if digit != 0 {
            return None;
        }
    }
    if value != 0 && places_left > 0 {
        value = value.checked_mul(10_i128.checked_pow(places_left.try_into().ok()?)?)?;
    }
    (value < 10_i128.pow(precision.into())).then(|| if number.starts_with('-') { -value } else { value })
}

/// An unscaled decimal at another scale, if no digit is lost and it has at most `precision`.
pub(crate) fn rescale(value: i128, from: i8, precision: u8, to: i8) -> Option<i128> {
    let factor = 10_i128.checked_pow(from.abs_diff(to).into())?;
    let value = if to >= from { value.checked_mul(factor)? } else { (value % factor == 0).then(|| value / factor)? };
    (value.unsigned_abs() < 10_u128.pow(precision.into())).then_some(value)
}

/// A big-endian number of any length, as Java's `BigInteger` writes it.
pub(crate) fn from_twos_complement(bytes: &[u8]) -> Option<i128> {
    let (first, rest) = bytes.split_first()?;
    rest.iter().try_fold(i128::from(*first as i8), |value, &byte| Some(value.checked_mul(256)? | i128::from(byte)))
}

/// Microseconds since 1970, from a count of `unit`s.
pub(crate) fn micros(ticks: i64, unit: TimeUnit) -> Option<i64> {
    exact_micros(ticks, unit).filter(|micros| PLAUSIBLE_MICROS.contains(micros))
}

/// The same for a unit that is not in doubt, and so for any year.
pub(crate) fn exact_micros(ticks: i64, unit: TimeUnit) -> Option<i64> {
    match unit {
        TimeUnit::Second => ticks.checked_mul(1_000_000),
        TimeUnit::Millisecond => ticks.checked_mul(1_000),
        TimeUnit::Microsecond => Some(ticks),
        TimeUnit::Nanosecond => Some(ticks.div_euclid(1_000)),
    }
}

/// Microseconds since 1970, from a number of `unit`s that may have a fraction.
pub(crate) fn epoch(text: &str, unit: TimeUnit) -> Option<i64> {
    if let Ok(ticks) = text.parse() {
        return micros(ticks, unit);
    }
    const PLACES: u32 = 18;
    let micros = match (decimal(text, 38, PLACES as i8)?, unit) {
        (scaled, TimeUnit::Second) => scaled.div_euclid(10_i128.pow(PLACES - 6)),
        (scaled, TimeUnit::Millisecond) => scaled.div_euclid(10_i128.pow(PLACES - 3)),
        (scaled, TimeUnit::Microsecond) => scaled.div_euclid(10_i128.pow(PLACES)),
        (scaled, TimeUnit::Nanosecond) => scaled.div_euclid(10_i128.pow(PLACES + 3)),
    };
    micros.try_into().ok().filter(|micros| PLAUSIBLE_MICROS.contains(micros))
}

/// The whole `unit`s in a number of microseconds.
pub(crate) fn ticks(micros: i64, unit: TimeUnit) -> i128 {
    match unit {
        TimeUnit::Second => micros.div_euclid(1_000_000).into(),
        TimeUnit::Millisecond => micros.div_euclid(1_000).into(),
        TimeUnit::Microsecond => micros.into(),
        TimeUnit::Nanosecond => i128::from(micros) * 1_000,
    }
}

pub(crate) fn boolean(text: &str) -> Option<bool> {
    let is = |word| text.eq_ignore_ascii_case(word);
    (is("true") || is("false")).then(|| is("true"))
}

/// Refuses a number too large for the type.
pub(crate) fn float<F: std::str::FromStr + Into<f64>>(text: &str) -> Option<f64> {
    text.parse::<F>().ok().map(F::into).filter(|value| value.is_finite() || special_float(text).is_some())
}

/// Days since 1970. A time may follow the date only if it is midnight, as spreadsheets write it.
pub(crate) fn date(text: &str) -> Option<i32> {
    if text.len() <= "yyyy-mm-dd".len() {
        return Date32Type::parse(text);
    }
    let micros = timestamp(text, false)?;
    (micros % MICROS_A_DAY == 0).then_some((micros / MICROS_A_DAY) as i32)
}

/// Microseconds since 1970, from ISO 8601. Text without a zone is in UTC.
pub(crate) fn timestamp(text: &str, zone_allowed: bool) -> Option<i64> {
    let time = text.get("yyyy-mm-ddT".len()..).unwrap_or_default().as_bytes();
    if !zone_allowed && !time.iter().all(|byte| byte.is_ascii_digit() || b":.".contains(byte)) {
        return None;
    }
    let parsed = if time.get(2) == Some(&b':') && time.get(5) != Some(&b':') {
        let (to_the_minute, zone) = text.split_at_checked("yyyy-mm-ddThh:mm".len())?;
        string_to_datetime(&Utc, &format!("{to_the_minute}:00{zone}"))
    } else {
        string_to_datetime(&Utc, text)
    };
    Some(parsed.ok()?.timestamp_micros())
}

/// The words for the floats that have no digits.
pub(crate) fn special_float(text: &str) -> Option<f64> {
    match text {
        "NaN" => Some(f64::NAN),
        "Infinity" | "+Infinity" | "INF" | "+INF" | "Inf" | "inf" => Some(f64::INFINITY),
        "-Infinity" | "-INF" | "-Inf" | "-inf" => Some(f64::NEG_INFINITY),
        _ => None,
    }
}

/// A type and what it takes, to follow "does not fit".
pub(crate) fn expectation(data_type: &DataType) -> String {
    let takes = match data_type {
        DataType::Boolean => "true or false".to_owned(),
        DataType::Int8 => "a whole number from -128 to 127".to_owned(),
        DataType::Int16 => "a whole number from -32768 to 32767".to_owned(),
        DataType::Int32 => "a whole number of 32 bits".to_owned(),
        DataType::Int64 => "a whole number of 64 bits".to_owned(),
        DataType::Float32 | DataType::Float64 => "a number within its range".to_owned(),
        DataType::Decimal128(precision, scale) => {
            format!("up to {} digits before the point and {scale} after", i16::from(*precision) - i16::from(*scale))
        }
        DataType::Utf8 => "text in UTF-8".to_owned(),
        DataType::Date32 => "a date like 2026-03-01".to_owned(),
        DataType::Timestamp(_, Some(_)) => "a time like 2026-03-01T09:30:00Z".to_owned(),
        DataType::Timestamp(_, None) => "a time like 2026-03-01T09:30:00, with no zone".to_owned(),
        _ => return type_name(data_type),
    };
    format!("{} ({takes})", type_name(data_type))
}

/// The start of a value, short enough for a message.
pub(crate) fn excerpt(value: &str) -> String {
    match value.char_indices().nth(60) {
        Some((end, _)) => format!("{}...", &value[..end]),
        None => value.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_decimal_is_exact_or_refused() {
        for (text, expected) in [
            ("12.3", Some(1230)),
            ("-0.05", Some(-5)),
            ("+.5", Some(50)),
            ("1.2300000000000000000000000000000000000000000", Some(123)),
            ("1234e-2", Some(1234)),
            ("9.9999E2", Some(99999)),
            ("0e999999", Some(0)),
            ("1000", None),
            ("1.234", None),
            ("1e-3", None),
            ("1e2000000000", None),
            ("1,5", None),
            ("-", None),
            ("", None),
        ] {
            assert_eq!(decimal(text, 5, 2), expected, "{text}");
        }
    }

    #[test]
    fn every_spelling_of_an_instant_gives_the_same_microsecond() {
        for text in ["1970-01-01T00:01:00Z", "1970-01-01 00:01:00", "1970-01-01T01:01+01:00", "1970-01-01 00:01"] {
            assert_eq!(timestamp(text, true), Some(60_000_000), "{text}");
        }
    }

    #[test]
    fn a_zone_or_a_time_is_never_dropped() {
        assert_eq!(timestamp("1970-01-01T01:00:00+01:00", false), None);
        assert_eq!(date("1970-01-02 00:00:00"), Some(1));
        assert_eq!(date("1970-01-02 10:00:00"), None);
        assert_eq!(date("01/02/2024"), None);
    }
}
