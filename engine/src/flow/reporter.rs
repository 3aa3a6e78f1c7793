//! Makes a flow's progress reports and tells its listeners.

use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;
use futures::future::join_all;
use parking_lot::Mutex;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::handle::FlowHandle;
use super::logs::CheckpointLog;
use super::roster::Roster;
use super::sources::Sources;
use super::storage::blocking;
use crate::progress::{CheckpointProgress, CumulativeHistogram, Diagnosis, FlowEvent, Listener, Progress, Tally};
use crate::secrets::mask;

/// A source that takes longer is reported without its lag.
const LAG_DEADLINE: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Listeners {
    pub listeners: Vec<Arc<dyn Listener>>,
    pub flow: FlowHandle,
}

impl Listeners {
    pub async fn tell(&self, news: impl Fn(&dyn Listener, &FlowEvent) + Clone + Send + 'static) {
        let flow = &self.flow;
        let event =
            FlowEvent { id: flow.id(), run_id: flow.run_id(), name: flow.name().to_owned(), timestamp: Utc::now() };
        for listener in &self.listeners {
            let (listener, event, news) = (listener.clone(), event.clone(), news.clone());
            let told = blocking(move || {
                news(&*listener, &event);
                Ok(())
            });
            if let Err(error) = told.await {
                tracing::error!("{}: a listener {error}", flow.name());
            }
        }
    }
}

pub struct Reporter {
    listeners: Listeners,
    sink: String,
    interval: Duration,
    checkpoints: Arc<Mutex<CheckpointLog>>,
    /// As of the report before.
    before: Tally,
    restarts: u64,
    histograms: [CumulativeHistogram; 3],
    last_checkpoint: Option<CheckpointProgress>,
}

impl Reporter {
    pub fn new(listeners: Listeners, sink: String, interval: Duration) -> Self {
        let (checkpoints, restarts, histograms, last_checkpoint) = Default::default();
        Self {
            listeners,
            sink: mask(sink),
            interval,
            checkpoints,
            before: Tally::of(Vec::new()),
            restarts,
            histograms,
            last_checkpoint,
        }
    }

    /// Counts from here, with new actors that have yet to read.
    pub async fn note_recovery(&mut self, roster: &Roster, checkpoints: Arc<Mutex<CheckpointLog>>) {
        (self.before, self.checkpoints) = (roster.first_tally().await, checkpoints);
    }

    /// Reports each interval, and once more when the actors have `ended`.
    pub async fn while_up(&mut self, roster: &Roster, sources: &Sources, ended: &CancellationToken) {
        let mut last = false;
        while !last {
            last = timeout(self.interval, ended.cancelled()).await.is_ok();
            self.report(tally(roster, sources, &self.before).await, last).await;
        }
    }

    /// Reports each interval that no row has moved, and why, until the flow is up again or has ended.
    pub async fn while_down(&mut self, settled: &CancellationToken) {
        while timeout(self.interval, settled.cancelled()).await.is_err() {
            self.report(self.before.standing_still(), true).await;
        }
    }

    async fn report(&mut self, tally: Tally, even_if_idle: bool) {
        let mut progress = self.compose(&tally);
        let has_restarted = std::mem::replace(&mut self.restarts, progress.restarts) < progress.restarts;
        let is_news = even_if_idle || has_restarted || is_eventful(&progress);
        if is_news {
            // A checkpoint that ended in an idle period is told of with the next news.
            progress.duration_ms.extend(self.last_checkpoint.take().into_iter().flat_map(durations));
            self.listeners.flow.note_progress(progress.clone());
        } else {
            self.listeners.flow.note_idle(&progress);
        }
        let progress = Arc::new(progress);
        let news = move |listener: &dyn Listener, event: &FlowEvent| {
            if is_news {
                listener.on_progress(&progress)
            } else {
                listener.on_idle(event)
            }
            listener.on_period(&progress);
        };
        self.listeners.tell(news).await;
        self.before = tally;
    }

    fn compose(&mut self, tally: &Tally) -> Progress {
        let flow = &self.listeners.flow;
        let mut progress = tally.report_since(&self.before, &flow.context(), &self.sink);
        let mut signs = tally.signs_since(&self.before);
        tally.latencies.add_to(&mut self.histograms);
        progress.histograms = self.histograms;
        self.checkpoints.lock().move_into(&mut progress);
        self.last_checkpoint = progress.checkpoints.last().cloned().or(self.last_checkpoint.take());
        flow.failures().copy_into(&mut progress, &mut signs);
        progress.diagnosis = Diagnosis::of(&progress, &signs);
        progress
    }
}

/// Under Spark's names.
fn durations(CheckpointProgress { duration_ms, storage_ms, sink_ms, .. }: CheckpointProgress) -> [(String, f64); 3] {
    [("checkpoint", duration_ms), ("walCommit", storage_ms), ("commitOffsets", sink_ms)]
        .map(|(name, ms)| (name.into(), ms))
}

async fn tally(roster: &Roster, sources: &Sources, before: &Tally) -> Tally {
    // Asked first, so that rows which arrive and are read meanwhile do not count as lag.
    let latest = join_all(sources.0.iter().map(|source| timeout(LAG_DEADLINE, source.tracker.latest()))).await;
    let mut tally = roster.tally_since(before).await;
    for (source, latest) in sources.0.iter().zip(latest) {
        let entry = tally.sources.entry(source.name.clone()).or_default();
        entry.description = mask(&source.description);
        entry.latest = latest.ok().and_then(Result::ok);
    }
    tally
}

fn is_eventful(progress: &Progress) -> bool {
    let rows = progress.num_input_rows + progress.num_bad_rows + progress.late_rows() + progress.sink.num_output_rows;
    // Rows that move between the ends of the flow must be in some report, or the reports would not add up.
    let rows = rows + progress.rows.added + progress.rows.filtered + progress.rows.absorbed;
    rows > 0 || progress.lag() != Some(0) || !progress.troubles.is_empty() || !progress.expectations.is_empty()
}
