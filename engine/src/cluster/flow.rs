//! A flow as a cluster runs it: whether it can, what that looks like, and the dataflow of each task.

use std::sync::Arc;

use arrow::datatypes::Field;
use futures::future::OptionFuture;

use super::parts::{Part, Sending, cut};
use super::shuffle::frames_schema;
use super::{Bus, ClusterTask};
use crate::state::KEY_GROUPS;
use crate::{
    Dataflow, Delivery, Error, Location, Result, Routing, RowKind, Sink, SinkInput, SinkPlan, Trigger,
    dead_letter_schema,
};

/// What a flow's sinks were planned from. Each task plans them again for itself.
pub struct Sinks {
    pub sink: Arc<dyn Sink>,
    pub input: SinkInput,
    pub dead_letters: Option<Arc<dyn Sink>>,
}

pub struct ClusterFlow {
    pub(super) whole: Dataflow,
    /// The flow's own place. The tasks' checkpoints lie within it.
    pub(super) root: Location,
    /// That of its first source.
    pub(super) bus: Arc<dyn Bus>,
    pub(super) parts: Vec<Part>,
    pub(super) wanted_shares: Option<usize>,
    sinks: Sinks,
}

impl ClusterFlow {
    /// Refuses a flow that cannot be spread over processes, and asks nobody.
    pub fn new(mut whole: Dataflow, sinks: Sinks, shares: Option<usize>) -> Result<Self> {
        Error::all(obstacles(&whole, shares).into_iter().map(|error| error.context("cannot run in a cluster")))?;
        let bus = whole.stage.sources().find_map(|(_, source)| source.bus());
        let (root, bus) = whole.storage.clone().zip(bus).ok_or_else(|| Error::internal("an obstacle was missed"))?;
        // The tasks are what runs side by side.
        whole.parallelism = 1;
        let parts = cut(&whole.stage, &whole.routing, &sinks.input.schema, &bus);
        Ok(Self { whole, root, bus, parts, wanted_shares: shares, sinks })
    }

    /// Finds what would stop a copy from joining, and writes nothing. Returns the plan as text.
    pub async fn check(&self) -> Result<String> {
        let shares = match self.examine().await? {
            Some(founded) => founded.shares,
            None => self.first_shares().await?,
        };
        let mut lines = vec![self.whole.explain(), format!("  checkpoints in {}", self.root)];
        lines.push(format!("  cluster of {shares} shares, so up to {shares} copies have work"));
        for (number, part) in (1..).zip(&self.parts) {
            let output = match &part.sending {
                None => "writes to the sink".to_owned(),
                Some(sending) => match (sending.shuffle.name(), &sending.doubt) {
                    (shuffle, None) => format!("sends each row to {shuffle} at once"),
                    (shuffle, Some(doubt)) => format!("sends to {shuffle} once an epoch, because {doubt}"),
                },
            };
            lines.push(format!("    part {number} reads {}, and {output}", source_names(part)));
        }
        let terms = self.whole.sink.terms();
        if terms.delivery == Delivery::AtLeastOnce && terms.key.is_none() && self.sinks.input.kind != RowKind::Appends {
            let warning = "A copy that wakes from a pause may still deliver the updates that it was sending, after \
                newer ones. With `delivery = \"exactly_once\"` it cannot.";
            lines.push(format!("  {warning}"));
        }
        Ok(lines.join("\n"))
    }

    /// All that the copies must agree on to understand each other's rows and checkpoints, in words.
    pub(super) fn shape(&self) -> Vec<String> {
        let describe = |(number, part): (usize, &Part)| {
            let mut words = format!("part {number} reads {}", source_names(part));
            let steps = part.stage.flatten().into_iter().flat_map(|stage| &stage.operators);
            for state in steps.filter_map(|step| step.state_identity()) {
                words += &format!(", keeps {} ({})", state.name, state.schema);
            }
            if let Some(Sending { shuffle, is_ordered, .. }) = part.sending.as_deref() {
                let column = |field: &Arc<Field>| format!("{} {}", field.name(), field.data_type());
                let columns: Vec<_> = shuffle.schema.fields().iter().map(column).collect();
                words += &format!(", sends ({}) by columns {:?}", columns.join(", "), shuffle.key);
                words += if *is_ordered { " in the source's order" } else { "" };
            }
            words
        };
        let names = format!("flow {} of pipeline {}", self.whole.name, self.whole.pipeline);
        std::iter::once(names).chain((1..).zip(&self.parts).map(describe)).collect()
    }

    pub(super) fn place_of_task(&self, part: usize, share: usize) -> Location {
        self.root.join("tasks").join(&format!("{part}-{share}"))
    }

    pub(super) async fn plan_task(&self, name: String, storage: Location, task: ClusterTask) -> Result<Dataflow> {
        let letters = SinkInput { schema: dead_letter_schema(), kind: RowKind::DeadLetters };
        let dead_letters = OptionFuture::from(self.sinks.dead_letters.as_ref().map(|sink| sink.plan(&letters)));
        let (sink, dead_letters) = tokio::join!(self.plan_sink(&task), dead_letters);
        let has_doubt = task.sending.as_ref().is_some_and(|sending| sending.doubt.is_some());
        let stage = self.parts[task.part - 1].stage.clone();
        // One copy may come to have every share.
        let memory_of_step =
            self.whole.state_memory / (self.whole.stage.stateful_steps().max(1) * task.share.count) as u64;
        let mut flow = Dataflow {
            pipeline: self.whole.pipeline.clone(),
            name,
            state_memory: memory_of_step * stage.stateful_steps() as u64,
            stage,
            routing: Routing::Forward,
            sink: sink?,
            dead_letters: dead_letters.transpose()?,
            storage: Some(storage),
            full_refresh: false,
            clock: self.whole.clock.clone(),
            task: Some(task),
            ..self.whole
        };
        if has_doubt {
            // Its rows wait for the epoch's end, which a long interval was never meant to mean.
            let chosen = flow.checkpoint_interval();
            (flow.trigger, flow.interval) = (Trigger::RealTime(None), None);
            flow.interval = Some(chosen.min(flow.checkpoint_interval()));
        }
        Ok(flow)
    }

    async fn plan_sink(&self, task: &ClusterTask) -> Result<Box<dyn SinkPlan>> {
        if let Some(sending) = &task.sending {
            let sink = self.bus.writer(&task.topics.shuffle(sending.shuffle.number), sending.delivery())?;
            return sink.plan(&SinkInput { schema: frames_schema(), kind: RowKind::Appends }).await;
        }
        let key_of = |sink: &dyn SinkPlan| sink.terms().key.map(std::collections::BTreeSet::from_iter);
        let sink = self.sinks.sink.plan(&self.sinks.input).await?;
        if key_of(&*sink) != key_of(&*self.whole.sink) {
            return Err(Error::external(format!("the key of {} has changed since this copy started", sink.describe())));
        }
        Ok(sink)
    }
}

fn source_names(part: &Part) -> String {
    part.stage.sources().map(|(name, _)| name).collect::<Vec<_>>().join(" and ")
}

fn obstacles(flow: &Dataflow, shares: Option<usize>) -> Vec<Error> {
    let mut errors = Vec::new();
    for (name, source) in flow.stage.sources().filter(|(_, source)| source.bus().is_none()) {
        let error = Error::invalid(format!("copies cannot share source `{name}`, which is {}", source.describe()));
        errors.push(error.with_help("a cluster reads Kafka only"));
    }
    for sink in std::iter::once(&flow.sink).chain(&flow.dead_letters).filter(|sink| !sink.is_shareable()) {
        let error = Error::invalid(format!("copies cannot share the sink {}", sink.describe()));
        errors.push(error.with_help("a cluster writes to Kafka and Postgres only").for_option("target"));
    }
    if !matches!(flow.trigger, Trigger::RealTime(_)) {
        let error = Error::invalid(format!("its trigger is {}, and copies have no batches in common", flow.trigger));
        errors.push(error.with_help("use the RealTime trigger").for_option("trigger"));
    }
    if flow.storage.is_none() {
        let error = Error::invalid("it has no `storage`, through which a task passes from one copy to the next");
        errors.push(
            error.with_help("set it to an object store, or to a folder that all copies see").for_option("storage"),
        );
    }
    if let Some(shares) = shares.filter(|shares| !(1..=KEY_GROUPS).contains(shares)) {
        errors.push(Error::invalid(format!("it can have 1 to {KEY_GROUPS} shares, not {shares}")).for_option("shares"));
    }
    errors
}
