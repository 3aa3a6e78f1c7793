//! Makes a flow's progress reports and tells its listeners.

use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;
use futures::future::join_all;
use parking_lot::Mutex;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::checkpointer::CheckpointLog;
use super::handle::FlowHandle;
use super::sources::Sources;
use super::storage::blocking;
use super::wiring::Roster;
use crate::progress::{FlowEvent, Listener, Progress, Tally};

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
}

impl Reporter {
    pub fn new(listeners: Listeners, sink: String, interval: Duration) -> Self {
        Self { listeners, sink, interval, checkpoints: Arc::default(), before: Tally::of(Vec::new()), restarts: 0 }
    }

    /// Counts from here, with new actors that have yet to read.
    pub async fn note_recovery(&mut self, roster: &Roster, checkpoints: Arc<Mutex<CheckpointLog>>) {
        (self.before, self.checkpoints) = (Tally::of(roster.measure().await), checkpoints);
    }

    /// Reports each interval, and once more when the actors have `ended`.
    pub async fn while_up(&mut self, roster: &Roster, sources: &Sources, ended: &CancellationToken) {
        let mut last = false;
        while !last {
            last = timeout(self.interval, ended.cancelled()).await.is_ok();
            self.report(tally(roster, sources).await, last).await;
        }
    }

    /// Reports each interval that no row has moved, and why, until the flow is up again or has ended.
    pub async fn while_down(&mut self, settled: &CancellationToken) {
        while timeout(self.interval, settled.cancelled()).await.is_err() {
            self.report(self.before.standing_still(), true).await;
        }
    }

    async fn report(&mut self, tally: Tally, even_if_idle: bool) {
        let flow = &self.listeners.flow;
        let progress = tally.report_since(&self.before, &flow.context(), &self.sink, self.checkpoints.lock().epochs);
        let has_restarted = std::mem::replace(&mut self.restarts, progress.restarts) < progress.restarts;
        if even_if_idle || has_restarted || is_eventful(&progress) {
            self.publish(progress).await;
        } else {
            flow.note_idle(progress);
            self.listeners.tell(|listener, event| listener.on_idle(event)).await;
        }
        self.before = tally;
    }

    async fn publish(&self, mut progress: Progress) {
        let durations = std::mem::take(&mut self.checkpoints.lock().durations);
        progress
            .duration_ms
            .extend(durations.into_iter().map(|(name, took)| (name.to_owned(), took.as_secs_f64() * 1000.0)));
        self.listeners.flow.note_progress(progress.clone());
        self.listeners.tell(move |listener, _| listener.on_progress(&progress)).await;
    }
}

async fn tally(roster: &Roster, sources: &Sources) -> Tally {
    // Asked first, so that rows which arrive and are read meanwhile do not count as lag.
    let latest = join_all(sources.0.iter().map(|source| timeout(LAG_DEADLINE, source.tracker.latest()))).await;
    let mut tally = Tally::of(roster.measure().await);
    for (source, latest) in sources.0.iter().zip(latest) {
        let entry = tally.sources.entry(source.name.clone()).or_default();
        entry.description = source.description.clone();
        entry.latest = latest.ok().and_then(Result::ok);
    }
    tally
}

fn is_eventful(progress: &Progress) -> bool {
    let rows = progress.num_input_rows + progress.num_bad_rows + progress.late_rows() + progress.sink.num_output_rows;
    rows > 0 || progress.lag() != Some(0) || !progress.troubles.is_empty()
}
