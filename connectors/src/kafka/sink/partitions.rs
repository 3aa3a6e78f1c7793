//! Chooses partitions as Java's producer does. Doing it here lets a whole batch go to librdkafka in one call.

use std::collections::HashMap;
use std::num::NonZero;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use swiftwater_engine::Result;

use crate::kafka::cluster::Cluster;

/// A topic's number of partitions; `None` if it does not exist.
pub type Count = Option<NonZero<u32>>;

/// What we last heard of each topic, and when.
pub struct PartitionCounts {
    pub cluster: Cluster,
    known: Mutex<HashMap<String, (Count, Instant)>>,
}

impl PartitionCounts {
    pub fn new(cluster: Cluster) -> Self {
        Self { cluster, known: Mutex::default() }
    }

    /// The last answer, and its age.
    pub fn get(&self, topic: &str) -> Option<(Count, Duration)> {
        self.known.lock().get(topic).map(|(count, asked)| (*count, asked.elapsed()))
    }

    /// Says that the answer is being renewed, so that nobody else starts to.
    pub fn touch(&self, topic: &str) {
        self.known.lock().get_mut(topic).into_iter().for_each(|(_, asked)| *asked = Instant::now());
    }

    /// Blocks.
    pub fn look_up(&self, topic: &str) -> Result<Count> {
        let count = self.cluster.partition_count(topic)?;
        self.known.lock().insert(topic.to_owned(), (count, Instant::now()));
        Ok(count)
    }

    pub fn forget(&self) {
        self.known.lock().clear();
    }
}

#[inline]
pub fn partition_of(key: &[u8], partitions: NonZero<u32>) -> u32 {
    (murmur2(key) & 0x7fff_ffff) % partitions
}

fn murmur2(key: &[u8]) -> u32 {
    const M: u32 = 0x5bd1_e995;
    let (words, rest) = key.as_chunks::<4>();
    let mut hash = words.iter().fold(0x9747_b28c ^ key.len() as u32, |hash, word| {
        let word = u32::from_le_bytes(*word).wrapping_mul(M);
        hash.wrapping_mul(M) ^ (word ^ (word >> 24)).wrapping_mul(M)
    });
    if !rest.is_empty() {
        hash = (hash ^ rest.iter().rfold(0, |tail, byte| (tail << 8) | u32::from(*byte))).wrapping_mul(M);
    }
    hash = (hash ^ (hash >> 13)).wrapping_mul(M);
    hash ^ (hash >> 15)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hash_is_javas() {
        let hashes = ["21", "foobar", "abc"].map(|key| murmur2(key.as_bytes()) as i32);
        assert_eq!(hashes, [-973932308, -790332482, 479470107]);
    }
}
