//! The type that the cells of one column suggest.

use arrow::datatypes::DataType;

use crate::formats::scalars::{boolean, float};
use crate::formats::{Spelling, timestamp_type};

/// The first type that holds every value without loss. So `007` and a number of 20 digits stay text.
pub(super) fn infer(values: &[&str], spelling: &Spelling) -> DataType {
    let all = |fits: &dyn Fn(&str) -> bool| !values.is_empty() && values.iter().all(|value| fits(value.trim()));
    if all(&|text| is_plain_number(text) && text.parse::<i64>().is_ok()) {
        DataType::Int64
    } else if all(&|text| is_plain_number(text) && float::<f64>(text).is_some() && !is_long_integer(text)) {
        DataType::Float64
    } else if all(&|text| boolean(text).is_some()) {
        DataType::Boolean
    } else if all(&|text| {
        (spelling.dates.is_some() || text.len() == "yyyy-mm-dd".len()) && spelling.date(text).is_some()
    }) {
        DataType::Date32
    } else if all(&|text| spelling.timestamp(text, true).is_some()) {
        timestamp_type()
    } else {
        DataType::Utf8
    }
}

/// The first of a few values, such as `n/a`, that keep a column of numbers from being one.
pub(super) fn stray_among_numbers<'a>(values: &[&'a str]) -> Option<&'a str> {
    let mut strays = values.iter().filter(|value| !is_number(value));
    strays.next().copied().filter(|_| 2 * (1 + strays.count()) < values.len())
}

/// The first value with a comma in a column that is mostly numbers. As text, `9,5` would sort above `10,5`.
pub(super) fn comma_among_numbers<'a>(values: &[&'a str]) -> Option<&'a str> {
    let numbers = || values.iter().filter(|value| is_number(value) || is_number_with_comma(value)).count();
    values.iter().copied().find(|value| is_number_with_comma(value)).filter(|_| numbers() > values.len() / 2)
}

fn is_number(text: &str) -> bool {
    float::<f64>(text.trim()).is_some()
}

/// Such as `9,5`, `1.234,5` or `1,234.5`, but not a list such as `1,2,3`.
fn is_number_with_comma(text: &str) -> bool {
    let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    let Some((whole, last)) = text.trim().trim_start_matches('-').rsplit_once([',', '.']) else { return false };
    let mut groups = whole.split(|sign: char| sign.is_whitespace() || ",.'".contains(sign));
    text.contains(',')
        && is_digits(last)
        && groups.next().is_some_and(is_digits)
        && groups.all(|group| group.len() == 3 && is_digits(group))
}

/// Not a code with leading zeros, nor a telephone number.
fn is_plain_number(text: &str) -> bool {
    !matches!(text.trim_start_matches('-').as_bytes(), [b'+', ..] | [b'0', b'0'..=b'9', ..])
}

fn is_long_integer(text: &str) -> bool {
    let digits = text.trim_start_matches('-');
    digits.len() > f64::DIGITS as usize && digits.bytes().all(|byte| byte.is_ascii_digit())
}
