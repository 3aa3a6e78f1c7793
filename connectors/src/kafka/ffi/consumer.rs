//! Takes fetched messages from librdkafka in batches.
//!
//! Each partition has a queue of its own, which stops its fetching when full. Those that are being read pour into
//! one shared queue. No consumer group takes part, so reading starts as soon as a leader is known.

use std::collections::VecDeque;
use std::ffi::CString;
use std::ptr::{self, NonNull};
use std::task::{Context, Poll};

use rdkafka::bindings as rd;

use super::handles::{Queue, Topic};
use super::{Client, Code, Events, Fault, bytes_at, text_at};

/// Few enough that a message is still in cache when it is decoded and when it is freed.
const CHUNK: usize = 256;
/// How many messages ahead of the decoder their bytes are asked for. Another thread wrote them.
const PREFETCH_DISTANCE: usize = 4;

/// Dropping it waits for librdkafka's threads.
pub struct Consumer {
    /// Taken from the queue and not yet offered. It always starts with the oldest.
    ready: VecDeque<Message>,
    held: Vec<Message>,
    feeds: Vec<Feed>,
    /// Finds a feed by the topic handle and partition that a message carries.
    index: hashbrown::HashMap<(usize, i32), usize>,
    queue: Queue,
    pub events: Events,
    client: Client,
}

/// What becomes of a message that was offered.
pub enum Verdict {
    Done,
    /// Done, and the last for now.
    Enough,
    /// Offer it again after [`Consumer::release_held`].
    Hold,
    /// Hold it, and it is the last for now.
    HoldAndStop,
}

impl Consumer {
    pub fn new(client: Client) -> Self {
        let (queue, events) = (Queue::new(&client), Events::of(&client));
        Self {
            ready: VecDeque::new(),
            held: Vec::new(),
            feeds: Vec::new(),
            index: <_>::default(),
            queue,
            events,
            client,
        }
    }

    /// Adds a partition. Feeds are numbered from 0 in the order of adding.
    pub fn add_feed(&mut self, topic: &str, partition: i32) -> Result<usize, Fault> {
        let name = CString::new(topic).map_err(|_| Code::InvalidTopic)?;
        let topic = Topic::open(&self.client, topic)?;
        // SAFETY: the client is alive, and the name is copied.
        let queue = unsafe { rd::rd_kafka_queue_get_partition(self.client.ptr(), name.as_ptr(), partition) };
        let queue = NonNull::new(queue).ok_or(Code::UnknownPartition)?;
        self.index.insert((topic.ptr().addr(), partition), self.feeds.len());
        self.feeds.push(Feed { topic, partition, queue, started: false });
        Ok(self.feeds.len() - 1)
    }

    /// Fetches from `offset` on, and forgets whatever the feed had fetched.
    pub fn start(&mut self, feed: usize, offset: i64) -> Result<(), Fault> {
        let Feed { topic, partition, started, .. } = &mut self.feeds[feed];
        let of_another_feed = |message: &Message| message.origin() != (topic.ptr().addr(), *partition);
        self.ready.retain(of_another_feed);
        self.held.retain(of_another_feed);
        // SAFETY: the topic is alive.
        if unsafe { rd::rd_kafka_consume_start(topic.ptr(), *partition, offset) } != 0 {
            return Err(Code::InvalidArgument.into());
        }
        *started = true;
        Ok(())
    }

    /// Whether the feed's messages are offered, or wait in its own queue.
    pub fn set_flowing(&mut self, feed: usize, flowing: bool) {
        let target = if flowing { self.queue.ptr() } else { ptr::null_mut() };
        // SAFETY: both queues are alive.
        unsafe { rd::rd_kafka_queue_forward(self.feeds[feed].queue.as_ptr(), target) }
    }

    pub fn release_held(&mut self) {
        self.held.drain(..).rev().for_each(|message| self.ready.push_front(message));
    }

    /// Whether messages that have left the queue are still to be offered.
    pub fn has_ready(&self) -> bool {
        !self.ready.is_empty()
    }

    pub fn poll_filled(&self, cx: &mut Context<'_>) -> Poll<()> {
        if self.has_ready() { Poll::Ready(()) } else { self.queue.poll_filled(cx) }
    }

    /// Offers the messages that have arrived, each with its feed if it has one, until `take` has had enough.
    #[inline]
    pub fn offer(&mut self, mut take: impl FnMut(Option<usize>, &Message) -> Verdict) {
        let mut last = (None, None);
        let mut drained = false;
        loop {
            let Some(message) = self.ready.pop_front() else {
                if drained {
                    return;
                }
                drained = self.refill() < CHUNK;
                continue;
            };
            if let Some(later) = self.ready.get(PREFETCH_DISTANCE) {
                later.prefetch();
            }
            if last.0 != Some(message.origin()) {
                last = (Some(message.origin()), self.index.get(&message.origin()).copied());
            }
            match take(last.1, &message) {
                Verdict::Done => {}
                Verdict::Enough => return,
                Verdict::Hold => self.held.push(message),
                Verdict::HoldAndStop => return self.held.push(message),
            }
        }
    }

    fn refill(&mut self) -> usize {
        let mut chunk = [ptr::null_mut(); CHUNK];
        // SAFETY: the queue is alive, and `chunk` has the room that we state. The messages become ours.
        let count = unsafe { rd::rd_kafka_consume_batch_queue(self.queue.ptr(), 0, chunk.as_mut_ptr(), CHUNK) };
        let chunk = &chunk[..count.max(0) as usize];
        self.ready.extend(chunk.iter().filter_map(|&message| NonNull::new(message)).map(Message));
        chunk.len()
    }
}

struct Feed {
    topic: Topic,
    partition: i32,
    queue: NonNull<rd::rd_kafka_queue_t>,
    started: bool,
}

// SAFETY: librdkafka's handles may be used from any thread.
unsafe impl Send for Feed {}

impl Drop for Feed {
    fn drop(&mut self) {
        // SAFETY: the topic and the queue are alive, and the queue is freed once.
        unsafe {
            if self.started {
                rd::rd_kafka_consume_stop(self.topic.ptr(), self.partition);
            }
            rd::rd_kafka_queue_forward(self.queue.as_ptr(), ptr::null_mut());
            rd::rd_kafka_queue_destroy(self.queue.as_ptr());
        }
    }
}

/// A record, or a notice in the stream of records. It is only ever lent out, so it cannot outlive its consumer.
pub struct Message(NonNull<rd::rd_kafka_message_t>);

// SAFETY: a message belongs to whoever took it from the queue, on any thread.
unsafe impl Send for Message {}

impl Message {
    fn fields(&self) -> &rd::rd_kafka_message_t {
        // SAFETY: the message is alive, and nobody else writes to it.
        unsafe { self.0.as_ref() }
    }

    fn origin(&self) -> (usize, i32) {
        (self.fields().rkt.addr(), self.fields().partition)
    }

    /// What a notice says; `None` for a record. A notice's value is its text.
    pub fn notice(&self) -> Option<Code> {
        let code = self.fields().err;
        (code != rd::rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR_NO_ERROR).then(|| code.into())
    }

    pub fn offset(&self) -> i64 {
        self.fields().offset
    }

    pub fn key(&self) -> Option<&[u8]> {
        // SAFETY: the bytes last as long as the message.
        unsafe { bytes_at(self.fields().key, self.fields().key_len) }
    }

    pub fn value(&self) -> Option<&[u8]> {
        // SAFETY: the bytes last as long as the message.
        unsafe { bytes_at(self.fields().payload, self.fields().len) }
    }

    /// Milliseconds since 1970 (-1 for none), and their kind as Kafka numbers it (0 created, 1 appended, -1 none).
    pub fn timestamp(&self) -> (i64, i32) {
        let mut kind = rd::rd_kafka_timestamp_type_t::RD_KAFKA_TIMESTAMP_NOT_AVAILABLE;
        // SAFETY: the message is alive.
        let millis = unsafe { rd::rd_kafka_message_timestamp(self.0.as_ptr(), &mut kind) };
        (millis, kind as i32 - 1)
    }

    pub fn headers(&self) -> impl Iterator<Item = (String, Option<&[u8]>)> {
        let mut headers = ptr::null_mut();
        // SAFETY: the message is alive. It owns the headers, and leaves the pointer null if it has none.
        unsafe { rd::rd_kafka_message_headers(self.0.as_ptr(), &mut headers) };
        (0..).map_while(move |index| {
            let (mut name, mut value, mut len) = (ptr::null(), ptr::null(), 0);
            // SAFETY: the headers last as long as the message, and an index past the end is an error.
            unsafe {
                let found = !headers.is_null()
                    && rd::rd_kafka_header_get_all(headers, index, &mut name, &mut value, &mut len) as i32 == 0;
                found.then(|| (text_at(name), bytes_at(value, len)))
            }
        })
    }

    fn prefetch(&self) {
        #[cfg(target_arch = "x86_64")]
        for line in (0..self.fields().len.min(256)).step_by(64) {
            use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
            // SAFETY: a prefetch reads nothing, and every x86-64 processor has the instruction.
            unsafe { _mm_prefetch::<_MM_HINT_T0>(self.fields().payload.cast::<i8>().wrapping_add(line)) }
        }
    }
}

impl Drop for Message {
    fn drop(&mut self) {
        // SAFETY: the message is ours, and the consumer drops its messages before its client.
        unsafe { rd::rd_kafka_message_destroy(self.0.as_ptr()) }
    }
}
