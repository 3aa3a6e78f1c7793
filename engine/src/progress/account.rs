//! What became of every row.

use std::ops::AddAssign;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

/// `read` and `added` are the rows that came into the flow, and the others are all the ways out of it.
///
/// The two sides differ only by the rows under way, so over a run that ends cleanly they are equal.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RowAccount {
    pub read: u64,
    /// Given by a step beyond those that it took: by a join or an unnest, a window that closed, or a timer.
    pub added: u64,
    pub written: u64,
    /// Taken by a step that holds no rows, which gave nothing for them: a filter, or a join that found no match.
    pub filtered: u64,
    /// Likewise by a step that holds rows: folded into a window, kept for a match, found to be a duplicate, or handed
    /// to an async call, whose result counts as added.
    pub absorbed: u64,
    /// Whether or not a dead-letter sink has them.
    pub late: u64,
    pub skipped: u64,
    pub dead_lettered: u64,
}

impl RowAccount {
    /// The ways out of the flow, by name.
    pub fn outcomes(&self) -> [(&'static str, u64); 6] {
        [
            ("written", self.written),
            ("filtered", self.filtered),
            ("absorbed", self.absorbed),
            ("late", self.late),
            ("skipped", self.skipped),
            ("dead_lettered", self.dead_lettered),
        ]
    }

    pub fn is_balanced(&self) -> bool {
        self.read + self.added == self.outcomes().iter().map(|(_, rows)| rows).sum::<u64>()
    }
}

/// Saturates, since the accounts may come from a file.
impl AddAssign for RowAccount {
    fn add_assign(&mut self, other: Self) {
        let Self { read, added, written, filtered, absorbed, late, skipped, dead_lettered } = self;
        for (ours, theirs) in [
            (read, other.read),
            (added, other.added),
            (written, other.written),
            (filtered, other.filtered),
            (absorbed, other.absorbed),
            (late, other.late),
            (skipped, other.skipped),
            (dead_lettered, other.dead_lettered),
        ] {
            *ours = ours.saturating_add(theirs);
        }
    }
}

/// A row that was left out as bad or late. Its values are not here, though the reason may quote one.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct BadRowProgress {
    pub timestamp: DateTime<Utc>,
    /// As in a dead letter: `source`, `operator`, `sink`, `late` or `future`.
    pub step: String,
    pub position: String,
    pub reason: String,
}

impl BadRowProgress {
    pub(crate) const MOST_IN_A_REPORT: usize = 5;
    pub(crate) const LONGEST_REASON: usize = 300;
}
