//! The LSM tree on disk. It has no journal, since no one opens it again, and takes only whole sorted runs.

use std::io;
use std::sync::Arc;

use lsm_tree::compaction::Leveled;
use lsm_tree::config::{
    BlockSizePolicy, BloomConstructionPolicy, FilterPolicy, FilterPolicyEntry, PartitioningPolicy,
    RestartIntervalPolicy,
};
use lsm_tree::{AbstractTree, AnyTree, Cache, Config, SeqNo, SequenceNumberCounter, Slice};

use super::outbox::Outbox;
use crate::state::scratch::{self, Folder};
use crate::{Error, Result};

/// More runs make a read dearer, and fewer make each key be rewritten more often.
const RUNS_BEFORE_MERGING: u8 = 6;
/// A read copies and checks a whole block to get one key. Smaller ones would fill the cache with their index.
const BLOCK_BYTES: u32 = 2048;
/// How many keys of a block a read may have to decode.
const KEYS_PER_STRETCH: u8 = 8;
const LEVELS: usize = 7;
/// No reader needs an older version of anything.
const NEWEST: SeqNo = SeqNo::MAX;

/// Every call blocks.
#[derive(Clone)]
pub struct Tree {
    tree: AnyTree,
    cache: Arc<Cache>,
    /// Moves whenever the set of files changes.
    changes: SequenceNumberCounter,
}

impl Tree {
    pub fn create(folder: &Folder, cache_bytes: usize) -> Result<Self> {
        let (cache, changes) =
            (Arc::new(Cache::with_capacity_bytes(cache_bytes as u64)), SequenceNumberCounter::default());
        // Filters and indexes come in small parts, so that the cache bounds them too.
        let config = Config::new(folder.path().join("tree"), changes.clone(), SequenceNumberCounter::default())
            .use_cache(cache.clone())
            .data_block_size_policy(BlockSizePolicy::all(BLOCK_BYTES))
            .data_block_restart_interval_policy(RestartIntervalPolicy::all(KEYS_PER_STRETCH))
            .filter_policy(filters())
            .filter_block_partitioning_policy(PartitioningPolicy::all(true))
            .index_block_partitioning_policy(PartitioningPolicy::all(true));
        Ok(Self { tree: config.open().map_err(failure)?, cache, changes })
    }

    pub fn get(&self, name: &[u8]) -> Result<Option<Slice>> {
        self.tree.get(name, NEWEST).map_err(failure)
    }

    pub fn add(&self, outbox: &Outbox) -> Result<()> {
        let mut run = self.tree.ingestion().map_err(failure)?;
        let written = outbox.sorted().try_for_each(|(name, value)| match value {
            Some(value) => run.write(name, value),
            None => run.write_tombstone(name),
        });
        written.and_then(|()| run.finish()).map_err(failure)
    }

    /// Merges runs until there is nothing left to do.
    pub fn compact(&self) -> Result<()> {
        let strategy = Arc::new(Leveled::default().with_l0_threshold(RUNS_BEFORE_MERGING));
        loop {
            let before = self.changes.get();
            self.tree.compact(strategy.clone(), NEWEST).map_err(failure)?;
            if self.changes.get() == before {
                return Ok(());
            }
        }
    }

    pub fn cached_bytes(&self) -> usize {
        self.cache.size() as usize
    }

    pub fn disk_bytes(&self) -> u64 {
        self.tree.disk_space()
    }
}

/// The last level has most of the keys and no filter: nearly every read that gets there finds its key, and the filters
/// of the others then fit in the cache. `expect_point_read_hits` would take them from new runs too.
fn filters() -> FilterPolicy {
    let mut levels = vec![FilterPolicyEntry::Bloom(BloomConstructionPolicy::BitsPerKey(10.0)); LEVELS - 1];
    levels.push(FilterPolicyEntry::None);
    FilterPolicy::new(levels)
}

fn failure(error: lsm_tree::Error) -> Error {
    scratch::failure(match error {
        lsm_tree::Error::Io(cause) => cause,
        damage => io::Error::other(damage),
    })
}
