//! The actor graph, and how hard each part of it works. Loads are shares of the period, from 0 to 1.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::actors::activity::Activity;
use crate::secrets::mask;
use crate::{Routing, Stage, StageInput};

/// Actors that all do the same work, each on a share of the rows.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct StageProgress {
    pub kind: StageKind,
    /// A source's name, a sink's description, or `stage 2` as in the printed plan.
    pub name: String,
    /// The places, in the report's list, of the stages that send to it.
    pub inputs: Vec<usize>,
    /// Whether a row's key chooses its actor.
    pub by_key: bool,
    pub steps: Vec<StepProgress>,
    pub actors: Vec<ActorProgress>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum StageKind {
    Source,
    Shuffle,
    Sink,
    DeadLetters,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct StepProgress {
    pub description: String,
    pub rows_in: u64,
    pub rows_out: u64,
    pub bad_rows: u64,
    pub late_rows: u64,
    /// In the actor where it is highest.
    pub load: f64,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ActorProgress {
    pub rows_in: u64,
    /// At work, or unable to take rows while it waited for a system of its own, such as a sink's database.
    pub load: f64,
    /// Waiting for a later stage to take its rows.
    pub backpressure: f64,
}

impl StageProgress {
    /// `number` counts from 1.
    pub(crate) fn outline(stage: &Stage, number: usize, inputs: Vec<usize>) -> Self {
        let step = |description| StepProgress { description, ..StepProgress::default() };
        let steps = stage.operators.iter().map(|plan| step(mask(plan.describe()))).collect();
        let (kind, name, routing) = match &stage.input {
            StageInput::Source { name, .. } => (StageKind::Source, name.clone(), &Routing::Forward),
            StageInput::Shuffle { routing, .. } => (StageKind::Shuffle, format!("stage {number}"), routing),
        };
        Self { steps, ..Self::without_steps(kind, name, inputs, routing) }
    }

    pub(crate) fn without_steps(kind: StageKind, name: String, inputs: Vec<usize>, routing: &Routing) -> Self {
        let by_key = matches!(routing, Routing::ByKey(_));
        Self { kind, name: mask(name), inputs, by_key, steps: Vec::new(), actors: Vec::new() }
    }

    pub(crate) fn add_actor(&mut self, activity: &Activity, period: Duration) {
        let (load, backpressure) = (share(activity.busy, period), share(activity.blocked, period));
        self.actors.push(ActorProgress { rows_in: activity.rows, load, backpressure });
        for (step, done) in self.steps.iter_mut().zip(&activity.steps) {
            step.rows_in += done.rows_in;
            step.rows_out += done.rows_out;
            step.bad_rows += done.bad_rows;
            step.late_rows += done.late_rows;
            step.load = step.load.max(share(done.busy, period));
        }
    }

    /// That of its busiest actor.
    pub fn load(&self) -> f64 {
        self.actors.iter().map(|actor| actor.load).fold(0.0, f64::max)
    }

    /// That of the actor which waited longest.
    pub fn backpressure(&self) -> f64 {
        self.actors.iter().map(|actor| actor.backpressure).fold(0.0, f64::max)
    }
}

/// To three decimals, which keeps reports short.
pub(super) fn share(part: Duration, whole: Duration) -> f64 {
    (part.div_duration_f64(whole).min(1.0) * 1000.0).round() / 1000.0
}
