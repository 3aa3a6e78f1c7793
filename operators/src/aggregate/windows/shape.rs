//! Which windows a time falls in.

use std::fmt;
use std::time::Duration;

use swiftwater_engine::time::format_duration;
use swiftwater_engine::{Error, Result};

/// A row updates every window that it falls in, so this bounds its cost.
pub const MAX_WINDOWS_PER_ROW: i64 = 2000;

/// All lengths are in microseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WindowShape {
    Fixed(Grid),
    Sessions { gap: i64 },
}

/// Windows of one size that start `offset` after each multiple of `slide`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grid {
    pub size: i64,
    pub slide: i64,
    offset: i64,
}

impl WindowShape {
    pub fn fixed(size: i64, slide: i64, offset: i64) -> Result<Self> {
        if size <= 0 || slide <= 0 {
            return Err(Error::invalid("a window's size and slide must be longer than zero"));
        }
        if slide > size {
            return Err(Error::invalid(format!("a window of {} cannot slide by {}", spell(size), spell(slide)))
                .with_help("the size comes first, and the slide may not be longer"));
        }
        if (size - 1) / slide >= MAX_WINDOWS_PER_ROW {
            return Err(Error::invalid(format!(
                "windows of {} every {} would put each row in more than {MAX_WINDOWS_PER_ROW} of them",
                spell(size),
                spell(slide)
            ))
            .with_help("slide further, or use `OVER (... RANGE INTERVAL '..' PRECEDING)` to answer each row"));
        }
        Ok(Self::Fixed(Grid { size, slide, offset: offset.rem_euclid(slide) }))
    }

    pub fn sessions(gap: i64) -> Result<Self> {
        if gap <= 0 {
            return Err(Error::invalid("a session's gap must be longer than zero"));
        }
        Ok(Self::Sessions { gap })
    }

    pub fn is_tumbling(self) -> bool {
        matches!(self, Self::Fixed(grid) if grid.size == grid.slide)
    }

    /// How far the watermark must be past a window's end to close it. A row at a session's very end still joins it.
    pub(super) fn linger(self) -> i64 {
        matches!(self, Self::Sessions { .. }).into()
    }

    /// Whether a row comes too late for all of its windows.
    #[inline]
    pub(super) fn is_late(self, time: i64, watermark: i64) -> bool {
        time < watermark
            && match self {
                Self::Fixed(grid) => grid.end(grid.last_start(time)) <= watermark,
                Self::Sessions { .. } => true,
            }
    }
}

impl Grid {
    #[inline]
    pub fn last_start(self, time: i64) -> i64 {
        time.saturating_sub(time.saturating_sub(self.offset).rem_euclid(self.slide))
    }

    #[inline]
    pub fn end(self, start: i64) -> i64 {
        start.saturating_add(self.size)
    }

    /// The start of each window that holds `time` and is still open, in order. The row is not late.
    #[inline]
    pub(super) fn open_starts(self, time: i64, watermark: i64) -> impl Iterator<Item = i64> {
        let last = self.last_start(time);
        let room = (self.end(last) - 1).saturating_sub(time.max(watermark));
        let earlier = if room < self.slide { 0 } else { room / self.slide };
        (0..earlier + 1).rev().map(move |steps| last.saturating_sub(steps * self.slide))
    }
}

/// Checkpoints hold these words.
impl fmt::Display for WindowShape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Sessions { gap } => write!(f, "sessions with a gap of {}", spell(gap)),
            Self::Fixed(Grid { size, slide, offset }) => {
                write!(f, "windows of {}", spell(size))?;
                if slide != size {
                    write!(f, " every {}", spell(slide))?;
                }
                if offset != 0 {
                    write!(f, " offset by {}", spell(offset))?;
                }
                Ok(())
            }
        }
    }
}

fn spell(micros: i64) -> String {
    format_duration(Duration::from_micros(micros.unsigned_abs()))
}
