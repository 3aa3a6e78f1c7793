//! When sources read. This is all that the triggers differ in.

use std::time::{Duration, Instant};

use futures::future::{join_all, try_join_all};

use super::checkpointer::CheckpointRequests;
use super::sources::{RunningSource, Sources};
use crate::time::now_micros;
use crate::{ErrorKind, FlowContext, Positions, Result, Trigger, Trouble};

/// How often a micro-batch flow with an interval of 0 looks for rows while there are none.
const IDLE_POLL: Duration = Duration::from_millis(10);

pub struct Schedule<'a> {
    pub flow: &'a FlowContext,
    pub sources: &'a Sources,
    pub checkpoints: &'a CheckpointRequests,
}

/// How far one source has come in micro-batches.
struct Cursor<'a> {
    source: &'a RunningSource,
    at: Positions,
    last_end: Positions,
    last_read: Instant,
}

impl Schedule<'_> {
    /// Returns when the trigger has read all that it is meant to.
    pub async fn run(&self, trigger: Trigger) -> Result<()> {
        match trigger {
            Trigger::RealTime(_) => drop(join_all(self.sources.0.iter().map(|source| source.read_until(None))).await),
            Trigger::ProcessingTime(interval) => self.read_every(interval).await?,
            Trigger::AvailableNow => self.read_available().await?,
            Trigger::Once => {
                let reads = self.sources.0.iter().zip(self.latest().await?);
                join_all(reads.map(|(source, end)| source.read_until(Some(end)))).await;
            }
        }
        self.sources.note_backlog_drained();
        Ok(())
    }

    async fn read_available(&self) -> Result<()> {
        let (mut cursors, latest) = (self.cursors(), self.latest().await?);
        loop {
            join_all(cursors.iter_mut().zip(&latest).map(|(cursor, latest)| cursor.advance(latest))).await;
            if cursors.iter().zip(&latest).all(|(cursor, latest)| cursor.last_end == *latest) {
                return Ok(());
            }
            self.checkpoints.request().await;
        }
    }

    async fn read_every(&self, interval: Duration) -> Result<()> {
        let mut cursors = self.cursors();
        loop {
            let next_tick = tokio::time::sleep(until_next_multiple(interval));
            let latest = self.latest_patiently().await?;
            let due = cursors.iter_mut().zip(&latest).filter(|(cursor, latest)| cursor.is_due(latest));
            let reads: Vec<_> = due.map(|(cursor, latest)| cursor.advance(latest)).collect();
            if reads.is_empty() {
                tokio::time::sleep(IDLE_POLL).await;
            } else {
                join_all(reads).await;
                self.checkpoints.request().await;
            }
            next_tick.await;
        }
    }

    fn cursors(&self) -> Vec<Cursor<'_>> {
        let sources = self.sources.0.iter();
        let last_read = Instant::now();
        sources
            .map(|source| Cursor { source, at: source.start.clone(), last_end: source.start.clone(), last_read })
            .collect()
    }

    async fn latest(&self) -> Result<Vec<Positions>> {
        try_join_all(self.sources.0.iter().map(|source| source.tracker.latest())).await
    }

    /// Rides out a source that is away, as a real-time reader does.
    async fn latest_patiently(&self) -> Result<Vec<Positions>> {
        let mut trouble: Option<Trouble> = None;
        loop {
            match self.latest().await {
                Err(error) if error.kind() == ErrorKind::Unavailable => {
                    trouble.get_or_insert_with(|| self.flow.report_trouble(error.message()));
                    tokio::time::sleep(Duration::from_secs(1)).await;
                }
                outcome => return outcome,
            }
        }
    }
}

impl Cursor<'_> {
    fn is_due(&self, latest: &Positions) -> bool {
        let enough =
            |(offsets, delay)| self.at.lags(latest).sum::<u64>() >= offsets || self.last_read.elapsed() >= delay;
        self.last_end != *latest && self.source.limits.min_offsets.is_none_or(enough)
    }

    async fn advance(&mut self, latest: &Positions) {
        self.last_end = self.at.step_towards(latest, self.source.limits.max_offsets.unwrap_or(u64::MAX));
        self.at = self.source.read_until(Some(self.last_end.clone())).await;
        self.last_read = Instant::now();
    }
}

fn until_next_multiple(interval: Duration) -> Duration {
    let into_interval = (now_micros() as u128).checked_rem(interval.as_micros()).unwrap_or(0);
    interval - Duration::from_micros(into_interval as u64)
}
