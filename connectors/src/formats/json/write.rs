//! Single values as JSON, spelled as Spark spells them.

use arrow::datatypes::TimeUnit;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use chrono::{DateTime, Datelike, NaiveDate, Timelike};
use smallvec::SmallVec;

use crate::formats::{Spelling, scalars};

#[inline]
pub(crate) fn integer(value: impl itoa::Integer, out: &mut Vec<u8>) {
    out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
}

#[inline]
pub(super) fn string(text: &str, out: &mut Vec<u8>) {
    // With no early exit, the compiler checks many bytes at a time.
    let needs_escapes =
        text.bytes().fold(false, |found, byte| found | (byte < b' ') | (byte == b'"') | (byte == b'\\'));
    if needs_escapes {
        return serde_json::to_writer(out, text).expect("writing to memory cannot fail");
    }
    out.reserve(text.len() + 2);
    out.push(b'"');
    out.extend_from_slice(text.as_bytes());
    out.push(b'"');
}

/// Makes a string of whatever `value` writes, as an object's key must be.
pub(super) fn as_string(out: &mut Vec<u8>, value: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len();
    value(out);
    if out[start] != b'"' {
        let json: SmallVec<[u8; 48]> = out.drain(start..).collect();
        string(&String::from_utf8_lossy(&json), out);
    }
}

pub(crate) fn float<F: zmij::Float + Into<f64>>(value: F, out: &mut Vec<u8>) {
    match value.into() {
        f64::INFINITY => string("Infinity", out),
        f64::NEG_INFINITY => string("-Infinity", out),
        wide if wide.is_nan() => string("NaN", out),
        _ => out.extend_from_slice(zmij::Buffer::new().format_finite(value).as_bytes()),
    }
}

pub(crate) fn decimal(unscaled: i128, scale: usize, out: &mut Vec<u8>) {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(unscaled.unsigned_abs()).as_bytes();
    let (whole, fraction) = digits.split_at(digits.len().saturating_sub(scale));
    if unscaled < 0 {
        out.push(b'-');
    }
    out.extend_from_slice(if whole.is_empty() { b"0" } else { whole });
    if scale > 0 {
        out.push(b'.');
        out.resize(out.len() + scale - fraction.len(), b'0');
        out.extend_from_slice(fraction);
    }
}

pub(super) fn binary(bytes: &[u8], out: &mut Vec<u8>) {
    out.push(b'"');
    let start = out.len();
    out.resize(start + bytes.len().div_ceil(3) * 4, 0);
    BASE64_STANDARD.encode_slice(bytes, &mut out[start..]).expect("four bytes were set aside for every three");
    out.push(b'"');
}

pub(crate) fn spelled_date(days: i32, spelling: &Spelling, out: &mut Vec<u8>) {
    let midnight = i64::from(days).checked_mul(scalars::MICROS_A_DAY);
    match spelling.dates.as_ref().zip(midnight).and_then(|(pattern, midnight)| pattern.write(midnight)) {
        Some(text) => string(text.as_ref(), out),
        None => date(days, out),
    }
}

pub(crate) fn spelled_timestamp(ticks: i64, unit: TimeUnit, zoned: bool, spelling: &Spelling, out: &mut Vec<u8>) {
    match (scalars::exact_micros(ticks, unit), spelling.unit, &spelling.timestamps) {
        (_, Some(wanted), _) if wanted == unit => integer(ticks, out),
        (Some(micros), Some(wanted), _) => integer(scalars::ticks(micros, wanted), out),
        (Some(micros), _, Some(pattern)) if let Some(text) = pattern.write(micros) => string(text.as_ref(), out),
        _ => timestamp(ticks, unit, zoned, out),
    }
}

/// A date beyond the calendar's 262,000 years stays a number of days.
fn date(days: i32, out: &mut Vec<u8>) {
    let Some(midnight) = DateTime::from_timestamp(i64::from(days) * 86_400, 0) else { return integer(days, out) };
    out.push(b'"');
    calendar_day(midnight.date_naive(), out);
    out.push(b'"');
}

/// Always has milliseconds, and more digits when the value does. One beyond the calendar stays a number of seconds.
fn timestamp(ticks: i64, unit: TimeUnit, zoned: bool, out: &mut Vec<u8>) {
    let ticks_a_second = match unit {
        TimeUnit::Second => 1,
        TimeUnit::Millisecond => 1_000,
        TimeUnit::Microsecond => 1_000_000,
        TimeUnit::Nanosecond => 1_000_000_000,
    };
    let seconds = ticks.div_euclid(ticks_a_second);
    let nanos = (ticks.rem_euclid(ticks_a_second) * (1_000_000_000 / ticks_a_second)) as u32;
    let Some(time) = DateTime::from_timestamp(seconds, 0).map(|time| time.naive_utc()) else {
        return integer(seconds, out);
    };
    out.push(b'"');
    calendar_day(time.date(), out);
    padded::<2>(b'T', time.hour(), out);
    padded::<2>(b':', time.minute(), out);
    padded::<2>(b':', time.second(), out);
    match (nanos % 1_000_000, nanos % 1_000) {
        (0, _) => padded::<3>(b'.', nanos / 1_000_000, out),
        (_, 0) => padded::<6>(b'.', nanos / 1_000, out),
        _ => padded::<9>(b'.', nanos, out),
    }
    out.extend_from_slice(if zoned { b"Z\"" } else { b"\"" });
}

fn calendar_day(day: NaiveDate, out: &mut Vec<u8>) {
    if !(1000..=9999).contains(&day.year()) {
        return out.extend_from_slice(day.to_string().as_bytes());
    }
    integer(day.year(), out);
    padded::<2>(b'-', day.month(), out);
    padded::<2>(b'-', day.day(), out);
}

fn padded<const WIDTH: usize>(separator: u8, mut value: u32, out: &mut Vec<u8>) {
    let mut digits = [b'0'; WIDTH];
    for digit in digits.iter_mut().rev() {
        *digit += (value % 10) as u8;
        value /= 10;
    }
    out.push(separator);
    out.extend_from_slice(&digits);
}
