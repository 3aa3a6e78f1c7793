//! How far a source has been read.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The next offset to read in each partition. In JSON it has Spark's shape: `{"orders":{"0":120}}`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Positions(BTreeMap<String, BTreeMap<i32, i64>>);

/// The partition number under which notes are kept.
const NOTE: i32 = -1;

impl Positions {
    pub fn get(&self, topic: &str, partition: i32) -> Option<i64> {
        self.0.get(topic)?.get(&partition).copied()
    }

    pub fn set(&mut self, topic: &str, partition: i32, offset: i64) {
        self.0.entry(topic.to_owned()).or_default().insert(partition, offset);
    }

    /// A number that a source needs beside its offsets to go on. Checkpoints keep it, and nothing else looks at it.
    pub fn set_note(&mut self, name: &str, value: i64) {
        self.set(name, NOTE, value);
    }

    pub fn notes(&self) -> impl Iterator<Item = (&str, i64)> {
        self.iter().filter(|(_, partition, _)| *partition == NOTE).map(|(name, _, value)| (name, value))
    }

    /// All but the notes.
    pub fn partitions(&self) -> impl Iterator<Item = (&str, i32, i64)> {
        self.iter().filter(|(_, partition, _)| *partition != NOTE)
    }

    /// Topic, partition and offset, in that order of sorting.
    pub fn iter(&self) -> impl Iterator<Item = (&str, i32, i64)> {
        self.0.iter().flat_map(|(topic, offsets)| offsets.iter().map(|(&number, &offset)| (&**topic, number, offset)))
    }

    /// How many offsets lie between here and `end`, for each partition of `end`.
    pub fn lags<'a>(&'a self, end: &'a Positions) -> impl Iterator<Item = u64> + 'a {
        end.iter().map(|(topic, partition, end)| (end - self.get(topic, partition).unwrap_or(0)).max(0) as u64)
    }

    /// A point about `offsets` further towards `end`. Partitions share them by their lag, and none stands still.
    pub(crate) fn step_towards(&self, end: &Positions, offsets: u64) -> Positions {
        let total = self.lags(end).sum::<u64>().max(offsets).max(1);
        let step = |((topic, partition, end), lag): ((_, _, i64), u64)| {
            let share = (u128::from(lag) * u128::from(offsets) / u128::from(total)) as u64;
            (topic, partition, end - (lag - share.max(1).min(lag)) as i64)
        };
        end.iter().zip(self.lags(end)).map(step).collect()
    }
}

impl<T: AsRef<str>> Extend<(T, i32, i64)> for Positions {
    fn extend<I: IntoIterator<Item = (T, i32, i64)>>(&mut self, offsets: I) {
        offsets.into_iter().for_each(|(topic, partition, offset)| self.set(topic.as_ref(), partition, offset));
    }
}

impl<T: AsRef<str>> FromIterator<(T, i32, i64)> for Positions {
    fn from_iter<I: IntoIterator<Item = (T, i32, i64)>>(offsets: I) -> Self {
        let mut positions = Self::default();
        positions.extend(offsets);
        positions
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(offsets: [i64; 3]) -> Positions {
        (0..).zip(offsets).map(|(partition, offset)| ("t", partition, offset)).collect()
    }

    #[test]
    fn a_step_is_shared_by_lag_and_moves_every_lagging_partition() {
        assert_eq!(at([0, 10, 5]).step_towards(&at([999, 11, 5]), 100), at([99, 11, 5]));
    }

    #[test]
    fn a_step_never_passes_the_end() {
        assert_eq!(at([0, 0, 0]).step_towards(&at([3, 2, 0]), 100), at([3, 2, 0]));
    }
}
