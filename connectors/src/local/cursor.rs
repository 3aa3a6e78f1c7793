//! A reader's place in each of its partitions, for sources whose offsets count rows from 0.

use std::ops::Range;

use swiftwater_engine::{Partition, Positions, ReadRequest};

pub(super) struct Cursor {
    pub partition: Partition,
    /// The offsets that the reader may still emit.
    pub unread: Range<i64>,
}

/// Takes turns between partitions, so that a busy one starves no other.
pub(super) struct Cursors(Vec<Cursor>);

impl Cursors {
    /// Deals out the topic's partitions, giving one set of cursors for each reader.
    pub(super) fn deal(topic: &str, partitions: usize, request: &ReadRequest) -> impl Iterator<Item = Self> {
        let readers = request.parallelism.clamp(1, partitions);
        let cursor = move |number: usize| {
            let next = request.resume.as_ref().and_then(|resume| resume.get(topic, number as i32));
            Cursor { partition: Partition::new(topic, number as i32), unread: next.unwrap_or(0)..0 }
        };
        (0..readers).map(move |reader| Self((reader..partitions).step_by(readers).map(cursor).collect()))
    }

    pub(super) fn read_until(&mut self, end: Option<Positions>) {
        for Cursor { partition, unread } in &mut self.0 {
            unread.end =
                end.as_ref().map_or(i64::MAX, |end| end.get(&partition.topic(), partition.number()).unwrap_or(0));
        }
    }

    /// The cursors short of their end, with another one first each time.
    pub(super) fn unfinished(&mut self) -> impl Iterator<Item = &mut Cursor> {
        self.0.rotate_left(1);
        self.0.iter_mut().filter(|cursor| !cursor.unread.is_empty())
    }

    pub(super) fn reached_end(&self) -> bool {
        self.0.iter().all(|cursor| cursor.unread.is_empty())
    }

    pub(super) fn positions(&self) -> Positions {
        self.0.iter().map(|cursor| (cursor.partition.topic(), cursor.partition.number(), cursor.unread.start)).collect()
    }
}
