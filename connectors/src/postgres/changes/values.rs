//! Values from the text that Postgres writes under the settings of `wire`. Each reader gives the exact value or `None`.

use std::str::FromStr;

use chrono::NaiveDate;

use crate::formats::scalars::MICROS_A_DAY;

#[inline]
pub fn integer<T: TryFrom<i64>>(text: &[u8]) -> Option<T> {
    let value = match text {
        [b'-', digits @ ..] => 0_i64.checked_sub_unsigned(unsigned(digits)?)?,
        digits => unsigned(digits)?.try_into().ok()?,
    };
    value.try_into().ok()
}

#[inline]
fn unsigned(digits: &[u8]) -> Option<u64> {
    if !(1..=19).contains(&digits.len()) {
        return None;
    }
    digits.iter().try_fold(0, |value, digit| digit.is_ascii_digit().then(|| value * 10 + u64::from(digit - b'0')))
}

#[inline]
pub fn float<T: FromStr>(text: &[u8]) -> Option<T> {
    str::from_utf8(text).ok()?.parse().ok()
}

/// Days since 1970, for the years 1 to 9999.
#[inline]
pub fn date(text: &[u8]) -> Option<i32> {
    let [year @ .., b'-', m1, m2, b'-', d1, d2] = text else { return None };
    let year = integer(year).filter(|_| year.len() == 4)?;
    Some(NaiveDate::from_ymd_opt(year, integer(&[*m1, *m2])?, integer(&[*d1, *d2])?)?.to_epoch_days())
}

/// Microseconds since 1970, for the same years, from a date or a timestamp of either kind.
#[inline]
pub fn timestamp(text: &[u8]) -> Option<i64> {
    let (day, time) = text.strip_suffix(b"+00").unwrap_or(text).split_at_checked(10)?;
    let midnight = i64::from(date(day)?) * MICROS_A_DAY;
    let [b' ', h1, h2, b':', m1, m2, b':', s1, s2, fraction @ ..] = time else {
        return time.is_empty().then_some(midnight);
    };
    let seconds = (unsigned(&[*h1, *h2])? * 60 + unsigned(&[*m1, *m2])?) * 60 + unsigned(&[*s1, *s2])?;
    let micros = match fraction {
        [] => 0,
        [b'.', digits @ ..] => unsigned(digits)? * 10_u64.pow(6_u32.checked_sub(digits.len() as u32)?),
        _ => return None,
    };
    Some(midnight + (seconds * 1_000_000 + micros) as i64)
}

/// The bytes of a `bytea` or a `uuid`.
pub fn unhex<'a>(text: &[u8], bytes: &'a mut Vec<u8>) -> Option<&'a [u8]> {
    bytes.clear();
    let digits = text.strip_prefix(br"\x").unwrap_or(text).iter().filter(|&&digit| digit != b'-');
    let mut digits = digits.map(|&digit| char::from(digit).to_digit(16));
    while let Some(high) = digits.next() {
        bytes.push((high? << 4 | digits.next()??) as u8);
    }
    Some(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integers_keep_every_digit() {
        assert_eq!(integer(b"-9223372036854775808"), Some(i64::MIN));
        assert_eq!(integer(b"9223372036854775807"), Some(i64::MAX));
        assert_eq!(integer::<i16>(b"32768"), None);
    }

    #[test]
    fn a_time_outside_the_years_1_to_9999_is_not_taken_for_one_inside() {
        assert_eq!(timestamp(b"1969-12-31 23:59:59.25+00"), Some(-750_000));
        assert_eq!(timestamp(b"1970-01-02"), Some(86_400_000_000));
        for text in ["infinity", "-infinity", "0044-03-15 BC", "0044-03-15 12:00:00.5+00 BC", "10000-01-01"] {
            assert_eq!((timestamp(text.as_bytes()), date(text.as_bytes())), (None, None), "{text}");
        }
    }
}
