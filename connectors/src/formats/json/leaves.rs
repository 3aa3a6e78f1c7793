//! Single JSON values. Each reader gives `None` for one that does not fit, having consumed all of it or none.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiter::{Jiter, NumberAny, NumberInt, Peek};

use crate::formats::scalars;

/// The seconds of the years 1 to 9999. A larger number is surely in another unit.
const PLAUSIBLE_SECONDS: std::ops::Range<i64> = -62_135_596_800..253_402_300_800;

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

pub(super) fn decimal(jiter: &mut Jiter, peek: Peek, precision: u8, scale: i8) -> Option<i128> {
    let text = match peek {
        Peek::String => jiter.known_str().ok()?,
        _ => str::from_utf8(jiter.known_number_bytes(peek).ok()?).ok()?,
    };
    scalars::decimal(text, precision, scale)
}

pub(super) fn date(jiter: &mut Jiter) -> Option<i64> {
    scalars::date(jiter.next_str().ok()?).map(i64::from)
}

pub(super) fn timestamp(jiter: &mut Jiter, peek: Peek, zoned: bool) -> Option<i64> {
    match peek {
        Peek::String => scalars::timestamp(jiter.known_str().ok()?, zoned),
        _ => integer(jiter, peek).filter(|n| zoned && PLAUSIBLE_SECONDS.contains(n)).map(|seconds| seconds * 1_000_000),
    }
}
