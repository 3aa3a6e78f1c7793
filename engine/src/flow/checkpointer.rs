//! Ends epochs and makes their checkpoints, one at a time.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::FutureExt;
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::MissedTickBehavior;
use tokio_util::sync::CancellationToken;

use super::announcer::announce;
use super::logs::CheckpointLog;
use super::sources::Sources;
use super::storage::Storage;
use super::wiring::Actors;
use crate::actors::barrier::{Barrier, CommitOrder, HeldWriter, Part};
use crate::checkpoint::{Checkpoint, Manifest};
use crate::state::Delta;
use crate::{FlowContext, Marker, Positions, Result};

/// An idle flow writes nothing, so it has to look to learn that it was taken over.
const IDLE_OWNERSHIP_CHECK: Duration = Duration::from_secs(5);

pub struct Checkpointer {
    flow: FlowContext,
    storage: Storage,
    committed: Checkpoint,
    last_known_owner: Instant,
    sources: Arc<Sources>,
    parts: usize,
    pub log: Arc<Mutex<CheckpointLog>>,
}

/// Asks for a checkpoint ahead of the timer.
#[derive(Clone)]
pub struct CheckpointRequests(pub mpsc::UnboundedSender<oneshot::Sender<()>>);

impl CheckpointRequests {
    /// Returns when a checkpoint covers every row read so far, or never if the actors end first.
    pub async fn request(&self) {
        let (done, answer) = oneshot::channel();
        if self.0.send(done).is_err() || answer.await.is_err() {
            std::future::pending().await
        }
    }
}

/// What a barrier gathered.
struct Epoch {
    /// All but the state.
    next: Checkpoint,
    deltas: BTreeMap<String, Delta>,
    held_writer: Option<HeldWriter>,
}

impl Checkpointer {
    /// Stores the checkpoint from which this run starts.
    pub async fn begin(flow: FlowContext, storage: Storage, start: Checkpoint, actors: &Actors) -> Result<Self> {
        let mut checkpointer = Self {
            flow,
            storage,
            committed: Checkpoint::default(),
            last_known_owner: Instant::now(),
            sources: actors.sources.clone(),
            parts: actors.checkpoint_parts,
            log: Arc::default(),
        };
        checkpointer.commit(start, false).await?;
        Ok(checkpointer)
    }

    /// Checkpoints on the timer and on request, and once more when `finish` is set.
    pub async fn run(
        mut self,
        interval: Duration,
        mut requests: mpsc::UnboundedReceiver<oneshot::Sender<()>>,
        finish: &CancellationToken,
    ) -> Result<()> {
        let mut timer = tokio::time::interval(interval);
        timer.set_missed_tick_behavior(MissedTickBehavior::Delay);
        timer.reset();
        let (news, heard) = watch::channel(BTreeMap::new());
        let announcing = announce(self.flow.clone(), self.sources.clone(), heard);
        let checkpointing = async move {
            loop {
                let (last, request) = tokio::select! {
                    biased;
                    () = finish.cancelled() => (true, None),
                    Some(request) = requests.recv() => (false, Some(request)),
                    _ = timer.tick() => (false, None),
                };
                self.checkpoint(last).await?;
                news.send_replace(self.committed.sources.clone());
                request.map(|done| done.send(()));
                if last {
                    return Ok(());
                }
            }
        };
        tokio::try_join!(checkpointing, announcing.map(Ok)).map(drop)
    }

    async fn checkpoint(&mut self, last: bool) -> Result<()> {
        let started = Instant::now();
        let Epoch { mut next, deltas, held_writer } = self.end_epoch(last).await;
        let gathered = Instant::now();
        next = self.save_state(next, deltas, last).await?;
        if next != self.committed || held_writer.is_some() {
            next.epochs += 1;
            let mut in_sink = Duration::ZERO;
            if let Some(writer) = held_writer {
                in_sink = self.commit_in_sink(&mut next, writer).await?;
            }
            self.commit(next, last).await?;
            let in_storage = gathered.elapsed().saturating_sub(in_sink);
            self.log.lock().note(started.elapsed(), in_storage, in_sink);
        } else if self.last_known_owner.elapsed() >= IDLE_OWNERSHIP_CHECK {
            self.storage.confirm_ownership().await?;
            self.last_known_owner = Instant::now();
        }
        Ok(())
    }

    async fn end_epoch(&self, last: bool) -> Epoch {
        let (barrier, mut parts) = Barrier::new();
        self.sources.end_epoch(&barrier, last);
        let next = Checkpoint { sources: BTreeMap::new(), watermarks: BTreeMap::new(), ..self.committed.clone() };
        let mut epoch = Epoch { next, deltas: BTreeMap::new(), held_writer: None };
        for _ in 0..self.parts {
            match parts.recv().await.expect("the barrier in hand keeps the channel open") {
                Part::Positions { source, positions, watermarks } => {
                    if watermarks != Positions::default() {
                        epoch.next.watermarks.entry(source.clone()).or_default().extend(watermarks.iter());
                    }
                    epoch.next.sources.entry(source).or_default().extend(positions.iter());
                }
                Part::State { operator, delta, watermark } => {
                    // The furthest of the actors', so that no window opens again after a restart.
                    let saved = epoch.next.operators.entry(operator.clone());
                    saved.and_modify(|saved| saved.watermark = saved.watermark.max(watermark));
                    epoch.deltas.entry(operator).or_default().absorb(delta);
                }
                Part::Written(writer) => epoch.held_writer = epoch.held_writer.or(writer),
            }
        }
        epoch
    }

    async fn save_state(
        &self,
        next: Checkpoint,
        mut deltas: BTreeMap<String, Delta>,
        last: bool,
    ) -> Result<Checkpoint> {
        deltas.retain(|_, delta| !delta.is_empty());
        let saved = self.storage.with(next, move |store, next| {
            store.apply_compaction(next, last)?;
            for (name, operator) in &mut next.operators {
                deltas.get(name).map_or(Ok(()), |delta| store.add_delta(operator, delta))?;
            }
            Ok(())
        });
        saved.await
    }

    /// Makes `next` durable as pending, then has the sink commit. Returns the time that the sink took.
    async fn commit_in_sink(&self, next: &mut Checkpoint, writer: HeldWriter) -> Result<Duration> {
        let FlowContext { id: flow_id, run_id, generation, .. } = self.flow;
        let marker = Marker { flow_id, run_id, generation, epoch: self.committed.epochs };
        next.marker = Some(marker);
        let manifest = self.manifest(self.committed.clone(), Some(next.clone()));
        self.storage.with(manifest, |store, manifest| store.write_manifest(manifest)).await?;
        let (started, (done, committed)) = (Instant::now(), oneshot::channel());
        if writer.send(CommitOrder { marker, done }).is_err() || committed.await.is_err() {
            // The writer has failed, and the flow is about to end with its error.
            std::future::pending().await
        }
        Ok(started.elapsed())
    }

    async fn commit(&mut self, next: Checkpoint, last: bool) -> Result<()> {
        let written = self.storage.with(self.manifest(next, None), move |store, manifest| {
            store.write_manifest(manifest)?;
            if !last {
                store.start_compaction(&manifest.committed);
            }
            Ok(())
        });
        self.committed = written.await?.committed;
        self.last_known_owner = Instant::now();
        self.log.lock().epochs = self.committed.epochs;
        Ok(())
    }

    fn manifest(&self, committed: Checkpoint, pending: Option<Checkpoint>) -> Manifest {
        let FlowContext { id: flow_id, run_id, generation, .. } = self.flow;
        Manifest { flow_id, run_id, generation, committed, pending }
    }
}
