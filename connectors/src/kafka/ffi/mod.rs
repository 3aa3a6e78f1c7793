//! The parts of librdkafka that the `rdkafka` crate does not wrap: batch calls, queue callbacks and raw events.
//! All of the Kafka connector's unsafe code is here.
//!
//! Two rules keep it sound. librdkafka's handles may be used from any thread. And the client must outlive its
//! queues, topics, messages and events, so each of those holds the client or is lent out for one call only.

#![allow(unsafe_code)]

mod admin;
mod client;
mod consumer;
mod group;
mod handles;
mod login;
mod producer;

use std::ffi::{CStr, c_char, c_void};
use std::fmt;

pub use client::{Client, TransactionFault};
pub use consumer::{Consumer, Message, Verdict};
pub use group::GroupMember;
pub use handles::Events;
pub use producer::{Header, Outbound, Producer, Report, Ticket};
pub use rdkafka::types::RDKafkaErrorCode as Code;

/// An error as librdkafka tells it.
#[derive(Clone, Debug)]
pub struct Fault {
    pub code: Code,
    pub text: String,
    /// The client can do no more.
    pub fatal: bool,
}

impl From<Code> for Fault {
    fn from(code: Code) -> Self {
        Self { code, text: code.to_string(), fatal: false }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// # Safety
/// `text` is null or a C string.
unsafe fn text_at(text: *const c_char) -> String {
    // SAFETY: the caller's promise.
    if text.is_null() { String::new() } else { unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned() }
}

/// # Safety
/// `start` is null, or points at `len` bytes that last for `'a`.
unsafe fn bytes_at<'a>(start: *const c_void, len: usize) -> Option<&'a [u8]> {
    // SAFETY: the caller's promise.
    (!start.is_null()).then(|| unsafe { std::slice::from_raw_parts(start.cast(), len) })
}
