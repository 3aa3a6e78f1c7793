//! Ends epochs and makes their checkpoints, one at a time.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fail::fail_point;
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
    /// The sink has committed it, but the newest manifest still calls it pending.
    is_unrecorded: bool,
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
            is_unrecorded: false,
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
                let hurry_after = if last || request.is_some() { Duration::MAX } else { interval / 2 };
                self.checkpoint(last, hurry_after).await?;
                news.send_replace(self.committed.sources.clone());
                request.map(|done| done.send(()));
                if last {
                    return Ok(());
                }
            }
        };
        tokio::try_join!(checkpointing, announcing.map(Ok)).map(drop)
    }

    /// If the sink commits later than `hurry_after`, the next checkpoint is near, and is left to record that.
    async fn checkpoint(&mut self, last: bool, hurry_after: Duration) -> Result<()> {
        let started = Instant::now();
        let Epoch { mut next, deltas, held_writer } = self.end_epoch(last).await;
        let gathered = Instant::now();
        fail_point!("checkpoint.gathered");
        next = self.save_state(next, deltas, last).await?;
        if next != self.committed || held_writer.is_some() || self.is_unrecorded {
            fail_point!("checkpoint.state_saved");
            next.epochs += 1;
            let (mut in_sink, mut is_hurried) = (Duration::ZERO, false);
            if let Some(writer) = held_writer {
                in_sink = self.commit_in_sink(&mut next, writer, last).await?;
                is_hurried = started.elapsed() > hurry_after;
            }
            if is_hurried {
                self.advance(next)
            } else {
                self.commit(next, last).await?
            }
            self.is_unrecorded = is_hurried;
            fail_point!("checkpoint.committed");
            let in_storage = gathered.elapsed().saturating_sub(in_sink);
            self.log.lock().note(started.elapsed(), in_storage, in_sink);
        } else if self.last_known_owner.elapsed() >= IDLE_OWNERSHIP_CHECK {
            self.storage.confirm_ownership().await?;
            self.last_known_owner = Instant::now();
        }
        Ok(())
    }

    async fn end_epoch(&self, last: bool) -> Epoch {
        let (barrier, mut parts) = Barrier::new(self.next_marker());
        self.sources.end_epoch(&barrier, last);
        fail_point!("checkpoint.barrier_sent");
        let next = Checkpoint { sources: BTreeMap::new(), watermarks: BTreeMap::new(), ..self.committed.clone() };
        let mut epoch = Epoch { next, deltas: BTreeMap::new(), held_writer: None };
        for _ in 0..self.parts_to_gather() {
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

    fn parts_to_gather(&self) -> usize {
        // The last two are those of a lone writer and of the dead letters.
        fail_point!("broken.sinks_are_not_awaited", |_| self.parts - 2);
        self.parts
    }

    async fn save_state(
        &self,
        next: Checkpoint,
        mut deltas: BTreeMap<String, Delta>,
        last: bool,
    ) -> Result<Checkpoint> {
        fail_point!("broken.state_is_not_saved", |_| Ok(next.clone()));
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

    fn next_marker(&self) -> Marker {
        let FlowContext { id: flow_id, run_id, generation, .. } = self.flow;
        Marker { flow_id, run_id, generation, epoch: self.committed.epochs }
    }

    /// Makes `next` durable as pending, then has the sink commit. Returns the time that the sink took.
    async fn commit_in_sink(&self, next: &mut Checkpoint, writer: HeldWriter, last: bool) -> Result<Duration> {
        let marker = self.next_marker();
        next.marker = Some(marker);
        let manifest = self.manifest(self.committed.clone(), Some(next.clone()));
        let manifest = self.storage.with(manifest, |store, manifest| store.write_manifest(manifest)).await?;
        fail_point!("checkpoint.pending");
        let (started, (done, committed)) = (Instant::now(), oneshot::channel());
        writer.send(CommitOrder { marker, done }).ok();
        let tidied = self.storage.with(manifest, move |store, manifest| {
            store.tidy(manifest.pending.as_ref().filter(|_| !last));
            Ok(())
        });
        let in_sink = async {
            if committed.await.is_err() {
                // The writer has failed, and the flow is about to end with its error.
                std::future::pending().await
            }
            fail_point!("checkpoint.sink_committed");
            Ok(started.elapsed())
        };
        Ok(tokio::try_join!(in_sink, tidied)?.0)
    }

    async fn commit(&mut self, next: Checkpoint, last: bool) -> Result<()> {
        let written = self.storage.with(self.manifest(next, None), move |store, manifest| {
            store.write_manifest(manifest)?;
            store.tidy((!last).then_some(&manifest.committed));
            Ok(())
        });
        let written = written.await?;
        self.advance(written.committed);
        Ok(())
    }

    fn advance(&mut self, committed: Checkpoint) {
        self.log.lock().epochs = committed.epochs;
        (self.committed, self.last_known_owner) = (committed, Instant::now());
    }

    fn manifest(&self, committed: Checkpoint, pending: Option<Checkpoint>) -> Manifest {
        let FlowContext { id: flow_id, run_id, generation, .. } = self.flow;
        Manifest { flow_id, run_id, generation, committed, pending }
    }
}
