//! Follows a stream through its splits and merges: a shard is fetched only when its parents' rows are all queued.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use swiftwater_engine::{Error, Result};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::api::Shard;
use super::fetcher::{Fetcher, TIME_STEP};
use super::places::Place;
use super::reader::{Event, Queue};
use super::stream::{Opened, Stream};

/// New shards are looked for as soon as one ends. These looks only notice a new retention, or a new stream.
const SURVEY_INTERVAL: Duration = Duration::from_mins(5);

pub struct Follower {
    stream: Arc<Stream>,
    queue: Queue,
    shards: Vec<Shard>,
    waiting: BTreeMap<i32, Place>,
    fetching: BTreeSet<i32>,
    finished: BTreeSet<i32>,
}

impl Follower {
    pub fn new(Opened { stream, places, shards }: Opened, queue: Queue) -> Self {
        Self { stream, queue, shards, waiting: places.unfinished, fetching: BTreeSet::new(), finished: places.finished }
    }

    pub async fn run(mut self) {
        let Err(error) = self.follow().await;
        self.queue.send(Event::Failed(error)).await.ok();
    }

    async fn follow(&mut self) -> Result<Infallible> {
        let mut fetchers = JoinSet::new();
        loop {
            for fetcher in self.take_ready() {
                fetchers.spawn(fetcher.run());
            }
            match timeout(SURVEY_INTERVAL, fetchers.join_next()).await {
                Ok(Some(ended)) => {
                    let (shard, reach) = ended.map_err(Error::internal)??;
                    self.finish(shard, reach).await?;
                }
                // A stream that is being created has no shards yet.
                Ok(None) => {
                    sleep(self.stream.api.options.listing_interval).await;
                    self.survey().await?;
                }
                Err(_) => self.survey().await?,
            }
        }
    }

    /// A parent that is neither waiting nor fetched has been finished, or expired before the flow began.
    fn take_ready(&mut self) -> Vec<Fetcher> {
        let mut ready = Vec::new();
        for &Shard { number: shard, ref parents, is_closed } in &self.shards {
            if !parents.iter().any(|parent| self.waiting.contains_key(parent) || self.fetching.contains(parent))
                && let Some(place) = self.waiting.remove(&shard)
            {
                self.fetching.insert(shard);
                ready.push(Fetcher { stream: self.stream.clone(), queue: self.queue.clone(), shard, is_closed, place });
            }
        }
        ready
    }

    /// The reader hears of the children first, so that the watermark is never without one of the family.
    async fn finish(&mut self, parent: i32, reach: i64) -> Result<()> {
        let children = |shards: &[Shard]| -> Vec<i32> {
            shards.iter().filter(|shard| shard.parents.contains(&parent)).map(|shard| shard.number).collect()
        };
        while children(&self.shards).is_empty() {
            self.survey().await?;
            if children(&self.shards).is_empty() {
                sleep(self.stream.api.options.listing_interval).await;
            }
        }
        // The children's records begin where the parent's end, which was just now within the retention.
        let reach = reach.max(self.stream.api.now() - self.stream.retention() + TIME_STEP);
        for shard in children(&self.shards) {
            if let Some(place) = self.waiting.get_mut(&shard) {
                place.complete_until = place.complete_until.min(reach);
                self.queue.send(Event::Found { shard, place: place.clone() }).await.ok();
            }
        }
        self.fetching.remove(&parent);
        self.finished.insert(parent);
        self.queue.send(Event::Finished { shard: parent }).await.ok();
        Ok(())
    }

    async fn survey(&mut self) -> Result<()> {
        let stream = &*self.stream;
        let survey = stream.patiently(|| stream.api.survey(&stream.name)).await?;
        if survey.created != stream.created {
            // The restart judges what that means.
            return Err(Error::unavailable(format!("stream `{}` has been deleted and created anew", stream.name.0)));
        }
        stream.retention.store(survey.retention, Ordering::Relaxed);
        for &Shard { number: shard, .. } in &survey.shards {
            if !(self.waiting.contains_key(&shard) || self.fetching.contains(&shard) || self.finished.contains(&shard))
            {
                let place = stream.first_place();
                stream.tips.add(shard);
                self.waiting.insert(shard, place.clone());
                self.queue.send(Event::Found { shard, place }).await.ok();
            }
        }
        self.shards = survey.shards;
        Ok(())
    }
}
