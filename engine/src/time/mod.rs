//! The two kinds of time. Both are counted in microseconds since 1970.
//!
//! Processing time is what a [`Clock`] says. Event time is a column of the rows, and a watermark is how far it has
//! come: the promise that no row with an earlier time is still on its way.

mod clock;
mod duration;
mod watermark;

use chrono::{DateTime, SecondsFormat};
pub(crate) use clock::Alarm;
pub use clock::{Clock, now_micros};
pub use duration::{format_duration, micros, parse_duration};
pub use watermark::{EventTime, Mark, NO_WATERMARK};

/// Spells a time as `2026-03-01T09:30:00.125Z`.
pub fn format_time(micros: i64) -> String {
    let time = DateTime::from_timestamp_micros(micros);
    time.map_or_else(|| format!("{micros} µs after 1970"), |time| time.to_rfc3339_opts(SecondsFormat::Millis, true))
}
