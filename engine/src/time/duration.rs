//! Durations as people write them.

use std::time::Duration;

use crate::{Error, Result};

/// Too long a duration becomes the longest there is.
pub fn micros(duration: Duration) -> i64 {
    duration.as_micros().try_into().unwrap_or(i64::MAX)
}

/// Reads `10 seconds`, `10s`, `100 ms` and `interval 1 hour 30 minutes`, in any letter case.
pub fn parse_duration(text: &str) -> Result<Duration> {
    let mut spelled = text.trim().to_lowercase();
    for (spark, short) in [("millisecond", "ms"), ("microsecond", "us")] {
        spelled = spelled.replace(&format!("{spark}s"), short).replace(spark, short);
    }
    humantime::parse_duration(spelled.trim_start_matches("interval").trim()).map_err(|_| {
        Error::invalid(format!("`{text}` is not a duration"))
            .with_help("write a number and a unit, such as `10 seconds`, `10s` or `100 ms`")
    })
}

pub fn format_duration(duration: Duration) -> String {
    humantime::format_duration(duration).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_gives_the_same_duration() {
        for text in ["1500 ms", "1500ms", "1500 Milliseconds", "1.5 seconds", " INTERVAL 1 second 500 millisecond"] {
            assert_eq!(parse_duration(text), Ok(Duration::from_millis(1500)), "{text}");
        }
    }

    #[test]
    fn a_duration_needs_a_unit_and_no_sign() {
        for text in ["100", "", "-5s", "soon"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }
}
