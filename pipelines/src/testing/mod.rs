//! Tests a pipeline with no broker, no database and no sleep.
//!
//! A [`TestRun`] takes the very [`Pipeline`] that production runs. It puts memory in place of the sources and sinks, a
//! temporary folder in place of the storage, and a clock that only the test moves in place of the system's. The rest
//! is real: the plan, the actors and the checkpoints. Each action returns once all of its effects are in the sinks.

mod inputs;
mod outputs;

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use inputs::Inputs;
use outputs::Outputs;
use serde::Serialize;
use serde::de::DeserializeOwned;
pub use serde_json::{Value, json};
use swiftwater_engine::time::Clock;
use swiftwater_engine::{Dataflow, Error, FlowHandle, Result, Trigger};
use swiftwater_operators::typed::Timestamp;
use tempfile::TempDir;

use crate::frame::check_actor_count;
use crate::state::SavedState;
use crate::unknown::unknown_name;
use crate::{Pipeline, RunOptions, Running};

/// 2026-01-01T00:00:00Z.
const DEFAULT_START: Timestamp = Timestamp::from_secs(1_767_225_600);
/// Every action ends with a checkpoint, so none is needed in between.
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(3600);

/// The settings of a [`TestRun`].
#[derive(Clone, Debug)]
#[must_use = "follow with `start`"]
pub struct TestOptions {
    parallelism: usize,
    partitions: usize,
    start: Timestamp,
    keys: BTreeMap<String, Vec<String>>,
}

impl TestOptions {
    /// The most actors in a stage of any flow. By default 1, so that rows keep their order.
    pub fn parallelism(self, parallelism: usize) -> Self {
        Self { parallelism, ..self }
    }

    /// How many partitions each source has. By default 1.
    pub fn partitions(self, partitions: usize) -> Self {
        Self { partitions, ..self }
    }

    /// The clock's first time. By default the start of 2026.
    pub fn clock(self, start: Timestamp) -> Self {
        Self { start, ..self }
    }

    /// Makes a sink act as a table with this key: it keeps one row a key, and obeys deletes.
    pub fn keyed(mut self, sink: &str, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.keys.insert(sink.to_owned(), columns.into_iter().map(Into::into).collect());
        self
    }

    pub async fn start(self, pipeline: Pipeline) -> Result<TestRun> {
        let storage = TempDir::new().map_err(|cause| Error::external(format!("no folder for checkpoints: {cause}")))?;
        let mut run = TestRun {
            pipeline,
            running: Running::new(Vec::new()),
            parallelism: self.parallelism,
            clock: Clock::manual(self.start.as_micros()),
            inputs: Inputs::new(self.partitions),
            outputs: Outputs::new(self.keys),
            storage,
        };
        run.restart().await?;
        Ok(run)
    }
}

/// A pipeline that runs on the rows and the time that a test gives it.
pub struct TestRun {
    pipeline: Pipeline,
    running: Running,
    parallelism: usize,
    clock: Clock,
    inputs: Inputs,
    outputs: Outputs,
    storage: TempDir,
}

impl TestRun {
    pub async fn start(pipeline: Pipeline) -> Result<Self> {
        Self::options().start(pipeline).await
    }

    pub fn options() -> TestOptions {
        TestOptions { parallelism: 1, partitions: 1, start: DEFAULT_START, keys: BTreeMap::new() }
    }

    /// Adds rows, which are structs or [`json!`] objects, to a source as one batch. Fails if a flow does.
    ///
    /// A source goes by the name of its view or of its topic. One that has no view is also called `source`.
    pub async fn push(&mut self, source: &str, rows: impl IntoIterator<Item = impl Serialize>) -> Result<()> {
        self.push_to(source, 0, rows).await
    }

    /// The same, to one of several [partitions](TestOptions::partitions).
    pub async fn push_to(
        &mut self,
        source: &str,
        partition: usize,
        rows: impl IntoIterator<Item = impl Serialize>,
    ) -> Result<()> {
        let rows = rows.into_iter().map(|row| serde_json::to_string(&row).map_err(Error::invalid));
        self.inputs.push(source, partition, rows.collect::<Result<_>>()?)?;
        self.running.process_all_available().await
    }

    /// Moves the clock in one jump, and waits for the timers that this makes due.
    pub async fn advance(&mut self, by: Duration) -> Result<()> {
        self.clock.advance(by);
        self.running.process_all_available().await
    }

    pub fn now(&self) -> Timestamp {
        Timestamp::from_micros(self.clock.now())
    }

    /// The rows that have reached a sink since the last time of asking. For a [keyed](TestOptions::keyed) sink, all
    /// of its present rows in the order of their keys.
    pub fn output<T: DeserializeOwned>(&mut self, sink: &str) -> Result<Vec<T>> {
        self.outputs.take(sink)
    }

    /// The same rows as JSON objects.
    pub fn output_json(&mut self, sink: &str) -> Result<Vec<Value>> {
        self.outputs.take_json(sink)
    }

    /// What the checkpoints hold, which is the state after the last action.
    pub async fn state(&self) -> Result<SavedState> {
        self.pipeline.state().await
    }

    /// The temporary folder that stands in for the pipeline's storage.
    pub fn storage(&self) -> &Path {
        self.storage.path()
    }

    /// Ends the flows with a last checkpoint and a last progress report. The test may still push rows and move the
    /// clock, as happens while a pipeline is down, and then restart.
    pub async fn stop(&mut self) -> Result<()> {
        self.running.stop().await
    }

    /// Stops the flows, if they have not ended, and starts them from their checkpoints.
    pub async fn restart(&mut self) -> Result<()> {
        let active = self.running.flows().iter().filter(|flow| flow.is_active());
        Running::new(active.cloned().collect()).stop().await?;
        let parallelism = check_actor_count("parallelism", self.parallelism)?;
        self.pipeline.redirect(self.storage.path(), |name| self.outputs.stand_in(name));
        self.outputs.check_keys()?;
        let mut dataflows = self.pipeline.dataflows(RunOptions::default()).await?;
        self.inputs.stand_in(dataflows.iter_mut().map(|flow| &mut flow.stage))?;
        let (trigger, clock) = (Trigger::RealTime(Some(CHECKPOINT_INTERVAL)), &self.clock);
        let dataflows =
            dataflows.into_iter().map(|flow| Dataflow { trigger, parallelism, clock: clock.clone(), ..flow });
        self.running = Running::start(dataflows.map(Into::into).collect(), self.pipeline.listeners()).await?;
        self.running.process_all_available().await
    }

    /// Restarts at another parallelism.
    pub async fn rescale(&mut self, parallelism: usize) -> Result<()> {
        self.parallelism = parallelism;
        self.restart().await
    }

    /// Restarts with a changed pipeline, as a new release does. Fails if the checkpoints cannot serve it.
    pub async fn restart_with(&mut self, pipeline: Pipeline) -> Result<()> {
        self.pipeline = pipeline;
        self.restart().await
    }

    /// A flow of the latest start, for its plan, status and progress.
    pub fn flow(&self, name: &str) -> Result<&FlowHandle> {
        let known = self.running.flows().iter().map(FlowHandle::name);
        self.running.flow(name).ok_or_else(|| unknown_name("flow", name, known))
    }
}
