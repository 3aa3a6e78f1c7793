//! Finds a pipeline's mistakes and describes its plans, without moving data.

use futures::future::join_all;
use swiftwater_engine::{Error, Result, SinkTerms, Stage};

use super::launch::NO_CHECKPOINT;
use super::plan::Planned;
use super::{Flow, Pipeline, RunOptions, both};
use crate::stack::on_large_stack;

impl Pipeline {
    /// Finds every mistake that it can, asking the sources and sinks too, and moves no data. Returns text to print:
    /// each flow's plan, its actors, its checkpoint and what a replay does to its target.
    pub async fn check(&self) -> Result<String> {
        self.flow_order()?;
        let flows = both(self.for_every_flow(|flow| self.describe(flow)).await, self.server.check());
        let (jobs, (flows, ())) = both(self.check_jobs().await, flows)?;
        Ok([jobs, flows].concat().join("\n\n"))
    }

    /// The same for one flow.
    pub async fn check_flow(&self, name: &str) -> Result<String> {
        self.describe(self.flow_named(name)?).await
    }

    /// So that a mistake anywhere moves no data.
    pub(super) async fn check_before_jobs(&self, options: RunOptions) -> Result<()> {
        both(self.check_jobs().await, self.dataflows(options).await).map(drop)
    }

    async fn describe(&self, flow: &Flow) -> Result<String> {
        let Planned { dataflow, replay_verdict } = match self.plan(flow, RunOptions::default()).await {
            Ok(planned) => planned,
            Err(error) => return both(Err(error), self.check_sources(flow).await).map(|(text, ())| text),
        };
        dataflow.check().await?;
        let checkpoint = dataflow.storage.as_ref().map(|folder| format!("checkpoint in {folder}"));
        let notes = [checkpoint.unwrap_or_else(|| NO_CHECKPOINT.to_owned()), replay_verdict].into_iter();
        Ok(notes.fold(dataflow.explain(), |text, note| format!("{text}\n  {note}")))
    }

    /// For a flow that cannot be planned whole. A mistake in its query has been reported already.
    async fn check_sources(&self, flow: &Flow) -> Result<()> {
        let stage = self.query(flow).await.and_then(|query| on_large_stack(|| query.into_stage(&SinkTerms::default())));
        let sources = stage.iter().flat_map(|(stage, _)| Stage::sources(stage));
        let checks: Vec<_> = sources.map(|(_, source)| source.check()).collect();
        Error::all(join_all(checks).await.into_iter().filter_map(Result::err)).map_err(|error| flow.blame(error))
    }
}
