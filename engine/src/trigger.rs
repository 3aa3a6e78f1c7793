use std::fmt;
use std::time::Duration;

use crate::Result;
use crate::time::{format_duration, parse_duration};

/// When a flow's sources read and its epochs end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trigger {
    /// Reads each row as it arrives. The duration is the time between checkpoints and has no effect on latency.
    RealTime(Option<Duration>),
    /// Reads what has arrived at each multiple of the duration, then checkpoints.
    ProcessingTime(Duration),
    /// Reads what is there at the start, in batches that obey the source's limits, then stops.
    AvailableNow,
    /// Reads what is there at the start, whatever the source's limits, then stops.
    Once,
}

impl Trigger {
    pub fn real_time(checkpoint_interval: &str) -> Result<Self> {
        Ok(Self::RealTime(Some(parse_duration(checkpoint_interval)?)))
    }

    pub fn processing_time(interval: &str) -> Result<Self> {
        Ok(Self::ProcessingTime(parse_duration(interval)?))
    }
}

impl Default for Trigger {
    fn default() -> Self {
        Self::RealTime(None)
    }
}

impl fmt::Display for Trigger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::RealTime(_) => f.write_str("RealTime"),
            Self::ProcessingTime(interval) => write!(f, "ProcessingTime({})", format_duration(*interval)),
            Self::AvailableNow => f.write_str("AvailableNow"),
            Self::Once => f.write_str("Once"),
        }
    }
}
