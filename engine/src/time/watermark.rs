//! How a stream declares event time, and how the watermarks of its parts become one.

use std::time::Duration;

/// The watermark before any row, and of a stream without event time.
pub const NO_WATERMARK: i64 = i64::MIN;

/// Gives each partition of a source a watermark: the latest time that it has held, less the delay.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EventTime {
    /// How many of the stage's operators come first, so that the column may be a computed one.
    pub after_operators: usize,
    /// A timestamp in microseconds.
    pub column: usize,
    pub delay: Duration,
    /// A partition that has had no rows for this long, and has none unread, stops holding the others back.
    pub idle_timeout: Option<Duration>,
    /// A row that is further ahead of the clock is set aside, and moves no watermark.
    pub future_limit: Option<Duration>,
}

/// The watermark of one partition or lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mark {
    pub time: i64,
    pub idle: bool,
}

impl Mark {
    /// The slowest of the active marks. When all are idle it is the furthest, whichever fell idle first.
    pub fn combine(marks: impl IntoIterator<Item = Mark>) -> Mark {
        let slower = |one: Mark, other: Mark| match (one.idle, other.idle) {
            (true, true) => Mark { time: one.time.max(other.time), idle: true },
            (false, false) => Mark { time: one.time.min(other.time), idle: false },
            (true, false) => other,
            (false, true) => one,
        };
        marks.into_iter().fold(Mark { time: NO_WATERMARK, idle: true }, slower)
    }

    /// The mark of actors that all follow the same input. One that still says it is idle while another does not has
    /// only yet to hear the news, and may have rows to come, so the slowest always counts.
    pub(crate) fn of_siblings(marks: impl IntoIterator<Item = Mark>) -> Mark {
        let slower = |one: Mark, other: Mark| Mark { time: one.time.min(other.time), idle: one.idle && other.idle };
        marks.into_iter().reduce(slower).unwrap_or_default()
    }
}

impl Default for Mark {
    fn default() -> Self {
        Self { time: NO_WATERMARK, idle: false }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn idle_marks_count_only_when_all_are_idle() {
        let (active, idle) = (|time| Mark { time, idle: false }, |time| Mark { time, idle: true });
        assert_eq!(Mark::combine([idle(1), active(7), active(5), idle(9)]), active(5));
        assert_eq!(Mark::combine([idle(1), idle(9), idle(5)]), idle(9));
    }
}
