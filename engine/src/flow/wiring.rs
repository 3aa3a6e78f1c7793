//! Opens each stage of a flow, restores its state, lays its lanes and starts its actors.

use std::sync::Arc;

use actix::{Actor, Addr};
use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::roster::Roster;
use super::sources::{RunningSource, Sources};
use super::storage::Storage;
use crate::actors::arbiters::Placement;
use crate::actors::bad_rows::{BadRows, Policy};
use crate::actors::chain::{Chain, Step};
use crate::actors::detach::Detachable;
use crate::actors::lane::Inbox;
use crate::actors::ledger::Ledger;
use crate::actors::operator_task::OperatorTask;
use crate::actors::outlet::Outlet;
use crate::actors::partition_watermarks::PartitionWatermarks;
use crate::actors::sink_task::SinkTask;
use crate::actors::source_task::SourceTask;
use crate::actors::worker::{Task, Tether, Worker};
use crate::checkpoint::Checkpoint;
use crate::cluster::shuffle::Packer;
use crate::progress::{StageKind, StageProgress};
use crate::time::{EventTime, NO_WATERMARK};
use crate::{
    Dataflow, Error, FlowContext, OnBadRow, Operator, OperatorPlan, ReadRequest, Reader, Result, Routing, SinkTerms,
    Source, Stage, StageInput,
};

/// A flow's running actors. Dropping this halts them.
pub struct Actors {
    pub sources: Arc<Sources>,
    /// How many parts each barrier gathers.
    pub checkpoint_parts: usize,
    /// Ends when the last actor is gone.
    pub failures: mpsc::UnboundedReceiver<Error>,
    pub ended: CancellationToken,
    pub roster: Roster,
}

/// An actor that lacks only its outlet.
struct Sender {
    /// Its place in the roster.
    stage: usize,
    feed: Feed,
    steps: Vec<Step>,
}

enum Feed {
    /// With its source's place in `Wiring::sources`.
    Reader(usize, Box<dyn Reader>, Option<PartitionWatermarks>),
    Inbox(Inbox),
}

pub struct Wiring<'a> {
    flow: &'a Dataflow,
    context: &'a FlowContext,
    storage: &'a Storage,
    checkpoint: &'a mut Checkpoint,
    placement: Placement,
    tether: Tether,
    failures: mpsc::UnboundedReceiver<Error>,
    dead_letters: Inbox,
    sources: Vec<RunningSource>,
    checkpoint_parts: usize,
    roster: Roster,
}

impl<'a> Wiring<'a> {
    pub fn new(
        flow: &'a Dataflow,
        context: &'a FlowContext,
        storage: &'a Storage,
        checkpoint: &'a mut Checkpoint,
    ) -> Self {
        let (sender, failures) = mpsc::unbounded_channel();
        let lease = flow.task.as_ref().map(|task| task.lease.clone());
        Self {
            flow,
            context,
            storage,
            checkpoint,
            placement: Placement::next(),
            tether: Tether { failures: sender, ended: CancellationToken::new(), lease },
            failures,
            dead_letters: Inbox::default(),
            sources: Vec::new(),
            checkpoint_parts: 0,
            roster: Roster::default(),
        }
    }

    /// Also notes in the checkpoint where the sources start. They read nothing until they are told to.
    pub async fn start_actors(mut self) -> Result<Actors> {
        let flow = self.flow;
        let senders = self.open_stage(&flow.stage).await?;
        let writers = flow.sink.open(self.context, flow.writer_count(senders.len())).await?;
        let inputs = senders.iter().take(1).map(|sender| sender.stage).collect();
        let outline = StageProgress::without_steps(StageKind::Sink, flow.sink.describe(), inputs, &flow.routing);
        let stage = self.roster.add_stage(|_| outline);
        let mut packer = self.packer()?;
        let inboxes = self.connect(vec![senders], &flow.routing, writers.len(), packer.is_some());
        for (index, (writer, inbox)) in writers.into_iter().zip(inboxes).enumerate() {
            let packer = packer.take();
            let bad_rows =
                if packer.is_some() { BadRows::new(&flow.name, Policy::FailShuffle) } else { self.bad_rows() };
            let ledger = Ledger::new(&flow.sink.terms(), bad_rows);
            self.start(stage, index, move || SinkTask::new(writer, inbox, packer, ledger));
            self.checkpoint_parts += 1;
        }
        self.start_dead_letters().await?;
        let Self { sources, checkpoint_parts, failures, tether, roster, .. } = self;
        Ok(Actors { sources: Arc::new(Sources(sources)), checkpoint_parts, failures, ended: tether.ended, roster })
    }

    /// For the one writer of a task whose sink is a shuffle.
    fn packer(&self) -> Result<Option<Packer>> {
        let Some(sending) = self.flow.task.as_ref().and_then(|task| task.sending.clone()) else { return Ok(None) };
        Packer::new(sending, self.context.share(), self.context.generation, self.tether.failures.clone()).map(Some)
    }

    async fn start_dead_letters(&mut self) -> Result<()> {
        let Some(sink) = &self.flow.dead_letters else { return Ok(()) };
        let outline =
            StageProgress::without_steps(StageKind::DeadLetters, sink.describe(), Vec::new(), &Routing::Forward);
        let stage = self.roster.add_stage(|_| outline);
        for writer in sink.open(self.context, 1).await? {
            let ledger = Ledger::new(&SinkTerms::default(), BadRows::new(&self.flow.name, Policy::FailDeadLetter));
            let inbox = std::mem::take(&mut self.dead_letters);
            self.start(stage, 0, move || SinkTask::new(writer, inbox, None, ledger));
            self.checkpoint_parts += 1;
        }
        Ok(())
    }

    fn open_stage(&mut self, stage: &'a Stage) -> BoxFuture<'_, Result<Vec<Sender>>> {
        async move {
            let (feeds, inputs) = match &stage.input {
                StageInput::Source { name, source, columns } => {
                    (self.open_source(name, &**source, columns, stage.event_time.as_ref()).await?, Vec::new())
                }
                StageInput::Shuffle { stages, routing, actors, .. } => {
                    self.open_shuffle(stages, routing, *actors).await?
                }
            };
            let place = self.roster.add_stage(|number| StageProgress::outline(stage, number, inputs));
            let mut senders: Vec<_> =
                feeds.into_iter().map(|feed| Sender { stage: place, feed, steps: Vec::new() }).collect();
            for plan in &stage.operators {
                let state_name = plan.state_identity().map(|identity| identity.name);
                let saved = state_name.as_ref().map(|name| &self.checkpoint.operators[name]);
                let watermark = saved.map_or(NO_WATERMARK, |saved| saved.watermark);
                let operators = self.open_operators(&**plan, senders.len()).await?;
                for (sender, operator) in senders.iter_mut().zip(operators) {
                    sender.steps.push(Step::new(operator, state_name.clone(), watermark));
                }
            }
            Ok(senders)
        }
        .boxed()
    }

    async fn open_source(
        &mut self,
        name: &str,
        source: &dyn Source,
        columns: &[usize],
        event_time: Option<&EventTime>,
    ) -> Result<Vec<Feed>> {
        let resume = self.checkpoint.sources.remove(name);
        let request = ReadRequest {
            name: name.to_owned(),
            columns: columns.to_vec(),
            parallelism: self.flow.parallelism,
            resume,
        };
        let open =
            source.open(self.context, request).await.map_err(|error| error.context(format!("source `{name}`")))?;
        let start = self.checkpoint.sources.entry(name.to_owned()).or_default();
        open.readers.iter().for_each(|reader| start.extend(reader.positions().iter()));
        self.checkpoint_parts += open.readers.len();
        self.sources.push(RunningSource {
            name: name.to_owned(),
            description: source.describe(),
            limits: source.limits(),
            start: start.clone(),
            tracker: open.tracker.clone(),
            readers: Vec::new(),
        });
        let saved = self.checkpoint.watermarks.get(name).cloned().unwrap_or_default();
        let feed = |reader: Box<dyn Reader>| {
            let (tracker, clock) = (open.tracker.clone(), self.context.clock.clone());
            let marks =
                event_time.map(|terms| PartitionWatermarks::new(terms.clone(), &*reader, &saved, tracker, clock));
            Feed::Reader(self.sources.len() - 1, reader, marks)
        };
        Ok(open.readers.into_iter().map(feed).collect())
    }

    /// Also gives the places of `stages` in the roster.
    async fn open_shuffle(
        &mut self,
        stages: &'a [Stage],
        routing: &Routing,
        actors: Option<usize>,
    ) -> Result<(Vec<Feed>, Vec<usize>)> {
        let mut inputs = Vec::new();
        for stage in stages {
            inputs.push(self.open_stage(stage).await?);
        }
        let widest = inputs.iter().map(Vec::len).max().unwrap_or(1);
        let receivers = routing.receiver_count(widest, actors.unwrap_or(self.flow.parallelism));
        let places = inputs.iter().filter_map(|senders| Some(senders.first()?.stage)).collect();
        Ok((self.connect(inputs, routing, receivers, true).into_iter().map(Feed::Inbox).collect(), places))
    }

    async fn open_operators(&mut self, plan: &dyn OperatorPlan, count: usize) -> Result<Vec<Box<dyn Operator>>> {
        let Some(identity) = plan.state_identity() else { return plan.open(self.context, count).await };
        self.checkpoint_parts += count;
        let saved = self.checkpoint.operators[&identity.name].clone();
        let budget = self.flow.state_memory / (self.flow.stage.stateful_steps() * count) as u64;
        let operators = plan.open_within(self.context, count, budget).await?;
        let restored = self.storage.with(operators, move |store, operators| store.restore(&saved, operators));
        restored.await.map_err(|error| error.context(format!("restoring {}", identity.name)))
    }

    /// Starts the actors of `stages` with lanes to `receivers` new inboxes.
    fn connect(
        &mut self,
        stages: Vec<Vec<Sender>>,
        routing: &Routing,
        receivers: usize,
        with_watermarks: bool,
    ) -> Vec<Inbox> {
        let inboxes: Vec<_> = (0..receivers).map(|_| Inbox::default()).collect();
        for (index, Sender { stage, feed, steps }) in
            stages.into_iter().flat_map(|senders| senders.into_iter().enumerate())
        {
            let outlet = Outlet::connect(index, routing.clone(), &inboxes, with_watermarks);
            match feed {
                Feed::Inbox(inbox) => {
                    let (chain, clock) = (Chain::new(steps, None, outlet, self.bad_rows()), self.context.clock.clone());
                    let tether = self.tether.clone();
                    self.start(stage, index, move || Detachable::new(OperatorTask::new(inbox, chain, clock), tether));
                }
                Feed::Reader(source, reader, watermarks) => {
                    let chain = Chain::new(steps, watermarks, outlet, self.bad_rows());
                    let name = self.sources[source].name.clone();
                    let actor = self.start(stage, index, move || SourceTask::new(name, reader, chain));
                    self.sources[source].readers.push(actor);
                }
            }
        }
        inboxes
    }

    fn start<T: Task>(
        &mut self,
        stage: usize,
        index: usize,
        task: impl FnOnce() -> T + Send + 'static,
    ) -> Addr<Worker<T>> {
        let tether = self.tether.clone();
        let actor = Worker::start_in_arbiter(self.placement.arbiter(index), move |_| Worker::new(task(), tether));
        self.roster.add_actor(stage, &actor);
        actor
    }

    fn bad_rows(&self) -> BadRows {
        let policy = match (&self.flow.dead_letters, self.flow.on_bad_row) {
            (Some(_), _) => Policy::DeadLetter(self.dead_letters.add_lane()),
            (None, OnBadRow::Skip) => Policy::Skip,
            (None, OnBadRow::Fail) => Policy::Fail,
        };
        BadRows::new(self.flow.task.as_ref().map_or(&self.flow.name, |task| &task.flow), policy)
    }
}
