//! The type that the cells of one column suggest.

use arrow::datatypes::{DataType, Field};
use swiftwater_engine::{Error, Result};

use crate::formats::scalars::{boolean, excerpt, float};
use crate::formats::{Spelling, timestamp_type};

/// What a column's values have shown so far.
pub(super) struct Evidence {
    pub name: String,
    /// The types that hold every value, the best first.
    candidates: Vec<DataType>,
    values: usize,
    numbers: usize,
    numbers_with_comma: usize,
    first_with_comma: Option<String>,
    first_stray: Option<String>,
}

impl Evidence {
    pub(super) fn new(name: String) -> Self {
        Self {
            name,
            candidates: vec![DataType::Int64, DataType::Float64, DataType::Boolean, DataType::Date32, timestamp_type()],
            values: 0,
            numbers: 0,
            numbers_with_comma: 0,
            first_with_comma: None,
            first_stray: None,
        }
    }

    pub(super) fn add(&mut self, value: &str, spelling: &Spelling) {
        self.candidates.retain(|candidate| holds(candidate, value.trim(), spelling));
        self.values += 1;
        if is_number(value) {
            self.numbers += 1;
            return;
        }
        self.first_stray.get_or_insert_with(|| excerpt(value));
        if is_number_with_comma(value) {
            self.numbers_with_comma += 1;
            self.first_with_comma.get_or_insert_with(|| excerpt(value));
        }
    }

    /// Refuses a column that is mostly numbers and would be text, in which `9,5` sorts above `10,5`.
    pub(super) fn into_field(self) -> Result<Field> {
        let Self { name, values, numbers, .. } = self;
        if let Some(number) = self.first_with_comma.filter(|_| numbers + self.numbers_with_comma > values / 2) {
            let problem = format!("column `{name}`: the comma in `{number}` may mark decimals, thousands or a list");
            return Err(Error::invalid(problem).with_help(
                "save numbers with a decimal point and no grouping, or declare the column STRING in `schema`",
            ));
        }
        if let Some(stray) = self.first_stray.filter(|_| numbers > values / 2) {
            return Err(Error::invalid(format!("column `{name}` is mostly numbers, but also has `{stray}`"))
                .with_help("set `nullValue` if that marks a missing value, `skipRows` if a title comes before the header, or declare the column STRING in `schema`"));
        }
        let best = self.candidates.into_iter().next().filter(|_| values > 0);
        Ok(Field::new(name, best.unwrap_or(DataType::Utf8), true))
    }
}

/// Without loss. So `007` and a number of 20 digits stay text.
fn holds(candidate: &DataType, text: &str, spelling: &Spelling) -> bool {
    match candidate {
        DataType::Int64 => is_plain_number(text) && text.parse::<i64>().is_ok(),
        DataType::Float64 => is_plain_number(text) && float::<f64>(text).is_some() && !is_long_integer(text),
        DataType::Boolean => boolean(text).is_some(),
        DataType::Date32 => {
            (spelling.dates.is_some() || text.len() == "yyyy-mm-dd".len()) && spelling.date(text).is_some()
        }
        _ => spelling.timestamp(text, true).is_some(),
    }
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
