//! A connection to a cluster, and the calls on it that wait for a broker.

use std::ffi::{CString, c_int, c_void};
use std::ptr;
use std::sync::Arc;
use std::time::Duration;

use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::metadata::Metadata;
use rdkafka::types::RDKafkaType;
use rdkafka::{ClientConfig, TopicPartitionList, bindings as rd};

use super::login::{Login, refresh_token};
use super::{Code, Fault, text_at};
use crate::kafka::login::Tokens;
use crate::kafka::threads::DropAside;

#[derive(Clone)]
pub struct Client(Arc<DropAside<rdkafka::client::Client<Login>>>);

unsafe extern "C" {
    fn OPENSSL_init_crypto(options: u64, settings: *const c_void) -> c_int;
}

/// Stops OpenSSL from freeing its globals at exit, when a client may still be closing on another thread.
const OPENSSL_INIT_NO_ATEXIT: u64 = 0x0008_0000;

impl Client {
    pub fn consumer(config: &ClientConfig, tokens: Option<Arc<Tokens>>) -> KafkaResult<Self> {
        Self::new(config, tokens, RDKafkaType::RD_KAFKA_CONSUMER)
    }

    pub fn producer(config: &ClientConfig, tokens: Option<Arc<Tokens>>) -> KafkaResult<Self> {
        Self::new(config, tokens, RDKafkaType::RD_KAFKA_PRODUCER)
    }

    fn new(config: &ClientConfig, tokens: Option<Arc<Tokens>>, kind: RDKafkaType) -> KafkaResult<Self> {
        let (native, has_tokens) = (config.create_native_config()?, tokens.is_some());
        // SAFETY: OpenSSL may be initialised any number of times, and `native` is alive.
        unsafe {
            OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, ptr::null());
            rd::rd_kafka_conf_set_events(native.ptr(), rd::RD_KAFKA_EVENT_DR | rd::RD_KAFKA_EVENT_ERROR);
            if has_tokens {
                rd::rd_kafka_conf_set_oauthbearer_token_refresh_cb(native.ptr(), Some(refresh_token));
                rd::rd_kafka_conf_enable_sasl_queue(native.ptr(), 1);
            }
        }
        let client = Self(Arc::new(DropAside::new(rdkafka::client::Client::new(config, native, kind, Login(tokens))?)));
        if has_tokens {
            // SAFETY: the client is alive, and the error is ours.
            let served = unsafe { take_error(rd::rd_kafka_sasl_background_callbacks_enable(client.ptr())) };
            if let Err(TransactionFault::Retriable(fault) | TransactionFault::Final(fault)) = served {
                return Err(KafkaError::ClientCreation(fault.text));
            }
        }
        Ok(client)
    }

    pub(super) fn ptr(&self) -> *mut rd::rd_kafka_t {
        self.0.native_ptr()
    }

    /// Sends a producer's messages without linger, until all their reports have been served or time is up.
    pub fn flush(&self, timeout: Duration) {
        // SAFETY: the client is alive.
        unsafe { rd::rd_kafka_flush(self.ptr(), millis(timeout)) };
    }

    /// Of one topic, or of all.
    pub fn metadata(&self, topic: Option<&str>, timeout: Duration) -> Result<Metadata, Fault> {
        let code = |error: KafkaError| error.rdkafka_error_code().unwrap_or(Code::InvalidTopic).into();
        self.0.fetch_metadata(topic, timeout).map_err(code)
    }

    /// Asks about the topics that this client has opened, and keeps the answer to itself.
    pub fn refresh_metadata(&self, timeout: Duration) -> Result<(), Fault> {
        let mut answer = ptr::null();
        // SAFETY: the client is alive, and on success `answer` is ours to free.
        unsafe {
            check(rd::rd_kafka_metadata(self.ptr(), 0, ptr::null_mut(), &mut answer, millis(timeout)))?;
            rd::rd_kafka_metadata_destroy(answer);
        }
        Ok(())
    }

    /// Replaces each time in `list`, or its `Beginning` or `End`, with an offset.
    pub fn list_offsets(&self, list: &mut TopicPartitionList, timeout: Duration) -> Result<(), Fault> {
        // SAFETY: both are alive, and we may write to the list.
        check(unsafe { rd::rd_kafka_offsets_for_times(self.ptr(), list.ptr(), millis(timeout)) })
    }

    /// Stores offsets in the client's consumer group.
    pub fn commit_offsets(&self, list: &TopicPartitionList) -> Result<(), Fault> {
        // SAFETY: both are alive, and the list is copied.
        check(unsafe { rd::rd_kafka_commit(self.ptr(), list.ptr(), 0) })
    }

    /// Fills `list` with what the client's consumer group has stored.
    pub fn committed_offsets(&self, list: &mut TopicPartitionList, timeout: Duration) -> Result<(), Fault> {
        // SAFETY: both are alive, and we may write to the list.
        check(unsafe { rd::rd_kafka_committed(self.ptr(), list.ptr(), millis(timeout)) })
    }

    /// Fences earlier producers of this transactional id, and settles their transaction.
    pub fn init_transactions(&self, timeout: Duration) -> Result<(), TransactionFault> {
        // SAFETY: the client is alive, and the error is ours.
        unsafe { take_error(rd::rd_kafka_init_transactions(self.ptr(), millis(timeout))) }
    }

    pub fn begin_transaction(&self) -> Result<(), TransactionFault> {
        // SAFETY: as above.
        unsafe { take_error(rd::rd_kafka_begin_transaction(self.ptr())) }
    }

    /// Makes a group's offsets part of the open transaction. It may never return.
    pub fn send_offsets(&self, group: &str, list: &TopicPartitionList) -> Result<(), TransactionFault> {
        let group = CString::new(group).map_err(|_| TransactionFault::Final(Code::InvalidGroupId.into()))?;
        // SAFETY: as above. The group's metadata is copied by the call, and freed once.
        unsafe {
            let group = rd::rd_kafka_consumer_group_metadata_new(group.as_ptr());
            let error = rd::rd_kafka_send_offsets_to_transaction(self.ptr(), list.ptr(), group, -1);
            rd::rd_kafka_consumer_group_metadata_destroy(group);
            take_error(error)
        }
    }

    pub fn commit_transaction(&self, timeout: Duration) -> Result<(), TransactionFault> {
        // SAFETY: the client is alive, and the error is ours.
        unsafe { take_error(rd::rd_kafka_commit_transaction(self.ptr(), millis(timeout))) }
    }

    pub fn abort_transaction(&self, timeout: Duration) -> Result<(), TransactionFault> {
        // SAFETY: as above.
        unsafe { take_error(rd::rd_kafka_abort_transaction(self.ptr(), millis(timeout))) }
    }
}

pub enum TransactionFault {
    /// The outcome is not known yet. The same call goes on where this one left off.
    Retriable(Fault),
    Final(Fault),
}

/// # Safety
/// `error` is null, or an error that nobody else frees.
pub(super) unsafe fn take_error(error: *mut rd::rd_kafka_error_t) -> Result<(), TransactionFault> {
    if error.is_null() {
        return Ok(());
    }
    // SAFETY: the caller's promise.
    unsafe {
        let fault = Fault {
            code: rd::rd_kafka_error_code(error).into(),
            text: text_at(rd::rd_kafka_error_string(error)),
            fatal: rd::rd_kafka_error_is_fatal(error) != 0,
        };
        let retriable = rd::rd_kafka_error_is_retriable(error) != 0;
        rd::rd_kafka_error_destroy(error);
        Err(if retriable { TransactionFault::Retriable(fault) } else { TransactionFault::Final(fault) })
    }
}

fn check(outcome: rd::rd_kafka_resp_err_t) -> Result<(), Fault> {
    match outcome.into() {
        Code::NoError => Ok(()),
        code => Err(code.into()),
    }
}

fn millis(timeout: Duration) -> c_int {
    timeout.as_millis().try_into().unwrap_or(c_int::MAX)
}
