//! Reads some of a source's partitions, for ever or up to an end.
//!
//! Offsets have holes, where compaction removed a record or a transaction left a marker. So a partition has reached
//! its end when it has passed the offset before it, or when something from beyond shows up: a later record, or
//! librdkafka's notice that the log stops there. That message is held, and its partition stops flowing, until the
//! end moves on.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures::StreamExt;
use futures::channel::mpsc;
use swiftwater_engine::time::{format_duration, now_micros};
use swiftwater_engine::{Error, Output, Partition, Positions, Read, Reader, Result};
use tokio::time::Sleep;

use super::catalog::{Catalog, Change};
use super::columns::Columns;
use crate::kafka::ffi::{Client, Code, Consumer, Fault, Message, Verdict};
use crate::kafka::threads::{DropAside, detach};

/// A batch ends with the message that takes its values past this. It stays in cache, and four fit a producer's request.
const MAX_BATCH_BYTES: usize = 225_000;

pub struct KafkaReader {
    consumer: DropAside<Consumer>,
    /// One for each of the consumer's feeds.
    cursors: Vec<Cursor>,
    columns: Columns,
    end: Option<Positions>,
    /// Whether a partition may have to stop flowing, or can flow again.
    needs_steering: bool,
    /// Runs while a read with an end waits for messages.
    deadline: Option<Pin<Box<Sleep>>>,
    catalog: Arc<Catalog>,
    changes: mpsc::UnboundedReceiver<Change>,
}

struct Cursor {
    partition: Partition,
    next: i64,
    end: i64,
    /// A message from beyond the end is held, so all that follow it must be.
    holding: bool,
    flowing: bool,
    deleted: bool,
}

impl Cursor {
    fn set_end(&mut self, end: Option<&Positions>) {
        self.holding = false;
        self.end = end.map_or(i64::MAX, |end| end.get(&self.partition.topic(), self.partition.number()).unwrap_or(0));
    }

    /// Notes that there is no record between the last one and `offset`.
    fn skip_to(&mut self, offset: i64) {
        self.next = self.next.max(offset.min(self.end));
    }
}

impl KafkaReader {
    pub fn new(
        catalog: Arc<Catalog>,
        client: Client,
        changes: mpsc::UnboundedReceiver<Change>,
        columns: Columns,
    ) -> Result<Self> {
        let mut reader = Self {
            consumer: DropAside::new(Consumer::new(client)),
            cursors: Vec::new(),
            columns,
            end: None,
            needs_steering: false,
            deadline: None,
            catalog,
            changes,
        };
        while let Ok(change) = reader.changes.try_recv() {
            reader.apply(change)?;
        }
        Ok(reader)
    }

    fn apply(&mut self, change: Change) -> Result<()> {
        match change {
            Change::Start(topic, number, offset) => self.start(&topic, number, offset).map_err(|fault| {
                Error::external(format!("cannot read partition {number} of topic `{topic}`: {fault}"))
            }),
            Change::Remove(topic, number) => {
                let partition = Partition::new(&topic, number);
                self.cursors.iter_mut().for_each(|cursor| cursor.deleted |= cursor.partition == partition);
                Ok(())
            }
            Change::Fail(error) => Err(error),
        }
    }

    fn start(&mut self, topic: &str, number: i32, next: i64) -> Result<(), Fault> {
        let partition = Partition::new(topic, number);
        let mut cursor = Cursor { partition, next, end: 0, holding: false, flowing: false, deleted: false };
        cursor.set_end(self.end.as_ref());
        self.needs_steering = true;
        match self.cursors.iter().position(|known| known.partition == partition) {
            Some(feed) => {
                self.cursors[feed] = Cursor { flowing: self.cursors[feed].flowing, ..cursor };
                self.consumer.start(feed, next)
            }
            None => {
                let feed = self.consumer.add_feed(topic, number)?;
                self.cursors.push(cursor);
                self.consumer.start(feed, next)
            }
        }
    }

    /// Stops the partitions that hold a message back, and lets the others flow. Those wait until the messages that
    /// were held before have been offered, since they may be held again. What is held stays bounded that way.
    fn steer(&mut self) {
        let may_resume = !self.consumer.has_ready();
        for (feed, cursor) in self.cursors.iter_mut().enumerate() {
            let flowing = !cursor.holding && (cursor.flowing || may_resume);
            if std::mem::replace(&mut cursor.flowing, flowing) != flowing {
                self.consumer.set_flowing(feed, flowing);
            }
        }
        self.needs_steering = !may_resume;
    }

    fn read_batch(&mut self, max_rows: usize, output: &mut Output) -> Result<()> {
        let Self { consumer, cursors, columns, catalog, needs_steering, .. } = self;
        let (read_time, mut rows, mut bytes, mut outcome) = (now_micros(), 0, 0, Ok(()));
        let mut awaits_schema = false;
        consumer.offer(|feed, message| {
            let mut cursor = feed.map(|feed| &mut cursors[feed]);
            match (&mut cursor, message.notice()) {
                (Some(cursor), _) if cursor.deleted => Verdict::Done,
                (Some(cursor), _) if cursor.holding => Verdict::Hold,
                (Some(cursor), None) if message.offset() < cursor.end => {
                    if !columns.push(message, cursor.partition, read_time, output) {
                        awaits_schema = true;
                        return Verdict::HoldAndStop;
                    }
                    cursor.next = message.offset() + 1;
                    rows += 1;
                    bytes += message.value().map_or(0, <[u8]>::len) + message.key().map_or(0, <[u8]>::len);
                    if rows < max_rows && bytes < MAX_BATCH_BYTES { Verdict::Done } else { Verdict::Enough }
                }
                (Some(cursor), notice @ (None | Some(Code::PartitionEOF))) => {
                    cursor.skip_to(message.offset());
                    cursor.holding = notice.is_none() || message.offset() > cursor.end;
                    *needs_steering |= cursor.holding;
                    if cursor.holding { Verdict::HoldAndStop } else { Verdict::Done }
                }
                (cursor, notice) => {
                    outcome = heed(notice.unwrap_or(Code::UnknownPartition), message, cursor.as_deref(), catalog);
                    Verdict::Enough
                }
            }
        });
        if awaits_schema {
            self.consumer.release_held();
        }
        self.columns.finish(output)?;
        outcome
    }

    fn has_reached_end(&self) -> bool {
        self.end.is_some() && self.cursors.iter().all(|cursor| cursor.deleted || cursor.next >= cursor.end)
    }

    fn poll_deadline(&mut self, cx: &mut Context<'_>) -> Poll<Error> {
        let Some(timeout) = self.catalog.options.poll_timeout.filter(|_| self.end.is_some()) else {
            return Poll::Pending;
        };
        self.deadline.get_or_insert_with(|| Box::pin(tokio::time::sleep(timeout))).as_mut().poll(cx).map(|()| {
            let (source, timeout) = (self.catalog.options.describe(), format_duration(timeout));
            Error::unavailable(format!("{source} has more to read, but sent nothing for {timeout}"))
                .with_help("check the brokers, or raise `kafkaConsumer.pollTimeoutMs`")
        })
    }
}

/// Acts on an error in the stream of messages.
#[cold]
fn heed(notice: Code, message: &Message, cursor: Option<&Cursor>, catalog: &Arc<Catalog>) -> Result<()> {
    let text = String::from_utf8_lossy(message.value().unwrap_or_default());
    let place = cursor.map_or(catalog.options.describe(), |cursor| {
        format!("partition {} of topic `{}`", cursor.partition.number(), cursor.partition.topic())
    });
    match (notice, cursor) {
        // The partition has stopped. The catalog finds out what is missing, and fails the reader or restarts it.
        (Code::AutoOffsetReset | Code::LogTruncation, Some(cursor)) => {
            let (catalog, partition) = (catalog.clone(), cursor.partition);
            let mut wanted = cursor.next.max(message.offset());
            if notice == Code::LogTruncation {
                catalog.lose_place(format!("{place} was truncated below offset {}: {text}", cursor.next))?;
                wanted = message.offset().clamp(0, cursor.next);
            }
            detach(move || catalog.recover(&partition.topic(), partition.number(), wanted));
        }
        // librdkafka tries again by itself.
        (
            Code::UnknownTopic
            | Code::UnknownPartition
            | Code::UnknownTopicOrPartition
            | Code::UnknownTopicId
            | Code::InconsistentTopicId
            | Code::LeaderNotAvailable
            | Code::NotLeaderForPartition
            | Code::BrokerTransportFailure
            | Code::NetworkException
            | Code::OperationTimedOut
            | Code::RequestTimedOut,
            _,
        ) => catalog.doubt.notify_one(),
        // After some of the others, it would go on past the records that it could not read.
        _ => return Err(Error::external(format!("cannot read {place} at offset {}: {text}", message.offset()))),
    }
    Ok(())
}

impl Reader for KafkaReader {
    fn read_until(&mut self, end: Option<Positions>) -> Result<()> {
        self.cursors.iter_mut().for_each(|cursor| cursor.set_end(end.as_ref()));
        self.consumer.release_held();
        (self.end, self.deadline, self.needs_steering) = (end, None, true);
        Ok(())
    }

    fn poll_read(&mut self, cx: &mut Context<'_>, max_rows: usize, output: &mut Output) -> Poll<Result<Read>> {
        while let Poll::Ready(Some(change)) = self.changes.poll_next_unpin(cx) {
            self.apply(change)?;
        }
        while self.consumer.events.poll_filled(cx).is_ready() {
            if !self.consumer.events.take_faults().is_empty() {
                self.catalog.doubt.notify_one();
            }
        }
        if self.needs_steering {
            self.steer();
        }
        ready!(self.columns.poll_ready(cx))?;
        let has_messages = self.consumer.poll_filled(cx).is_ready();
        if has_messages {
            self.deadline = None;
            self.read_batch(max_rows.min(self.catalog.options.max_batch_rows), output)?;
        }
        if self.needs_steering {
            self.steer();
        }
        if self.has_reached_end() {
            Poll::Ready(Ok(Read::ReachedEnd))
        } else if has_messages {
            Poll::Ready(Ok(Read::More))
        } else {
            self.poll_deadline(cx).map(Err)
        }
    }

    fn positions(&self) -> Positions {
        let present = self.cursors.iter().filter(|cursor| !cursor.deleted);
        present.map(|cursor| (cursor.partition.topic(), cursor.partition.number(), cursor.next)).collect()
    }
}
