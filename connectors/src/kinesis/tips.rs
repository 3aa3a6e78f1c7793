//! Where each shard ends, which Kinesis tells only a fetcher that has got there.
//!
//! For any other shard, the end is promised to be at an offset just after the present time. Its fetcher keeps the
//! promise: either a record passes that offset, or the shard runs out and the fetcher moves there.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, timeout};

/// Of the shards that the reader has yet to finish.
#[derive(Default)]
pub struct Tips(watch::Sender<BTreeMap<i32, Tip>>);

#[derive(Default)]
struct Tip {
    /// If the last fetch came to the end: when it began, and the offset there.
    seen: Option<(Instant, i64)>,
    promised: i64,
}

impl Tips {
    pub fn add(&self, shard: i32) {
        self.note(shard, None);
    }

    pub fn remove(&self, shard: i32) {
        self.0.send_modify(|tips| _ = tips.remove(&shard));
    }

    pub fn note(&self, shard: i32, seen: Option<(Instant, i64)>) {
        self.0.send_modify(|tips| tips.entry(shard).or_default().seen = seen);
    }

    pub fn promised(&self, shard: i32) -> i64 {
        self.0.borrow().get(&shard).map_or(0, |tip| tip.promised)
    }

    /// Waits for the next fetch of each shard whose end is known, and forgets the ends that are not confirmed in time.
    pub async fn refresh(&self, patience: Duration) {
        let (asked, mut changes) = (Instant::now(), self.0.subscribe());
        let is_stale = |tip: &Tip| tip.seen.is_some_and(|(began, _)| began < asked);
        if timeout(patience, changes.wait_for(|tips| !tips.values().any(is_stale))).await.is_err() {
            self.0.send_modify(|tips| tips.values_mut().filter(|tip| is_stale(tip)).for_each(|tip| tip.seen = None));
        }
    }

    /// Promises `soon` for each shard whose end is not known.
    pub fn ends(&self, soon: i64) -> Vec<(i32, i64)> {
        let mut ends = Vec::new();
        self.0.send_modify(|tips| {
            for (&shard, tip) in tips {
                if tip.seen.is_none() {
                    tip.promised = tip.promised.max(soon);
                }
                ends.push((shard, tip.seen.map_or(tip.promised, |(_, offset)| offset)));
            }
        });
        ends
    }
}
