//! Single JSON values. Each reader gives `None` for one that does not fit, having consumed all of it or none.

use arrow::datatypes::TimeUnit;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiter::{Jiter, NumberAny, NumberInt, Peek};

use crate::formats::spelling::Decimals;
use crate::formats::{Spelling, scalars};

#[inline]
pub(super) fn integer(jiter: &mut Jiter, peek: Peek) -> Option<i64> {
    // `known_int` gives up at 19 digits, short of the limits of 64 bits.
    match jiter.known_number(peek) {
        Ok(NumberAny::Int(NumberInt::Int(value))) => Some(value),
        _ => None,
    }
}

/// Any value but a string gives its JSON text.
#[inline]
pub(super) fn string(jiter: &mut Jiter, peek: Peek, out: &mut Vec<u8>) -> Option<()> {
    let text = if peek == Peek::String {
        jiter.known_str().ok()?
    } else {
        let start = jiter.current_index();
        // A skip that fails stops halfway, so it is tried on a copy.
        let mut ahead = jiter.clone();
        ahead.known_skip(peek).ok()?;
        *jiter = ahead;
        str::from_utf8(jiter.slice_to_current(start)).ok()?
    };
    out.extend_from_slice(text.as_bytes());
    Some(())
}

pub(super) fn binary(jiter: &mut Jiter, out: &mut Vec<u8>) -> Option<()> {
    BASE64_STANDARD.decode_vec(jiter.next_str().ok()?, out).ok()
}

pub(super) fn float(jiter: &mut Jiter, peek: Peek, single: bool) -> Option<f64> {
    if peek == Peek::String {
        return scalars::special_float(jiter.known_str().ok()?);
    }
    let start = jiter.current_index();
    let value = jiter.known_float(peek).ok()?;
    let finite = if single { (value as f32).is_finite() } else { value.is_finite() };
    let overflowed = !finite && jiter.slice_to_current(start).last().is_some_and(u8::is_ascii_digit);
    (!overflowed).then_some(value)
}

pub(super) fn decimal(jiter: &mut Jiter, peek: Peek, precision: u8, scale: i8, spelling: &Spelling) -> Option<i128> {
    let (unscaled, written_scale) = match (peek, spelling.decimals) {
        (Peek::String, Decimals::Text) => return scalars::decimal(jiter.known_str().ok()?, precision, scale),
        (Peek::String, Decimals::Bytes(own)) => (unscaled(jiter.known_str().ok()?)?, own.unwrap_or(scale)),
        (Peek::Object, _) if spelling.of_debezium => variable_scale(jiter)?,
        _ => return scalars::decimal(number(jiter, peek)?, precision, scale),
    };
    scalars::rescale(unscaled, written_scale, precision, scale)
}

fn unscaled(base64: &str) -> Option<i128> {
    let mut bytes = [0; 48];
    let length = BASE64_STANDARD.decode_slice(base64, &mut bytes).ok()?;
    scalars::from_twos_complement(&bytes[..length])
}

/// Debezium's `{"scale":2,"value":"BNI="}`.
fn variable_scale(jiter: &mut Jiter) -> Option<(i128, i8)> {
    let (mut ahead, mut value, mut scale) = (jiter.clone(), None, None);
    let mut next = ahead.known_object().ok()?;
    while let Some(key) = next {
        match key {
            "value" => value = unscaled(ahead.next_str().ok()?),
            "scale" => scale = str::from_utf8(ahead.next_number_bytes().ok()?).ok()?.parse().ok(),
            _ => return None,
        }
        next = ahead.next_key().ok()?;
    }
    *jiter = ahead;
    value.zip(scale)
}

pub(super) fn date(jiter: &mut Jiter, peek: Peek, spelling: &Spelling) -> Option<i64> {
    match peek {
        Peek::String => spelling.date(jiter.known_str().ok()?),
        _ => integer(jiter, peek).filter(|days| spelling.counts_days && i32::try_from(*days).is_ok()),
    }
}

pub(super) fn timestamp(jiter: &mut Jiter, peek: Peek, zoned: bool, spelling: &Spelling) -> Option<i64> {
    match (peek, spelling.unit) {
        (Peek::String, _) => spelling.timestamp(jiter.known_str().ok()?, zoned),
        (_, Some(unit)) => scalars::epoch(number(jiter, peek)?, unit),
        _ if zoned && !spelling.of_debezium => scalars::micros(integer(jiter, peek)?, TimeUnit::Second),
        _ => None,
    }
}

fn number<'j>(jiter: &'j mut Jiter, peek: Peek) -> Option<&'j str> {
    str::from_utf8(jiter.known_number_bytes(peek).ok()?).ok()
}
