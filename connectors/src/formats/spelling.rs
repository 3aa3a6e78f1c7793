//! How a producer spells the types that JSON and CSV lack: dates, timestamps and decimals.

use arrow::datatypes::{DataType, TimeUnit};

use super::pattern::Pattern;
use super::{scalars, type_name};
use crate::OptionReader;

const UNITS: [(&str, TimeUnit); 4] = [
    ("seconds", TimeUnit::Second),
    ("milliseconds", TimeUnit::Millisecond),
    ("microseconds", TimeUnit::Microsecond),
    ("nanoseconds", TimeUnit::Nanosecond),
];

/// The default is ISO 8601 and plain digits.
#[derive(Clone, Debug, Default)]
pub(crate) struct Spelling {
    /// What a timestamp counts when it is a number.
    pub unit: Option<TimeUnit>,
    pub timestamps: Option<Pattern>,
    pub dates: Option<Pattern>,
    pub decimals: Decimals,
    /// A date may be a number of days.
    pub counts_days: bool,
    /// A decimal may be an object, and no unit is taken for granted.
    pub of_debezium: bool,
}

/// What a decimal in quotes holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Decimals {
    #[default]
    Text,
    /// The unscaled number in base64, at this scale or else the column's.
    Bytes(Option<i8>),
    /// `"1234"` could be either.
    Unknown,
}

impl Spelling {
    pub(crate) fn read(options: &mut OptionReader) -> Self {
        Self {
            unit: options.choice("timestampUnit", &UNITS),
            timestamps: options.parsed("timestampFormat", Pattern::new),
            dates: options.parsed("dateFormat", Pattern::new),
            ..Self::default()
        }
    }

    /// Days since 1970.
    pub(crate) fn date(&self, text: &str) -> Option<i64> {
        let Some(pattern) = &self.dates else { return scalars::date(text).map(i64::from) };
        let micros = pattern.read(text, false)?;
        (micros % scalars::MICROS_A_DAY == 0).then_some(micros / scalars::MICROS_A_DAY)
    }

    /// Microseconds since 1970.
    pub(crate) fn timestamp(&self, text: &str, zoned: bool) -> Option<i64> {
        let written = match &self.timestamps {
            Some(pattern) => pattern.read(text, zoned),
            None => scalars::timestamp(text, zoned),
        };
        written.or_else(|| scalars::epoch(text, self.unit?))
    }

    /// A type and what it takes, to follow "does not fit".
    pub(crate) fn expectation(&self, data_type: &DataType) -> String {
        let unit = UNITS.iter().find(|(_, unit)| Some(*unit) == self.unit);
        let takes = match (data_type, &self.dates, &self.timestamps, unit) {
            (DataType::Date32, Some(pattern), ..) | (DataType::Timestamp(..), _, Some(pattern), _) => {
                format!("written as `{pattern}`")
            }
            (DataType::Timestamp(..), _, _, Some((unit, _))) => format!("{unit} since 1970, before the year 10000"),
            _ => return scalars::expectation(data_type),
        };
        format!("{} ({takes})", type_name(data_type))
    }
}
