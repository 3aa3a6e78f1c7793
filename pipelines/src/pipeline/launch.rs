//! Starting a pipeline. Every flow is planned before any starts, so a mistake moves no data.

use swiftwater_engine::Result;

use super::signals::Signals;
use super::{Launch, Pipeline, Running};
use crate::monitor::Server;
use crate::stderr::{LogFormat, start_logging};

pub(super) const NO_CHECKPOINT: &str = "no checkpoint is kept, since the pipeline has no `storage`: \
    every run starts with empty state, from its sources' starting offsets";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RunOptions {
    /// Makes every flow read what its sources hold now, checkpoint and end.
    pub available_now: bool,
    /// Discards the checkpoints, and empties the streaming tables and materialized views. What the sinks already
    /// hold stays there.
    pub full_refresh: bool,
}

impl Pipeline {
    /// Runs the jobs. Then starts every flow, or none: if one cannot start, those before it are stopped.
    pub async fn start(&self) -> Result<Running> {
        self.start_with(RunOptions::default()).await
    }

    pub async fn start_with(&self, options: RunOptions) -> Result<Running> {
        self.run_jobs(options, std::future::pending()).await?;
        self.start_flows(options).await
    }

    async fn start_flows(&self, options: RunOptions) -> Result<Running> {
        let launches = self.prepare(options).await?;
        for Launch { dataflow, .. } in launches.iter().filter(|launch| launch.dataflow.storage.is_none()) {
            warn(&format!("flow `{}`: {NO_CHECKPOINT}", dataflow.name));
        }
        match Server::start(self).await? {
            Some(server) => Running::start_with_server(launches, &self.listeners, server).await,
            None => Running::start(launches, &self.listeners).await,
        }
    }

    /// Plans every flow, and makes the pipeline's tables ready for them.
    async fn prepare(&self, options: RunOptions) -> Result<Vec<Launch>> {
        let refresh = self.refresh(options.full_refresh)?;
        if !refresh.tables.is_empty() {
            self.for_every_flow(|flow| self.plan(flow, RunOptions { full_refresh: refresh.includes(flow), ..options }))
                .await?;
            self.delete_tables(&refresh).await?;
        }
        let mut dataflows = self.dataflows(RunOptions { full_refresh: false, ..options }).await?;
        for (dataflow, flow) in dataflows.iter_mut().zip(&self.flows) {
            dataflow.full_refresh = refresh.includes(flow);
        }
        self.save_definitions().await?;
        self.to_refresh.lock().clear();
        self.take_turns(dataflows)
    }

    /// Starts, and then is [`Running::until_signal`]. Logs to standard error unless `tracing` is already set up.
    pub async fn run(self) -> Result<()> {
        self.run_with(RunOptions::default()).await
    }

    pub async fn run_with(self, options: RunOptions) -> Result<()> {
        start_logging(LogFormat::Text);
        let signals = Signals::listen()?;
        self.run_jobs(options, signals.first()).await?;
        self.start_flows(options).await?.until(signals).await
    }
}

/// For what a user must hear even if the program has set up no logging.
fn warn(message: &str) {
    if tracing::dispatcher::has_been_set() { tracing::warn!("{message}") } else { eprintln!("warning: {message}") }
}
