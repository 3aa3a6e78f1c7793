//! Declared formats of dates and times, in Spark's letters (`dd/MM/yyyy`) or strftime's (`%d/%m/%Y`).

use std::fmt;

use chrono::format::{Fixed, Item, Parsed, StrftimeItems};
use chrono::{DateTime, Datelike, Timelike};
use smallvec::SmallVec;
use swiftwater_engine::{Error, Result};

/// 2013-11-24T16:35:46Z, in which no field could be taken for another.
const SAMPLE: i64 = 1_385_310_946_000_000;

#[derive(Clone, Debug)]
pub(crate) struct Pattern {
    written: String,
    for_writing: Vec<Item<'static>>,
    /// Takes an offset in any spelling, `Z` too.
    for_reading: Vec<Item<'static>>,
}

impl Pattern {
    pub(crate) fn new(written: &str) -> Result<Self> {
        let strftime = to_strftime(written)?;
        let items = |text: &str| {
            StrftimeItems::new(text)
                .parse_to_owned()
                .map_err(|_| Error::invalid(format!("`{written}` has a wrong `%`")))
        };
        let for_reading = items(&strftime.replace("%:z", "%#z").replace("%z", "%#z"))?;
        let pattern = Self { written: written.to_owned(), for_writing: items(&strftime)?, for_reading };
        if pattern.for_reading.contains(&Item::Fixed(Fixed::TimezoneName)) {
            return Err(Error::invalid("the name of a zone is ambiguous").with_help("use an offset: `%:z`"));
        }
        let sample = pattern.write(SAMPLE).and_then(|text| pattern.read(text.as_ref(), true));
        let is_sample_cut_to = |seconds: i64| sample == Some(SAMPLE - SAMPLE % (seconds * 1_000_000));
        if ![1, 60, 86_400].into_iter().any(is_sample_cut_to) {
            return Err(Error::invalid(format!("`{written}` does not spell out a date, or a date and a time"))
                .with_help("`MM` is the month and `mm` the minute; `HH` counts to 23, and `hh` needs `a`"));
        }
        Ok(pattern)
    }

    /// Microseconds since 1970. Text without an offset is in UTC, and text without a time is at midnight.
    pub(crate) fn read(&self, text: &str, zone_allowed: bool) -> Option<i64> {
        let mut parsed = Parsed::new();
        chrono::format::parse(&mut parsed, text, self.for_reading.iter()).ok()?;
        let offset = parsed.offset();
        let time = match (parsed.hour_mod_12(), parsed.minute(), parsed.timestamp()) {
            (None, None, None) => parsed.to_naive_date().ok()?.into(),
            _ => parsed.to_naive_datetime_with_offset(offset.unwrap_or(0)).ok()?,
        };
        // chrono would take the `26` of `1/3/26` for all of a year.
        let has_whole_year = time.year() >= 1000 || text.contains(&format!("{:04}", time.year()));
        let is_sound = has_whole_year && (zone_allowed || offset.is_none()) && time.nanosecond() < 1_000_000_000;
        is_sound.then(|| time.and_utc().timestamp_micros() - i64::from(offset.unwrap_or(0)) * 1_000_000)
    }

    /// In UTC. `None` beyond the calendar.
    pub(crate) fn write(&self, micros: i64) -> Option<ShortText> {
        let mut text = ShortText(SmallVec::new());
        DateTime::from_timestamp_micros(micros)?.format_with_items(self.for_writing.iter()).write_to(&mut text).ok()?;
        Some(text)
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.written)
    }
}

/// Text that seldom needs the heap.
pub(crate) struct ShortText(SmallVec<[u8; 64]>);

impl fmt::Write for ShortText {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.extend_from_slice(text.as_bytes());
        Ok(())
    }
}

impl AsRef<str> for ShortText {
    fn as_ref(&self) -> &str {
        str::from_utf8(&self.0).expect("only text was written")
    }
}

/// From Spark's letters to strftime's. A pattern with a `%` has those already.
pub fn to_strftime(pattern: &str) -> Result<String> {
    if pattern.contains('%') {
        return Ok(pattern.to_owned());
    }
    let (mut strftime, mut rest) = (String::new(), pattern);
    while let Some(first) = rest.chars().next() {
        if first == '\'' {
            let (text, after) = rest[1..].split_once('\'').ok_or_else(|| Error::invalid("a quote is never closed"))?;
            strftime.push_str(if text.is_empty() { "'" } else { text });
            rest = after;
            continue;
        }
        let (run, after) = rest.split_at(rest.len() - rest.trim_start_matches(first).len());
        strftime.push_str(match run {
            "yyyy" | "y" => "%Y",
            "yy" => "%y",
            "MMMM" => "%B",
            "MMM" => "%b",
            "MM" => "%m",
            "M" => "%-m",
            "dd" => "%d",
            "d" => "%-d",
            "EEEE" => "%A",
            "E" | "EE" | "EEE" => "%a",
            "HH" => "%H",
            "H" => "%-H",
            "hh" => "%I",
            "h" => "%-I",
            "a" => "%p",
            "mm" => "%M",
            "ss" => "%S",
            "SSS" => "%3f",
            "SSSSSS" => "%6f",
            "SSSSSSSSS" => "%9f",
            "XXX" | "xxx" => "%:z",
            "X" | "XX" | "xx" | "Z" => "%z",
            _ if first.is_ascii_alphabetic() || "[]".contains(first) => {
                return Err(Error::invalid(format!("`{run}` is not supported in a format"))
                    .with_help("write it like `yyyy-MM-dd'T'HH:mm:ss.SSSXXX`, with other letters in quotes"));
            }
            signs => signs,
        });
        rest = after;
    }
    Ok(strftime)
}
