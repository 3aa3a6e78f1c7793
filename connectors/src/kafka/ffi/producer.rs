//! Hands messages to librdkafka in batches, and reads its delivery reports.

use std::cell::RefCell;
use std::ffi::{c_int, c_void};
use std::ptr;
use std::task::{Context, Poll};

use rdkafka::bindings::{self as rd, rd_kafka_vtype_t as Field, rd_kafka_vu_s__bindgen_ty_1 as Value};

use super::client::take_error;
use super::handles::{Event, Topic};
use super::{Client, Code, Events, Fault, TransactionFault};

/// Names a message in its report. It travels in place of a pointer.
pub type Ticket = usize;

pub type Header<'a> = (&'a str, Option<&'a [u8]>);

pub struct Outbound<'a> {
    pub partition: u32,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub headers: Vec<Header<'a>>,
    pub ticket: Ticket,
}

/// The outcome of the messages that went in one request, and so to one partition.
pub struct Report<'a>(&'a [&'a rd::rd_kafka_message_t]);

impl Report<'_> {
    /// Each message, with its error if it was not stored.
    pub fn outcomes(&self) -> impl ExactSizeIterator<Item = (Ticket, Option<Code>)> {
        self.0.iter().map(|message| (message._private.addr(), error_of(message)))
    }

    /// For each message, whether it has a key.
    pub fn keyed(&self) -> impl Iterator<Item = bool> {
        self.0.iter().map(|message| !message.key.is_null())
    }

    /// The first ticket and the length of each run of messages whose tickets are of one `group`.
    pub fn runs(&self, group: impl Fn(Ticket) -> usize) -> impl Iterator<Item = (Ticket, usize)> {
        let runs = self.0.chunk_by(move |a, b| group(a._private.addr()) == group(b._private.addr()));
        runs.map(|run| (run[0]._private.addr(), run.len()))
    }

    /// The same for all reports of one producer on one partition.
    pub fn destination(&self) -> Option<(usize, i32)> {
        self.0.first().map(|message| (message.rkt.addr(), message.partition))
    }

    /// Of the keys and values.
    pub fn bytes(&self) -> usize {
        self.0.iter().map(|message| message.key_len + message.len).sum()
    }
}

pub struct Producer {
    /// A flush lasts for as long as a report is kept.
    last_report: RefCell<Option<Event>>,
    topics: hashbrown::HashMap<String, Topic>,
    /// Messages by partition. Empty between calls, and kept for its memory.
    gathered: Vec<Vec<rd::rd_kafka_message_t>>,
    /// Likewise, the messages of a report.
    reported: Vec<*const rd::rd_kafka_message_t>,
    events: Events,
    pub client: Client,
}

// SAFETY: the vectors of pointers are empty between calls, and an event may be freed on any thread.
unsafe impl Send for Producer {}

impl Producer {
    pub fn new(client: Client) -> Self {
        let events = Events::of(&client);
        Self {
            last_report: None.into(),
            topics: <_>::default(),
            gathered: Vec::new(),
            reported: Vec::new(),
            events,
            client,
        }
    }

    pub fn open_topic(&mut self, name: &str) -> Result<(), Fault> {
        self.topic(name).map(drop)
    }

    fn topic(&mut self, name: &str) -> Result<*mut rd::rd_kafka_topic_t, Fault> {
        if let Some(topic) = self.topics.get(name) {
            return Ok(topic.ptr());
        }
        let topic = Topic::open(&self.client, name)?;
        Ok(self.topics.entry(name.to_owned()).or_insert(topic).ptr())
    }

    /// Copies the messages into librdkafka's queues, and never blocks. Returns those that it would not take;
    /// each of the others will be in a report.
    #[inline]
    pub fn send<'a>(
        &mut self,
        topic: &str,
        partitions: u32,
        messages: impl Iterator<Item = Outbound<'a>>,
    ) -> Result<Vec<(Ticket, Code)>, Fault> {
        let (topic, mut refused) = (self.topic(topic)?, Vec::new());
        // Out of `self` while it points at the caller's bytes, so that a panic leaves no such pointer behind.
        let mut gathered = std::mem::take(&mut self.gathered);
        gathered.resize_with(gathered.len().max(partitions as usize), Vec::new);
        for message in messages {
            let queue = &mut gathered[message.partition as usize];
            if message.headers.is_empty() {
                queue.push(raw_message(&message));
            } else {
                // The batch call cannot carry headers.
                // SAFETY: the topic is alive, and the gathered bytes last for `'a`.
                unsafe {
                    send_batch(topic, queue, &mut refused);
                    refused.extend(self.send_one(topic, &message).err().map(|code| (message.ticket, code)));
                }
            }
        }
        // SAFETY: as above.
        gathered.iter_mut().for_each(|queue| unsafe { send_batch(topic, queue, &mut refused) });
        self.gathered = gathered;
        Ok(refused)
    }

    /// # Safety
    /// `topic` is one of this producer's.
    unsafe fn send_one(&self, topic: *mut rd::rd_kafka_topic_t, message: &Outbound<'_>) -> Result<(), Code> {
        let memory = |bytes| {
            let (ptr, size) = raw_parts(bytes);
            Value { mem: rd::rd_kafka_vu_s__bindgen_ty_1__bindgen_ty_1 { ptr, size } }
        };
        // SAFETY: each field has the kind of value that its type calls for, and all bytes are copied. The message
        // owns the headers only if it was taken.
        unsafe {
            let headers = rd::rd_kafka_headers_new(message.headers.len());
            for &(name, value) in &message.headers {
                let (value, len) = raw_parts(value);
                rd::rd_kafka_header_add(headers, name.as_ptr().cast(), name.len() as isize, value, len as isize);
            }
            let fields = [
                (Field::RD_KAFKA_VTYPE_RKT, Value { rkt: topic }),
                (Field::RD_KAFKA_VTYPE_PARTITION, Value { i32_: message.partition as i32 }),
                (Field::RD_KAFKA_VTYPE_MSGFLAGS, Value { i: rd::RD_KAFKA_MSG_F_COPY }),
                (Field::RD_KAFKA_VTYPE_KEY, memory(message.key)),
                (Field::RD_KAFKA_VTYPE_VALUE, memory(message.value)),
                (Field::RD_KAFKA_VTYPE_OPAQUE, Value { ptr: ptr::without_provenance_mut(message.ticket) }),
                (Field::RD_KAFKA_VTYPE_HEADERS, Value { headers }),
            ];
            let fields = fields.map(|(vtype, u)| rd::rd_kafka_vu_t { vtype, u });
            take_error(rd::rd_kafka_produceva(self.client.ptr(), fields.as_ptr(), fields.len())).map_err(
                |(TransactionFault::Retriable(fault) | TransactionFault::Final(fault))| {
                    rd::rd_kafka_headers_destroy(headers);
                    fault.code
                },
            )
        }
    }

    pub fn poll_events(&self, cx: &mut Context<'_>) -> Poll<()> {
        self.events.poll_filled(cx)
    }

    /// Lends out each report that has arrived, and returns the client's errors.
    pub fn serve(&mut self, mut reported: impl FnMut(Report<'_>)) -> Vec<Fault> {
        let (messages, last_report) = (&mut self.reported, self.last_report.get_mut());
        // SAFETY: the event is a delivery report, which owns its messages until we return. The vector has the
        // room that we state, and a pointer that is not null has the layout of a reference.
        self.events.serve(|event| unsafe {
            let event = last_report.insert(event).ptr();
            let count = rd::rd_kafka_event_message_count(event);
            messages.reserve(count);
            let count = rd::rd_kafka_event_message_array(event, messages.as_mut_ptr(), count);
            reported(Report(std::slice::from_raw_parts(messages.as_ptr().cast(), count)));
        })
    }

    pub fn prolongs_flush(&self) -> bool {
        self.last_report.borrow().is_some()
    }

    pub fn let_flush_end(&self) {
        self.last_report.take();
    }

    /// Fails every message that is not on its way to a broker.
    pub fn purge_queued(&self) {
        self.purge(rd::RD_KAFKA_PURGE_F_QUEUE);
    }

    fn purge(&self, flags: c_int) {
        // SAFETY: the client is alive.
        unsafe { rd::rd_kafka_purge(self.client.ptr(), flags | rd::RD_KAFKA_PURGE_F_NON_BLOCKING) };
    }
}

/// A flush may keep the client alive for a while, and it must not send old rows after a new producer's.
impl Drop for Producer {
    fn drop(&mut self) {
        self.purge(rd::RD_KAFKA_PURGE_F_QUEUE | rd::RD_KAFKA_PURGE_F_INFLIGHT);
    }
}

/// Empties `messages`, which are all for one partition.
///
/// # Safety
/// `topic` is alive, and so are the bytes that the messages point at.
unsafe fn send_batch(
    topic: *mut rd::rd_kafka_topic_t,
    messages: &mut Vec<rd::rd_kafka_message_t>,
    refused: &mut Vec<(Ticket, Code)>,
) {
    let Some(partition) = messages.first().map(|message| message.partition) else { return };
    let count = messages.len() as c_int;
    // SAFETY: the caller's promise. The bytes are copied and not written to.
    let taken =
        unsafe { rd::rd_kafka_produce_batch(topic, partition, rd::RD_KAFKA_MSG_F_COPY, messages.as_mut_ptr(), count) };
    if taken < count {
        refused.extend(messages.iter().filter_map(|message| Some((message._private.addr(), error_of(message)?))));
    }
    messages.clear();
}

fn raw_message(message: &Outbound<'_>) -> rd::rd_kafka_message_t {
    let ((key, key_len), (payload, len)) = (raw_parts(message.key), raw_parts(message.value));
    rd::rd_kafka_message_t {
        err: rd::rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR_NO_ERROR,
        rkt: ptr::null_mut(),
        partition: message.partition as i32,
        payload,
        len,
        key,
        key_len,
        offset: 0,
        _private: ptr::without_provenance_mut(message.ticket),
    }
}

fn raw_parts(bytes: Option<&[u8]>) -> (*mut c_void, usize) {
    bytes.map_or((ptr::null_mut(), 0), |bytes| (bytes.as_ptr().cast_mut().cast(), bytes.len()))
}

fn error_of(message: &rd::rd_kafka_message_t) -> Option<Code> {
    (message.err != rd::rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR_NO_ERROR).then(|| message.err.into())
}
