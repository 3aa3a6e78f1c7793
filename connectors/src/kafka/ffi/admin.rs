//! Creates, identifies, trims and deletes topics. Each call waits for the answer, or for `socket.timeout.ms`.

use std::ffi::CString;
use std::ptr;

use rdkafka::{TopicPartitionList, bindings as rd};

use super::handles::Queue;
use super::{Client, Code, Fault, text_at};

/// Leaves the number of replicas to the brokers' own default.
const USUAL_REPLICATION: i32 = -1;

impl Client {
    pub fn create_topic(&self, name: &str, partitions: i32, settings: &[(&str, &str)]) -> Result<(), Fault> {
        let name = c_text(name)?;
        let settings = settings.iter().map(|(name, value)| Ok((c_text(name)?, c_text(value)?)));
        let settings = settings.collect::<Result<Vec<_>, Fault>>()?;
        // SAFETY: all text is copied, and so is the topic, which is freed once. The event answers this request.
        unsafe {
            let mut topic = rd::rd_kafka_NewTopic_new(name.as_ptr(), partitions, USUAL_REPLICATION, ptr::null_mut(), 0);
            if topic.is_null() {
                return Err(Code::InvalidPartitions.into());
            }
            for (name, value) in &settings {
                rd::rd_kafka_NewTopic_set_config(topic, name.as_ptr(), value.as_ptr());
            }
            let queue = Queue::new(self);
            rd::rd_kafka_CreateTopics(self.ptr(), &mut topic, 1, ptr::null(), queue.ptr());
            rd::rd_kafka_NewTopic_destroy(topic);
            answer(&queue, |event| outcome(|count| rd::rd_kafka_CreateTopics_result_topics(event, count)))
        }
    }

    /// Tells a topic from an earlier one of the same name. Brokers before Kafka 2.8 give the same for all.
    pub fn topic_id(&self, name: &str) -> Result<String, Fault> {
        let (name, queue) = (c_text(name)?, Queue::new(self));
        // SAFETY: as above. The event owns the description.
        unsafe {
            let topics = rd::rd_kafka_TopicCollection_of_topic_names(&mut name.as_ptr(), 1);
            rd::rd_kafka_DescribeTopics(self.ptr(), topics, ptr::null(), queue.ptr());
            rd::rd_kafka_TopicCollection_destroy(topics);
            answer(&queue, |event| {
                let mut count = 0;
                let found = rd::rd_kafka_DescribeTopics_result_topics(event, &mut count);
                let topic = if count == 1 { *found } else { return Err(Code::BadMessage.into()) };
                check(rd::rd_kafka_error_code(rd::rd_kafka_TopicDescription_error(topic)), String::new())?;
                Ok(text_at(rd::rd_kafka_Uuid_base64str(rd::rd_kafka_TopicDescription_topic_id(topic))))
            })
        }
    }

    pub fn delete_topic(&self, name: &str) -> Result<(), Fault> {
        let (name, queue) = (c_text(name)?, Queue::new(self));
        // SAFETY: as above.
        unsafe {
            let mut topic = rd::rd_kafka_DeleteTopic_new(name.as_ptr());
            rd::rd_kafka_DeleteTopics(self.ptr(), &mut topic, 1, ptr::null(), queue.ptr());
            rd::rd_kafka_DeleteTopic_destroy(topic);
            answer(&queue, |event| outcome(|count| rd::rd_kafka_DeleteTopics_result_topics(event, count)))
        }
    }

    /// Deletes each partition's records before its offset.
    pub fn delete_records(&self, before: &TopicPartitionList) -> Result<(), Fault> {
        let queue = Queue::new(self);
        // SAFETY: as above. The event owns the list of outcomes.
        unsafe {
            let mut records = rd::rd_kafka_DeleteRecords_new(before.ptr());
            rd::rd_kafka_DeleteRecords(self.ptr(), &mut records, 1, ptr::null(), queue.ptr());
            rd::rd_kafka_DeleteRecords_destroy(records);
            answer(&queue, |event| {
                let list = &*rd::rd_kafka_DeleteRecords_result_offsets(event);
                (0..list.cnt as usize).try_for_each(|index| check((*list.elems.add(index)).err, String::new()))
            })
        }
    }
}

fn c_text(text: &str) -> Result<CString, Fault> {
    CString::new(text).map_err(|_| Code::InvalidArgument.into())
}

pub(super) fn check(code: rd::rd_kafka_resp_err_t, text: String) -> Result<(), Fault> {
    match code.into() {
        Code::NoError => Ok(()),
        code if text.is_empty() => Err(code.into()),
        code => Err(Fault { code, text, fatal: false }),
    }
}

/// Waits for the one event that `queue` will get, and lends it to `read` unless the whole request failed.
fn answer<T>(queue: &Queue, read: impl FnOnce(*mut rd::rd_kafka_event_t) -> Result<T, Fault>) -> Result<T, Fault> {
    // SAFETY: the queue is alive, and the event is freed once.
    unsafe {
        let event = ptr::NonNull::new(rd::rd_kafka_queue_poll(queue.ptr(), -1)).ok_or(Code::Fail)?.as_ptr();
        let whole = check(rd::rd_kafka_event_error(event), text_at(rd::rd_kafka_event_error_string(event)));
        let outcome = whole.and_then(|()| read(event));
        rd::rd_kafka_event_destroy(event);
        outcome
    }
}

/// # Safety
/// `results` gives an array that is alive, and stores its length.
unsafe fn outcome(results: impl FnOnce(&mut usize) -> *mut *const rd::rd_kafka_topic_result_t) -> Result<(), Fault> {
    let mut count = 0;
    let results = results(&mut count);
    // SAFETY: the caller's promise.
    (0..count).try_for_each(|index| unsafe {
        let result = *results.add(index);
        check(rd::rd_kafka_topic_result_error(result), text_at(rd::rd_kafka_topic_result_error_string(result)))
    })
}
