//! The note beside an offset of the topic's first partition, in a consumer group of the sink's own.
//!
//! Each transaction commits it with the epoch's marker. So it is visible exactly when the epoch's rows are, and
//! recovery learns from it whether the last commit went through.
//!
//! Kafka does not say who holds a transactional id, so a run also signs the note as it takes over. That is how a
//! fenced run tells a successor, to whom it yields, from a transaction that ran out.

use rdkafka::{Offset, TopicPartitionList};
use serde::{Deserialize, Serialize};
use swiftwater_engine::{Error, Marker, Result};
use uuid::Uuid;

use crate::kafka::cluster::{Cluster, Retries};
use crate::kafka::settings::{Distance, Settings};
use crate::kafka::threads::off_thread;

/// Empty if there is none: Kafka forgets the offsets of a quiet group.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Note {
    pub owner: Option<Uuid>,
    #[serde(flatten)]
    pub marker: Option<Marker>,
}

impl Note {
    /// Under `read_committed`, waits for a commit that is under way, and gives up on a transaction that stays open.
    pub async fn read(settings: &Settings, group: &str, topic: &str, isolation: &str) -> Result<Self> {
        let settings = settings.for_connection().with("group.id", group).with("isolation.level", isolation);
        let topic = topic.to_owned();
        let read = move || {
            Cluster::new(settings.consumer(Distance::Near)?, &settings, Retries::default()).committed_note(&topic, 0)
        };
        let foreign = || Error::external(format!("consumer group `{group}` holds an offset that is no marker of ours"));
        Self::parse(&off_thread(read).await?).ok_or_else(foreign)
    }

    fn parse(text: &str) -> Option<Self> {
        Some(serde_json::from_str(text).unwrap_or_default()).filter(|note| text.is_empty() || *note != Self::default())
    }

    pub fn to_offsets(&self, topic: &str) -> Result<TopicPartitionList> {
        let mut offsets = TopicPartitionList::new();
        let mut offset = offsets.add_partition(topic, 0);
        offset.set_offset(Offset::Offset(0)).map_err(Error::internal)?;
        offset.set_metadata(serde_json::to_string(self).map_err(Error::internal)?);
        Ok(offsets)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::to_string;

    use super::*;

    #[test]
    fn a_note_reads_back_with_or_without_its_owner_or_its_marker() {
        let marker = Marker { flow_id: Uuid::new_v4(), run_id: Uuid::new_v4(), generation: 2, epoch: 7 };
        assert_eq!(Note::parse(&to_string(&marker).unwrap()), Some(Note { owner: None, marker: Some(marker) }));
        for note in [None, Some(marker)].map(|marker| Note { owner: Some(Uuid::new_v4()), marker }) {
            assert_eq!(Note::parse(&to_string(&note).unwrap()), Some(note));
        }
        assert_eq!(["", "{}", "theirs"].map(Note::parse), [Some(Note::default()), None, None]);
    }
}
