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

/// The first value that keeps a column of numbers from being one: `1,5`, or one of a few such as `n/a`.
pub(super) fn stray_among_numbers<'a>(values: &[&'a str]) -> Option<&'a str> {
    let mut strays = values.iter().filter(|value| float::<f64>(value.trim()).is_none());
    let first = *strays.next()?;
    let has_comma = |text: &str| text.contains(',') && float::<f64>(&text.trim().replace([',', '.'], "")).is_some();
    (has_comma(first) || strays.count() < values.len() / 2).then_some(first)
}

/// Not a code with leading zeros, nor a telephone number.
fn is_plain_number(text: &str) -> bool {
    !matches!(text.trim_start_matches('-').as_bytes(), [b'+', ..] | [b'0', b'0'..=b'9', ..])
}

fn is_long_integer(text: &str) -> bool {
    let digits = text.trim_start_matches('-');
    digits.len() > f64::DIGITS as usize && digits.bytes().all(|byte| byte.is_ascii_digit())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_with_decimal_commas_are_pointed_out_however_many() {
        assert_eq!(stray_among_numbers(&["1234,5", "0,25", "1.234,5"]), Some("1234,5"));
        assert_eq!(stray_among_numbers(&["Smith, Jones", "Zed", "17"]), None);
    }
}
