//! What a stream's tasks and its reader share, where a run starts, and whether records have been lost.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use swiftwater_engine::time::format_time;
use swiftwater_engine::{Error, ErrorKind, FlowContext, Positions, Result};

use super::api::{Api, CLOCK_TOLERANCE, Seek, Shard, shard_id};
use super::options::{Start, StreamName};
use super::page::Fetched;
use super::places::{Place, Places};
use super::tips::Tips;

pub struct Stream {
    pub api: Arc<Api>,
    pub name: StreamName,
    pub flow: FlowContext,
    pub created: i64,
    /// As in [`Places`].
    pub start: i64,
    pub retention: AtomicI64,
    pub tips: Tips,
}

pub struct Opened {
    pub stream: Arc<Stream>,
    pub places: Places,
    pub shards: Vec<Shard>,
}

impl Stream {
    pub async fn open(
        api: Arc<Api>,
        name: &StreamName,
        flow: &FlowContext,
        resume: Option<&Positions>,
    ) -> Result<Opened> {
        let survey = api.survey(name).await?;
        let saved = resume.and_then(|positions| Places::load(&name.0, positions));
        let start = match (&saved, resume.map_or(api.options.start, |_| Start::Oldest)) {
            (Some(saved), _) => saved.start,
            (None, Start::Oldest) => 0,
            (None, Start::Latest) => api.now() / 1000 * 1000,
            (None, Start::At(time)) => time.max(0),
        };
        let (created, retention) = (survey.created, survey.retention);
        let (name, flow, tips) = (name.clone(), flow.clone(), Tips::default());
        let stream = Self { api, name, flow, created, start, retention: retention.into(), tips };
        let mut places = match saved {
            Some(saved) if saved.created == created => stream.resume(saved, &survey.shards).await?,
            Some(_) => stream.lose("it has been deleted and created anew").map(|()| Places::default())?,
            None => Places::default(),
        };
        (places.created, places.start, places.retention) = (created, start, retention);
        for shard in survey.shards.iter().filter(|shard| !places.finished.contains(&shard.number)) {
            places.unfinished.entry(shard.number).or_insert_with(|| stream.first_place());
            stream.tips.add(shard.number);
        }
        Ok(Opened { stream: Arc::new(stream), places, shards: survey.shards })
    }

    async fn resume(&self, mut places: Places, shards: &[Shard]) -> Result<Places> {
        let is_listed = |number: &i32| shards.iter().any(|shard| shard.number == *number);
        places.finished.retain(is_listed);
        for (shard, _) in places.unfinished.extract_if(.., |number, _| !is_listed(number)).collect::<Vec<_>>() {
            self.lose(format!("{} expired before it was read to its end", shard_id(shard)))?;
        }
        // A retention that was raised meanwhile brings back nothing that had expired.
        let retention = places.retention.min(self.retention());
        for (&shard, place) in &mut places.unfinished {
            self.check_for_loss(shard, place, retention).await?;
        }
        Ok(places)
    }

    pub fn retention(&self) -> i64 {
        self.retention.load(Ordering::Relaxed)
    }

    pub fn first_place(&self) -> Place {
        let now = self.api.now();
        let offset = (now - self.retention()).max(self.created * 1_000_000).max(self.start).min(now);
        Place { offset, complete_until: now, ..Place::default() }
    }

    pub async fn ends(&self) -> Vec<(&str, i32, i64)> {
        self.tips.refresh(self.api.options.fetch_period + Duration::from_secs(1)).await;
        let ends = self.tips.ends(self.api.now() + CLOCK_TOLERANCE);
        ends.into_iter().map(|(shard, end)| (&*self.name.0, shard, end)).collect()
    }

    /// Kinesis itself goes on at the oldest record and says nothing. Returns whether `place` was moved there.
    pub async fn check_for_loss(&self, shard: i32, place: &mut Place, retention: i64) -> Result<bool> {
        if place.complete_until >= self.api.now() - retention || self.oldest_time(shard).await? <= place.complete_until
        {
            return Ok(false);
        }
        let (shard, time) = (shard_id(shard), format_time(place.complete_until));
        self.lose(format!("{shard} was read up to {time}, and any records that came just after that have expired"))?;
        *place = Place { offset: place.offset, ..self.first_place() };
        Ok(true)
    }

    /// A time from which on the shard is sure to have all its records.
    async fn oldest_time(&self, shard: i32) -> Result<i64> {
        let iterator = self.api.iterator(&self.name, shard, Seek::Oldest).await?;
        let json = self.api.records(&self.name, &iterator, 1).await?.unwrap_or_default();
        Ok(Fetched::parse(&json)?.reach(self.api.now()))
    }

    fn lose(&self, what: impl std::fmt::Display) -> Result<()> {
        let message = format!("stream `{}` may have lost data: {what}", self.name.0);
        if self.api.options.fail_on_data_loss {
            return Err(Error::external(message).with_help("set `failOnDataLoss = false` to go on with what is left"));
        }
        tracing::warn!("{}: {message}", self.flow.flow);
        Ok(())
    }

    /// Rides out throttling and outages, which meanwhile show in the flow's status.
    pub async fn patiently<T, F: Future<Output = Result<T>>>(&self, attempt: impl Fn() -> F) -> Result<T> {
        let mut trouble = None;
        loop {
            match attempt().await {
                Err(error) if error.kind() == ErrorKind::Unavailable => {
                    trouble.get_or_insert_with(|| self.flow.report_trouble(error.message()));
                    tokio::time::sleep(Duration::from_secs(1)).await;
                }
                outcome => return outcome,
            }
        }
    }
}
