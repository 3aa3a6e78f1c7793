//! librdkafka's batch call, which the `rdkafka` crate does not wrap.
//!
//! A burst sent row by row would leave in pieces, and the load would take CPU from the engine under test.
#![allow(unsafe_code)]

use std::ffi::{CString, c_int};
use std::ptr::{NonNull, null, null_mut};

use anyhow::{Context, Result, ensure};
use rdkafka::bindings as ffi;
use rdkafka::producer::{BaseProducer, Producer};

/// `RD_KAFKA_MSG_F_COPY`: librdkafka copies the value before the call returns, as it always does the key.
const COPY: c_int = 2;

/// A producer's handle on one topic.
pub struct BatchProducer<'a> {
    topic: NonNull<ffi::rd_kafka_topic_t>,
    messages: Vec<ffi::rd_kafka_message_t>,
    _producer: &'a BaseProducer,
}

impl<'a> BatchProducer<'a> {
    pub fn new(producer: &'a BaseProducer, topic: &str) -> Result<Self> {
        let name = CString::new(topic)?;
        // SAFETY: the client is alive for `'a`, the name is copied, and a null configuration means the default one.
        let topic = unsafe { ffi::rd_kafka_topic_new(producer.client().native_ptr(), name.as_ptr(), null_mut()) };
        Ok(Self { topic: NonNull::new(topic).context("open a topic")?, messages: Vec::new(), _producer: producer })
    }

    /// Queues keys and values for one partition.
    pub fn send<'m>(&mut self, partition: i32, rows: impl Iterator<Item = (&'m [u8], &'m [u8])>) -> Result<()> {
        self.messages.clear();
        self.messages.extend(rows.map(|(key, value)| ffi::rd_kafka_message_t {
            err: ffi::rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR_NO_ERROR,
            rkt: null_mut(),
            partition,
            payload: value.as_ptr().cast_mut().cast(),
            len: value.len(),
            key: key.as_ptr().cast_mut().cast(),
            key_len: key.len(),
            offset: 0,
            _private: null_mut(),
        }));
        let (first, count) = (self.messages.as_mut_ptr(), c_int::try_from(self.messages.len())?);
        // SAFETY: `first` points at `count` messages, whose bytes outlive the call and are only read.
        let queued = unsafe { ffi::rd_kafka_produce_batch(self.topic.as_ptr(), partition, COPY, first, count) };
        ensure!(queued == count, "the load's producer took {queued} of {count} rows");
        Ok(())
    }
}

impl Drop for BatchProducer<'_> {
    fn drop(&mut self) {
        // SAFETY: the handle came from `rd_kafka_topic_new`, and its client is still alive.
        unsafe { ffi::rd_kafka_topic_destroy(self.topic.as_ptr()) }
    }
}

/// The partition that a Java producer gives a key.
pub fn partition_of(key: &[u8], partitions: i32) -> i32 {
    let (bytes, length) = (key.as_ptr().cast(), key.len());
    // SAFETY: this partitioner reads the key and none of its other pointers.
    unsafe { ffi::rd_kafka_msg_partitioner_murmur2(null(), bytes, length, partitions, null_mut(), null_mut()) }
}
