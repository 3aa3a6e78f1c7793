//! How far a stream has been read, and how that is kept in [`Positions`].
//!
//! Positions hold only numbers of 64 bits, and a sequence number may have 129 digits. So it goes into a note's name:
//!
//! | Note, after `STREAM CREATED ` | Value |
//! | --- | --- |
//! | `start`, `retention` | The time before which records are not wanted; how long the stream kept records |
//! | `SHARD after SEQUENCE PARTS ARRIVAL` | [`Place::complete_until`] |
//! | `SHARD finished` | 0 |

use std::collections::{BTreeMap, BTreeSet};

use swiftwater_engine::Positions;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Place {
    /// The last row's, or a later one that no row has.
    pub offset: i64,
    /// Of the last row.
    pub arrival: i64,
    /// Of the last record that was read whole. Empty before the first.
    pub sequence: String,
    /// How many rows have been read of the aggregated record after that one.
    pub parts: usize,
    /// No record is missed as long as the stream keeps what came after this time.
    pub complete_until: i64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Places {
    pub created: i64,
    /// 0 for the oldest record.
    pub start: i64,
    pub retention: i64,
    pub unfinished: BTreeMap<i32, Place>,
    pub finished: BTreeSet<i32>,
}

impl Places {
    pub fn save(&self, stream: &str, positions: &mut Positions) {
        let name = |rest: &str| format!("{stream} {} {rest}", self.created);
        positions.set_note(&name("start"), self.start);
        positions.set_note(&name("retention"), self.retention);
        for (&shard, Place { offset, arrival, sequence, parts, complete_until }) in &self.unfinished {
            positions.set(stream, shard, *offset);
            positions.set_note(&name(&format!("{shard} after {sequence} {parts} {arrival}")), *complete_until);
        }
        self.finished.iter().for_each(|shard| positions.set_note(&name(&format!("{shard} finished")), 0));
    }

    /// The checkpoint at a run's start holds the earlier run's notes too, so of two the later counts.
    pub fn load(stream: &str, positions: &Positions) -> Option<Self> {
        let notes = || {
            positions.notes().filter_map(|(name, value)| {
                let (created, rest) = name.strip_prefix(stream)?.strip_prefix(' ')?.split_once(' ')?;
                Some((created.parse::<i64>().ok()?, rest, value))
            })
        };
        let created = notes().map(|(created, ..)| created).max()?;
        let mut places = Self { created, ..Self::default() };
        for (_, name, value) in notes().filter(|note| note.0 == created) {
            match name.split(' ').collect::<Vec<_>>()[..] {
                ["start"] => places.start = value,
                ["retention"] => places.retention = value,
                [shard, "finished"] => places.finished.extend(shard.parse::<i32>()),
                [shard, "after", sequence, parts, arrival] => {
                    let (shard, parts, arrival) = (shard.parse().ok()?, parts.parse().ok()?, arrival.parse().ok()?);
                    let (offset, place) = (positions.get(stream, shard)?, places.unfinished.entry(shard).or_default());
                    if value >= place.complete_until {
                        *place = Place { offset, arrival, sequence: sequence.to_owned(), parts, complete_until: value };
                    }
                }
                _ => {}
            }
        }
        Some(places)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn places_come_back_from_positions_that_other_streams_share() {
        let read = Place { offset: 7, arrival: 4, sequence: "9".repeat(129), parts: 2, complete_until: 5 };
        let unfinished = [(3, read), (4, Place { offset: 1, complete_until: 6, ..Place::default() })].into();
        let places = Places { created: 10, start: 1, retention: 24, unfinished, finished: [0, 2].into() };
        let mut positions = Positions::default();
        places.save("orders", &mut positions);
        Places { created: 11, ..Places::default() }.save("orders2", &mut positions);
        assert_eq!(Places::load("orders", &positions), Some(places));
        assert_eq!(Places::load("order", &positions), None);
        assert_eq!(Vec::from_iter(positions.partitions()), [("orders", 3, 7), ("orders", 4, 1)]);
    }
}
