//! Topics, and queues that wake a task when they stop being empty.

use std::ffi::{CString, c_void};
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::task::{Context, Poll};

use futures::task::AtomicWaker;
use rdkafka::bindings as rd;

use super::{Client, Code, Fault, text_at};

pub struct Topic {
    handle: NonNull<rd::rd_kafka_topic_t>,
    _client: Client,
}

// SAFETY: librdkafka's handles may be used from any thread.
unsafe impl Send for Topic {}

impl Topic {
    pub fn open(client: &Client, name: &str) -> Result<Self, Fault> {
        let name = CString::new(name).map_err(|_| Code::InvalidTopic)?;
        // SAFETY: the client is alive, and the name is copied.
        let handle = unsafe { rd::rd_kafka_topic_new(client.ptr(), name.as_ptr(), ptr::null_mut()) };
        Ok(Self { handle: NonNull::new(handle).ok_or(Code::InvalidTopic)?, _client: client.clone() })
    }

    pub fn ptr(&self) -> *mut rd::rd_kafka_topic_t {
        self.handle.as_ptr()
    }
}

impl Drop for Topic {
    fn drop(&mut self) {
        // SAFETY: gives back the reference that `open` took.
        unsafe { rd::rd_kafka_topic_destroy(self.ptr()) }
    }
}

pub struct Queue {
    handle: *mut rd::rd_kafka_queue_t,
    waker: Arc<AtomicWaker>,
    _client: Client,
}

// SAFETY: librdkafka's handles may be used from any thread.
unsafe impl Send for Queue {}
// SAFETY: a queue has a lock of its own.
unsafe impl Sync for Queue {}

impl Queue {
    pub fn new(client: &Client) -> Self {
        // SAFETY: the client is alive, and the new queue is ours.
        unsafe { Self::watch(client, rd::rd_kafka_queue_new(client.ptr())) }
    }

    /// # Safety
    /// `handle` is a queue of `client` that nobody else frees.
    unsafe fn watch(client: &Client, handle: *mut rd::rd_kafka_queue_t) -> Self {
        unsafe extern "C" fn wake(_: *mut rd::rd_kafka_t, waker: *mut c_void) {
            // SAFETY: `drop` removes this callback, under the queue's lock, before the waker is freed.
            unsafe { &*waker.cast::<AtomicWaker>() }.wake();
        }
        let waker = Arc::new(AtomicWaker::new());
        // SAFETY: the caller's promise.
        unsafe { rd::rd_kafka_queue_cb_event_enable(handle, Some(wake), Arc::as_ptr(&waker).cast_mut().cast()) };
        Self { handle, waker, _client: client.clone() }
    }

    pub fn ptr(&self) -> *mut rd::rd_kafka_queue_t {
        self.handle
    }

    /// librdkafka calls back only when an empty queue gets an entry, so a task may sleep only after it saw none.
    pub fn poll_filled(&self, cx: &mut Context<'_>) -> Poll<()> {
        self.waker.register(cx.waker());
        // SAFETY: the queue is alive.
        if unsafe { rd::rd_kafka_queue_length(self.handle) } > 0 { Poll::Ready(()) } else { Poll::Pending }
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        // SAFETY: the queue is alive until the second call.
        unsafe {
            rd::rd_kafka_queue_cb_event_enable(self.handle, None, ptr::null_mut());
            rd::rd_kafka_queue_destroy(self.handle);
        }
    }
}

/// A client's errors, log lines and delivery reports. They pile up unless they are served.
pub struct Events(Queue);

impl Events {
    /// A client has one such queue, so make this once.
    pub fn of(client: &Client) -> Self {
        // SAFETY: the client is alive, and the new reference to its queue is ours.
        Self(unsafe { Queue::watch(client, rd::rd_kafka_queue_get_main(client.ptr())) })
    }

    pub fn poll_filled(&self, cx: &mut Context<'_>) -> Poll<()> {
        self.0.poll_filled(cx)
    }

    /// Empties the queue of a client that does not produce.
    pub fn take_faults(&self) -> Vec<Fault> {
        self.serve(|_| ())
    }

    /// Empties the queue. Each delivery report is given to `delivered`.
    pub(super) fn serve(&self, mut delivered: impl FnMut(Event)) -> Vec<Fault> {
        let mut faults = Vec::new();
        // SAFETY: the queue is alive. Each event is read only as its own type, and is freed once.
        unsafe {
            while let Some(owned) = NonNull::new(rd::rd_kafka_queue_poll(self.0.handle, 0)).map(Event) {
                let event = owned.ptr();
                match rd::rd_kafka_event_type(event) {
                    rd::RD_KAFKA_EVENT_DR => delivered(owned),
                    rd::RD_KAFKA_EVENT_ERROR => faults.push(Fault {
                        code: rd::rd_kafka_event_error(event).into(),
                        text: text_at(rd::rd_kafka_event_error_string(event)),
                        fatal: rd::rd_kafka_event_error_is_fatal(event) != 0,
                    }),
                    rd::RD_KAFKA_EVENT_LOG => {
                        let (mut facility, mut line, mut level) = (ptr::null(), ptr::null(), 0);
                        rd::rd_kafka_event_log(event, &mut facility, &mut line, &mut level);
                        log(&text_at(facility), &text_at(line));
                    }
                    _ => {}
                }
            }
        }
        faults
    }
}

/// Whoever keeps one must drop it before its client.
pub(super) struct Event(NonNull<rd::rd_kafka_event_t>);

impl Event {
    pub fn ptr(&self) -> *mut rd::rd_kafka_event_t {
        self.0.as_ptr()
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: the event is ours, and its client is alive.
        unsafe { rd::rd_kafka_event_destroy(self.ptr()) }
    }
}

/// Errors reach users once, through the flow. So only what librdkafka says about their settings is a warning.
fn log(facility: &str, line: &str) {
    // It calls this setting of ours experimental, which users can do nothing about.
    if facility == "CONFWARN" && !line.contains("enable.gapless.guarantee") {
        tracing::warn!(target: "librdkafka", "{line}");
    } else {
        tracing::debug!(target: "librdkafka", "{facility} {line}");
    }
}
