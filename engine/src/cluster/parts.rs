//! Cuts a plan wherever its rows are shuffled by key.
//!
//! Other shuffles stay within their task, since any actor may have those rows.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;

use super::Bus;
use super::shuffle::{Shuffle, ShuffleSource};
use crate::{Delivery, Routing, Stage, StageInput};

pub struct Part {
    pub stage: Stage,
    /// `None` for the last part, which writes to the flow's sink.
    pub sending: Option<Arc<Sending>>,
}

/// How a part writes to its shuffle.
#[derive(Debug)]
pub struct Sending {
    pub shuffle: Arc<Shuffle>,
    /// The part's place among those that write there.
    pub input: usize,
    /// Its rows come in the order of their offsets, so receivers can tell a repeat.
    pub is_ordered: bool,
    /// Why a replay might send other rows.
    pub doubt: Option<String>,
}

impl Sending {
    pub fn delivery(&self) -> Delivery {
        if self.doubt.is_some() { Delivery::ExactlyOnce } else { Delivery::AtLeastOnce }
    }
}

/// Each part comes after those that feed it. `output` is the schema of the rows that `routing` takes to the sink.
pub fn cut(stage: &Stage, routing: &Routing, output: &SchemaRef, bus: &Arc<dyn Bus>) -> Vec<Part> {
    let mut cutter = Cutter { bus, parts: Vec::new(), shuffles: 0 };
    let stage = match routing {
        Routing::ByKey(key) => {
            // A table that a task has just created may list the same key in another order.
            let mut key = key.clone();
            key.sort_unstable();
            cutter.shuffle(std::slice::from_ref(stage), key, output)
        }
        Routing::Forward | Routing::RoundRobin => cutter.local(stage),
    };
    cutter.parts.push(Part { stage, sending: None });
    cutter.parts
}

struct Cutter<'a> {
    bus: &'a Arc<dyn Bus>,
    parts: Vec<Part>,
    shuffles: usize,
}

impl Cutter<'_> {
    /// `stage` as a task runs it.
    fn local(&mut self, stage: &Stage) -> Stage {
        let StageInput::Shuffle { stages, routing, schema, .. } = &stage.input else { return stage.clone() };
        let stages = match routing {
            Routing::ByKey(key) => vec![self.shuffle(stages, key.clone(), schema)],
            Routing::Forward | Routing::RoundRobin => stages.iter().map(|stage| self.local(stage)).collect(),
        };
        let input = StageInput::Shuffle { stages, routing: Routing::Forward, actors: None, schema: schema.clone() };
        Stage { input, ..stage.clone() }
    }

    /// Makes a part of each of `senders`, and returns the stage that reads what they send.
    fn shuffle(&mut self, senders: &[Stage], key: Vec<usize>, schema: &SchemaRef) -> Stage {
        let stages: Vec<_> = senders.iter().map(|stage| self.local(stage)).collect();
        self.shuffles += 1;
        let are_siblings = senders.iter().map(follows_shuffle_by_key).collect();
        let shuffle = Arc::new(Shuffle::new(self.shuffles, schema, key, are_siblings));
        for (input, stage) in stages.into_iter().enumerate() {
            let is_ordered = matches!(stage.input, StageInput::Source { .. });
            let doubt = if is_ordered { whim(&stage) } else { Some("its rows have no fixed order".to_owned()) };
            let sending = Sending { shuffle: shuffle.clone(), input, is_ordered, doubt };
            self.parts.push(Part { stage, sending: Some(Arc::new(sending)) });
        }
        let (name, columns) = (shuffle.name(), (0..schema.fields().len()).collect());
        let source = Arc::new(ShuffleSource { shuffle, bus: self.bus.clone() });
        Stage::new(StageInput::Source { name, source, columns })
    }
}

fn follows_shuffle_by_key(stage: &Stage) -> bool {
    let is_keyed = |stage: &&Stage| matches!(stage.input, StageInput::Shuffle { routing: Routing::ByKey(_), .. });
    stage.flatten().iter().any(is_keyed)
}

/// Why the same messages may give other rows.
fn whim(stage: &Stage) -> Option<String> {
    if stage.event_time.as_ref().is_some_and(|time| time.future_limit.is_some()) {
        return Some("its watermark's future limit reads the clock".to_owned());
    }
    let step = stage.operators.iter().find(|step| !step.is_repeatable())?;
    Some(format!("`{}` may give other rows in a replay", step.describe()))
}
