//! A cluster's own topics.

use std::collections::BTreeMap;

use uuid::Uuid;
use xxhash_rust::xxh3::xxh3_64;

use super::Bus;
use crate::{Error, Result};

/// Starts the name of each of them, and of their consumer groups.
pub const TOPIC_PREFIX: &str = "_swiftwater-";
/// The advice when rows may be missing from one.
pub const START_ANEW: &str = "stop all copies, and start again with `--full-refresh`";

const SHARES: &str = "-shares";
/// Of a pipeline's or a flow's name, so that a topic's stays within Kafka's 249 characters.
const LONGEST_NAME: usize = 80;

#[derive(Clone, Debug)]
pub struct Topics {
    /// The same for every checkpoint of a flow.
    of_flow: String,
    /// A new checkpoint gets new topics, and so never meets the rows of an old one.
    of_checkpoint: String,
    /// As its [layout](crate::checkpoint::Layout) has them.
    pub ids: BTreeMap<String, String>,
}

impl Topics {
    pub fn new(pipeline: &str, flow: &str, id: Uuid) -> Self {
        let plain = |name: &str| -> String {
            name.chars().take(LONGEST_NAME).map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect()
        };
        // Different names may look alike by now.
        let hash = xxh3_64(format!("{pipeline}\0{flow}").as_bytes()) as u32;
        let of_flow = format!("{TOPIC_PREFIX}{}-{}-{hash:08x}-", plain(pipeline), plain(flow));
        Self { of_checkpoint: format!("{of_flow}{:08x}", id.as_fields().0), of_flow, ids: BTreeMap::new() }
    }

    /// It stays empty. Its partitions are what the group deals out.
    pub fn shares(&self) -> String {
        format!("{}{SHARES}", self.of_checkpoint)
    }

    pub fn shuffle(&self, number: usize) -> String {
        format!("{}-shuffle-{number}", self.of_checkpoint)
    }

    /// Offsets alone cannot show that a shuffle was created anew, once it has grown past them.
    pub async fn check_shuffle(&self, number: usize, bus: &dyn Bus) -> Result<()> {
        let topic = self.shuffle(number);
        let fate = match (bus.id_of(&topic).await?, self.ids.get(&topic)) {
            (None, _) => "deleted",
            (Some(now), Some(first)) if now != *first => "deleted and created anew",
            _ => return Ok(()),
        };
        Err(Error::external(format!("the cluster's topic `{topic}` has been {fate}, so rows may be lost"))
            .with_help(START_ANEW))
    }

    pub fn has(&self, topic: &str) -> bool {
        topic.starts_with(&self.of_checkpoint)
    }

    /// If `topic` holds the shares of this flow under another checkpoint, how that one's topics start.
    pub fn rival<'a>(&self, topic: &'a str) -> Option<&'a str> {
        topic.strip_suffix(SHARES).filter(|_| topic.starts_with(&self.of_flow) && !self.has(topic))
    }
}
