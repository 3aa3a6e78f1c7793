//! Polls one shard to its end.

use std::sync::Arc;
use std::time::Duration;

use swiftwater_engine::Result;
use tokio::time::{Instant, sleep_until};

use super::api::{CLOCK_TOLERANCE, Seek};
use super::page::{Fetched, Page};
use super::places::Place;
use super::reader::{Event, Queue};
use super::stream::Stream;

/// A shard answers five fetches a second.
const BUSY_PERIOD: Duration = Duration::from_millis(200);
/// How often the checkpoint hears that a quiet shard is still quiet, and how far out of order arrival times may be.
pub const TIME_STEP: i64 = 10 * 60 * 1_000_000;

pub struct Fetcher {
    pub stream: Arc<Stream>,
    pub queue: Queue,
    pub shard: i32,
    pub is_closed: bool,
    /// As of the last page in the queue.
    pub place: Place,
}

impl Fetcher {
    /// Returns the shard and its [`Place::complete_until`], once its last row is in the queue.
    pub async fn run(mut self) -> Result<(i32, i64)> {
        let (stream, mut iterator) = (self.stream.clone(), None);
        let options = &stream.api.options;
        loop {
            let (started, promised) = (Instant::now(), stream.tips.promised(self.shard));
            let (mut place, Some(json)) = stream.patiently(|| self.fetch(iterator.as_deref())).await? else {
                iterator = None;
                continue;
            };
            let fetched = Fetched::parse(&json)?;
            let page = fetched.page(&place, stream.start)?;
            page.pass(page.rows(), &mut place);
            place.complete_until = place.complete_until.max(fetched.reach(stream.api.now()));
            iterator = fetched.next_shard_iterator;
            let is_at_tip = !self.is_closed
                && iterator.is_some()
                && fetched.millis_behind_latest == 0
                && fetched.records.len() < options.records_per_fetch;
            let mut pause = Duration::from_secs_f64(page.data.value_data().len() as f64 / options.bytes_per_second);
            pause = pause.max(if is_at_tip { options.fetch_period } else { options.fetch_period.min(BUSY_PERIOD) });
            drop(json);

            if is_at_tip {
                place.offset = place.offset.max(promised);
            }
            stream.tips.note(self.shard, is_at_tip.then_some((started, place.offset)));
            let reach = place.complete_until;
            self.pass_on(page, place).await;
            if iterator.is_none() {
                return Ok((self.shard, reach));
            }
            sleep_until(started + pause).await;
        }
    }

    /// Keeps quiet while little has changed, so that an idle flow writes hardly any checkpoints.
    async fn pass_on(&mut self, page: Page, place: Place) {
        if place.offset > self.place.offset || place.complete_until - self.place.complete_until > TIME_STEP {
            if self.queue.capacity() == 0 {
                self.stream.tips.note(self.shard, None);
            }
            self.place = place.clone();
            self.queue.send(Event::Rows { shard: self.shard, page: Box::new(page), place }).await.ok();
        }
    }

    /// Gives the place from which it read, and no answer if the iterator has expired.
    async fn fetch(&self, iterator: Option<&str>) -> Result<(Place, Option<Vec<u8>>)> {
        let (Stream { api, name, .. }, mut place) = (&*self.stream, self.place.clone());
        let mut iterator = iterator.map(str::to_owned);
        loop {
            let current = match iterator.take() {
                Some(iterator) => Ok(iterator),
                None => api.iterator(name, self.shard, self.seek(&place)).await,
            };
            let answer = async { api.records(name, &current?, api.options.records_per_fetch).await }.await;
            // Afterwards, since records expire during a slow fetch too. A loss may also be why it was refused.
            if !self.stream.check_for_loss(self.shard, &mut place, self.stream.retention()).await? {
                return Ok((place, answer?));
            }
        }
    }

    fn seek<'a>(&self, place: &'a Place) -> Seek<'a> {
        match self.stream.start {
            0 if place.sequence.is_empty() => Seek::Oldest,
            // Kinesis refuses a time that is still to come.
            start if place.sequence.is_empty() => {
                Seek::Time((start.min(self.stream.api.now()) - CLOCK_TOLERANCE).max(0))
            }
            // The last record of a quiet shard may have expired, and an empty stretch takes many fetches to cross.
            _ if place.complete_until - place.arrival > 6 * TIME_STEP => Seek::Time(place.complete_until - TIME_STEP),
            _ => Seek::After(&place.sequence),
        }
    }
}
