//! The watermarks of one reader's partitions.
//!
//! Silence alone does not make a partition idle: the flow may have been blocked, or the broker away. The source must
//! also confirm that the partition has no unread rows.

use std::sync::Arc;
use std::task::{Context, Poll};

use arrow::array::{AsArray, BooleanArray};
use arrow::datatypes::TimestampMicrosecondType;
use futures::FutureExt;
use futures::future::BoxFuture;

use crate::time::{Alarm, Clock, EventTime, Mark, NO_WATERMARK, format_time, micros};
use crate::{BadRow, Batch, Partition, Positions, Reader, Result, Tracker};

pub struct PartitionWatermarks {
    terms: EventTime,
    partitions: Vec<Entry>,
    partition_changes: u64,
    tracker: Arc<dyn Tracker>,
    alarm: Alarm,
    /// When the source was asked for its ends, and its answer to come.
    inquiry: Option<(i64, BoxFuture<'static, Result<Positions>>)>,
}

struct Entry {
    partition: Partition,
    mark: Mark,
    /// The clock's time when it last gave an event time, or was found to have unread rows.
    heard_at: i64,
    had_rows: bool,
}

impl Entry {
    /// `None` if its end is not known.
    fn has_unread(&self, positions: &Positions, ends: &Positions) -> Option<bool> {
        let (topic, number) = (self.partition.topic(), self.partition.number());
        ends.get(&topic, number).map(|end| positions.get(&topic, number) < Some(end))
    }
}

impl PartitionWatermarks {
    pub fn new(
        terms: EventTime,
        reader: &dyn Reader,
        saved: &Positions,
        tracker: Arc<dyn Tracker>,
        clock: Clock,
    ) -> Self {
        let entry = |(topic, number, _)| Entry {
            partition: Partition::new(topic, number),
            mark: Mark { time: saved.get(topic, number).unwrap_or(NO_WATERMARK), idle: false },
            heard_at: clock.now(),
            had_rows: false,
        };
        let positions = reader.positions();
        let partitions = positions.partitions().map(entry).collect();
        Self {
            terms,
            partitions,
            partition_changes: reader.partition_changes(),
            tracker,
            alarm: Alarm::new(clock),
            inquiry: None,
        }
    }

    /// The step of the chain before which rows are stamped.
    pub fn position(&self) -> usize {
        self.terms.after_operators
    }

    /// Moves the watermarks and tags each row with its partition's. Takes out the rows from too far in the future.
    pub fn stamp(&mut self, mut batch: Batch) -> Result<(Batch, Vec<BadRow>)> {
        let (now, delay) = (self.alarm.now(), micros(self.terms.delay));
        let limit = self.terms.future_limit.map_or(i64::MAX, |limit| now.saturating_add(micros(limit)));
        let times = batch.rows.column(self.terms.column).as_primitive::<TimestampMicrosecondType>().clone();
        let mut times_left = times.iter();
        for run in batch.tags.chunk_by_mut(|one, next| one.partition == next.partition) {
            let entry = self.entry_of(run[0].partition, now);
            for (tag, time) in run.iter_mut().zip(&mut times_left) {
                tag.watermark = entry.mark.time;
                // A partition whose rows all lack a usable time would otherwise hold the others back for ever.
                if let Some(time) = time.filter(|&time| time <= limit) {
                    entry.mark = Mark { time: entry.mark.time.max(time.saturating_sub(delay)), idle: false };
                    (entry.heard_at, entry.had_rows) = (now, true);
                }
            }
        }
        if times.values().iter().all(|&time| time <= limit) {
            return Ok((batch, Vec::new()));
        }
        let keep: Vec<_> = times.iter().map(|time| time.is_none_or(|time| time <= limit)).collect();
        let set_aside = |row| {
            let (time, limit) = (format_time(times.value(row)), format_time(limit));
            BadRow::in_batch(&batch, row, format!("its event time {time} is past the future limit of {limit}"))
        };
        let from_the_future = (0..keep.len()).filter(|&row| !keep[row]).map(set_aside).collect();
        Ok((batch.filter(&BooleanArray::from(keep))?, from_the_future))
    }

    fn entry_of(&mut self, partition: Partition, now: i64) -> &mut Entry {
        match self.partitions.iter().position(|entry| entry.partition == partition) {
            Some(index) => &mut self.partitions[index],
            None => {
                self.partitions.push_mut(Entry { partition, mark: Mark::default(), heard_at: now, had_rows: false })
            }
        }
    }

    /// Wakes the partitions that a micro-batch will read, or the one that is read first would make the others late.
    pub fn expect_rows(&mut self, positions: &Positions, ends: &Positions) {
        for entry in self.partitions.iter_mut().filter(|entry| entry.has_unread(positions, ends) == Some(true)) {
            (entry.mark.idle, entry.heard_at) = (false, self.alarm.now());
        }
    }

    /// Looks for partitions that have fallen idle, and gives the watermark of all together.
    pub fn poll(&mut self, reader: &dyn Reader, cx: &mut Context<'_>) -> Mark {
        if std::mem::replace(&mut self.partition_changes, reader.partition_changes()) != self.partition_changes {
            self.follow(&reader.positions());
        }
        if let Some(timeout) = self.terms.idle_timeout {
            self.poll_idleness(micros(timeout).max(1), reader, cx);
        }
        Mark::combine(self.partitions.iter().map(|entry| entry.mark))
    }

    /// A partition that has ended holds nothing back, and one that follows it does before its first row.
    fn follow(&mut self, positions: &Positions) {
        self.partitions.retain(|entry| positions.get(&entry.partition.topic(), entry.partition.number()).is_some());
        for (topic, number, _) in positions.partitions() {
            self.entry_of(Partition::new(topic, number), self.alarm.now());
        }
    }

    fn poll_idleness(&mut self, timeout: i64, reader: &dyn Reader, cx: &mut Context<'_>) {
        loop {
            if let Some((asked_at, answer)) = &mut self.inquiry {
                let Poll::Ready(ends) = answer.poll_unpin(cx) else { return };
                let quiet_since = *asked_at - timeout;
                self.inquiry = None;
                self.judge(quiet_since, &reader.positions(), &ends.unwrap_or_default());
            }
            let active = self.partitions.iter().filter(|entry| !entry.mark.idle);
            let Some(due) = active.map(|entry| entry.heard_at.saturating_add(timeout)).min() else { return };
            let (now, tracker) = (self.alarm.now(), self.tracker.clone());
            if now < due {
                return self.alarm.wake_by(due, cx);
            }
            self.inquiry = Some((now, async move { tracker.latest().await }.boxed()));
        }
    }

    fn judge(&mut self, quiet_since: i64, positions: &Positions, ends: &Positions) {
        for entry in self.partitions.iter_mut().filter(|entry| !entry.mark.idle && entry.heard_at <= quiet_since) {
            entry.mark.idle = entry.has_unread(positions, ends) == Some(false);
            entry.heard_at = self.alarm.now();
        }
    }

    /// A run that only drains a backlog may end before any timeout, so it takes partitions with no backlog as idle.
    pub fn note_backlog_drained(&mut self) {
        let can_idle = self.terms.idle_timeout.is_some();
        self.partitions.iter_mut().for_each(|entry| entry.mark.idle |= can_idle && !entry.had_rows);
    }

    pub fn marks(&self) -> impl Iterator<Item = (Partition, Mark)> {
        self.partitions.iter().map(|entry| (entry.partition, entry.mark))
    }

    pub fn save(&self) -> Positions {
        let known = self.marks().filter(|(_, mark)| mark.time != NO_WATERMARK);
        known.map(|(partition, mark)| (partition.topic(), partition.number(), mark.time)).collect()
    }
}
