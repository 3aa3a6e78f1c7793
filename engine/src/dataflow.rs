//! A planned flow: a tree of stages that ends in a sink. Each stage runs as one or more actors.

use std::sync::Arc;
use std::time::Duration;

use arrow::datatypes::SchemaRef;

use crate::cluster::ClusterTask;
use crate::time::{Clock, EventTime};
use crate::{Delivery, Location, OnBadRow, OperatorPlan, SinkPlan, Source, StateIdentity, Trigger};

pub struct Dataflow {
    pub pipeline: String,
    pub name: String,
    /// The last stage, whose rows go to the sink.
    pub stage: Stage,
    /// How they get there.
    pub routing: Routing,
    pub sink: Box<dyn SinkPlan>,
    /// Takes bad rows in place of `on_bad_row`.
    pub dead_letters: Option<Box<dyn SinkPlan>>,
    pub on_bad_row: OnBadRow,
    pub trigger: Trigger,
    /// The time between checkpoints, when the trigger names none.
    pub interval: Option<Duration>,
    /// The most actors in a stage.
    pub parallelism: usize,
    /// The bytes of state beyond which keys move to disk. Stateful steps and their actors get equal shares.
    pub state_memory: u64,
    /// The flow's own place for its checkpoint. Without one, every run is a first run.
    pub storage: Option<Location>,
    /// Discards the checkpoint and starts again.
    pub full_refresh: bool,
    /// The time between progress reports.
    pub report_interval: Duration,
    pub clock: Clock,
    /// Present if it does one piece of a flow that runs in a cluster.
    pub task: Option<ClusterTask>,
}

/// Operators that share their actors, and where their rows come from.
#[derive(Clone)]
pub struct Stage {
    pub input: StageInput,
    pub operators: Vec<Arc<dyn OperatorPlan>>,
    /// Only in a stage that reads a source.
    pub event_time: Option<EventTime>,
}

#[derive(Clone)]
pub enum StageInput {
    /// `name` is unique in the flow and finds the source's positions in the checkpoint.
    Source { name: String, source: Arc<dyn Source>, columns: Vec<usize> },
    /// The union of `stages`, which all have this `schema`. `actors` overrides the flow's parallelism.
    Shuffle { stages: Vec<Stage>, routing: Routing, actors: Option<usize>, schema: SchemaRef },
}

/// Which of the next stage's actors gets a row.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Routing {
    /// Always the sender's neighbour, so order is kept.
    Forward,
    /// The owner of the key in these columns. With no columns there is one key, and one actor.
    ByKey(Vec<usize>),
    /// Each in turn.
    RoundRobin,
}

const DEFAULT_INTERVAL: Duration = Duration::from_secs(10);
/// A checkpoint in an object store takes several slow requests, each of which costs money.
const LEAST_DEFAULT_ON_REMOTE_STORAGE: Duration = Duration::from_secs(1);

impl Dataflow {
    pub fn checkpoint_interval(&self) -> Duration {
        let of_trigger = if let Trigger::RealTime(interval) = self.trigger { interval } else { None };
        let mut default = self.sink.terms().default_interval.unwrap_or(DEFAULT_INTERVAL);
        if self.storage.as_ref().is_some_and(Location::is_remote) {
            default = default.max(LEAST_DEFAULT_ON_REMOTE_STORAGE);
        }
        of_trigger.or(self.interval).unwrap_or(default)
    }

    /// How many writers the sink gets when the last stage has `senders` actors.
    pub(crate) fn writer_count(&self, senders: usize) -> usize {
        let terms = self.sink.terms();
        let most = if terms.delivery == Delivery::ExactlyOnce { Some(1) } else { terms.max_writers };
        self.routing.receiver_count(senders, self.parallelism).min(most.unwrap_or(usize::MAX))
    }
}

impl Stage {
    pub fn new(input: StageInput) -> Self {
        Self { input, operators: Vec::new(), event_time: None }
    }

    /// This stage and all before it, those nearest the sources first.
    pub fn flatten(&self) -> Vec<&Stage> {
        let mut stages = match &self.input {
            StageInput::Source { .. } => Vec::new(),
            StageInput::Shuffle { stages, .. } => stages.iter().flat_map(Stage::flatten).collect(),
        };
        stages.push(self);
        stages
    }

    /// How many operators have state, in this stage and all before it.
    pub fn stateful_steps(&self) -> usize {
        self.states().count()
    }

    /// Those operators, nearest the sources first, each with its identity.
    pub(crate) fn states(&self) -> impl Iterator<Item = (&dyn OperatorPlan, StateIdentity)> {
        let operators = self.flatten().into_iter().flat_map(|stage| &stage.operators);
        operators.filter_map(|operator| Some((&**operator, operator.state_identity()?)))
    }

    /// Every source that feeds this stage, with its name.
    pub fn sources(&self) -> impl Iterator<Item = (&str, &Arc<dyn Source>)> {
        self.flatten().into_iter().filter_map(|stage| match &stage.input {
            StageInput::Source { name, source, .. } => Some((name.as_str(), source)),
            StageInput::Shuffle { .. } => None,
        })
    }

    /// The same, so that others can take their places.
    pub fn sources_mut(&mut self) -> Vec<(&str, &mut Arc<dyn Source>)> {
        match &mut self.input {
            StageInput::Source { name, source, .. } => vec![(name.as_str(), source)],
            StageInput::Shuffle { stages, .. } => stages.iter_mut().flat_map(Stage::sources_mut).collect(),
        }
    }
}

impl Routing {
    pub(crate) fn receiver_count(&self, senders: usize, parallelism: usize) -> usize {
        match self {
            Routing::Forward => senders,
            Routing::ByKey(columns) if columns.is_empty() => 1,
            Routing::ByKey(_) => parallelism.min(crate::state::KEY_GROUPS),
            Routing::RoundRobin => parallelism,
        }
    }
}
