//! A member of a consumer group that wants only its assignment. librdkafka follows each rebalance by itself.

use std::collections::BTreeSet;
use std::ptr;

use rdkafka::{TopicPartitionList, bindings as rd};

use super::admin::check;
use super::{Client, Fault, text_at};

/// How often, and how many times, a member looks whether it has left.
const LEAVING_POLLS: (i32, usize) = (10, 200);

/// Dropping it leaves the group, and waits for that.
pub struct GroupMember(Client);

impl GroupMember {
    pub fn subscribe(client: Client, topic: &str) -> Result<Self, Fault> {
        let mut topics = TopicPartitionList::new();
        topics.add_topic_unassigned(topic);
        // SAFETY: both are alive, and the list is copied.
        check(unsafe { rd::rd_kafka_subscribe(client.ptr(), topics.ptr()) }, String::new())?;
        Ok(Self(client))
    }

    /// Waits for an error of the group, for up to `millis`. The group drops a member that never calls this.
    pub fn poll(&self, millis: i32) -> Result<(), Fault> {
        // SAFETY: the client is alive. The message is ours, and is freed once.
        unsafe {
            let Some(message) = rd::rd_kafka_consumer_poll(self.0.ptr(), millis).as_mut() else { return Ok(()) };
            let outcome = check(message.err, text_at(rd::rd_kafka_message_errstr(message)));
            rd::rd_kafka_message_destroy(message);
            outcome
        }
    }

    /// The numbers of its partitions.
    pub fn assignment(&self) -> Result<BTreeSet<usize>, Fault> {
        let mut list = ptr::null_mut();
        // SAFETY: the client is alive, and on success the list is ours to free.
        unsafe {
            check(rd::rd_kafka_assignment(self.0.ptr(), &mut list), String::new())?;
            let numbers =
                (0..(*list).cnt as usize).map(|index| (*(*list).elems.add(index)).partition as usize).collect();
            rd::rd_kafka_topic_partition_list_destroy(list);
            Ok(numbers)
        }
    }

    fn is_member(&self) -> bool {
        // SAFETY: the client is alive, and the text is ours to free.
        unsafe {
            let id = rd::rd_kafka_memberid(self.0.ptr());
            let is_member = id.as_ref().is_some_and(|first| *first != 0);
            rd::rd_kafka_mem_free(self.0.ptr(), id.cast());
            is_member
        }
    }
}

impl Drop for GroupMember {
    fn drop(&mut self) {
        // Closing alone does not tell the group, which would keep the partitions idle until the session timed out.
        // SAFETY: the client is alive.
        unsafe { rd::rd_kafka_unsubscribe(self.0.ptr()) };
        let (millis, times) = LEAVING_POLLS;
        for _ in (0..times).take_while(|_| self.is_member()) {
            self.poll(millis).ok();
        }
        // SAFETY: as above.
        unsafe { rd::rd_kafka_consumer_close(self.0.ptr()) };
    }
}
