//! Which shares some copy is running, so that the next holder can wait for its last checkpoint.
//!
//! A holder keeps storing the time as the share's offset, in a consumer group that has no members. Nothing rests on the
//! clocks: one that is wrong costs a wait or a replay.

use std::time::Duration;

use rdkafka::{Offset, TopicPartitionList};
use swiftwater_engine::cluster::Shares;
use swiftwater_engine::time::{micros, now_micros};
use swiftwater_engine::{Error, Positions, Result};

use super::failure;
use super::membership::session_timeout;
use crate::kafka::cluster::partition_list;
use crate::kafka::ffi::{Client, Code, Events};
use crate::kafka::settings::{Distance, Settings};

pub const STAMP_INTERVAL: Duration = Duration::from_secs(1);
/// The holder of an older stamp is gone.
const FRESH: Duration = Duration::from_secs(4);
const LET_GO: i64 = 0;

/// Every method blocks.
pub struct Holders {
    events: Events,
    client: Client,
    topic: String,
    shares: usize,
    patience: Duration,
}

impl Holders {
    pub fn connect(settings: &Settings, topic: &str, shares: usize) -> Result<Self> {
        let patience = session_timeout(settings);
        let settings = settings.for_connection().with("group.id", format!("{topic}-holders"));
        let client = settings.with("session.timeout.ms", patience.as_millis()).consumer(Distance::Near)?;
        Ok(Self { events: Events::of(&client), client, topic: topic.to_owned(), shares, patience })
    }

    pub fn held(&self) -> Result<Shares> {
        let mut stamps = TopicPartitionList::new();
        stamps.add_partition_range(&self.topic, 0, self.shares as i32 - 1);
        let read = self.client.committed_offsets(&mut stamps, self.patience);
        read.map_err(|fault| failure("read the holders of", &self.topic, &fault))?;
        let is_fresh = |stamp| matches!(stamp, Offset::Offset(time) if (now_micros() - time).abs() < micros(FRESH));
        Ok(stamps.elements().iter().filter(|at| is_fresh(at.offset())).map(|at| at.partition() as usize).collect())
    }

    /// Lets go of those that were stamped `before` and are no longer `held`.
    pub fn stamp(&self, held: &Shares, before: &Shares) -> Result<()> {
        self.events.take_faults();
        let stamp =
            |share: &usize| (&self.topic, *share as i32, if held.contains(share) { now_micros() } else { LET_GO });
        let stamps: Positions = held.union(before).map(stamp).collect();
        let stored = partition_list(&stamps).and_then(|list| self.client.commit_offsets(&list));
        stored.map_err(|fault| match fault.code {
            // Before the first stamp, the group's coordinator may merely be late to hear of the topic.
            Code::UnknownTopicOrPartition if !before.is_empty() => {
                Error::external(format!("the cluster's topic `{}` has been deleted", self.topic))
                    .with_help("start this copy again: that topic held no rows, and is created anew")
            }
            _ => failure("note the holders of", &self.topic, &fault),
        })
    }
}
