//! A flow's life: starting, being driven, restarting, and ending.

mod announcer;
mod checkpointer;
mod coordinator;
mod handle;
mod logs;
mod reporter;
mod roster;
mod schedule;
mod sources;
mod storage;
mod supervisor;
mod wiring;

use std::sync::Arc;

use futures::future::join_all;
pub use handle::{FlowHandle, FlowStatus};
pub(crate) use storage::{Storage, blocking};

use crate::checkpoint::{Manifest, check_fit};
use crate::progress::Listener;
use crate::state::scratch;
use crate::{Dataflow, Error, ReadLimits, Result, Trigger};

impl Dataflow {
    /// Finds what would stop the flow from starting. Moves no data and writes nothing.
    pub async fn check(&self) -> Result<()> {
        let checks = join_all(self.stage.sources().map(|(_, source)| source.check())).await;
        let (storage, fits) = (self.storage.clone(), self.checkpoint_test());
        let storage = blocking(move || storage.map_or(Ok(()), |location| location.check(fits))).await;
        Error::all(checks.into_iter().chain([self.check_settings(), storage]).filter_map(Result::err))
            .map_err(|error| blame(&self.name, error))
    }

    /// Restores the flow from its checkpoint and sets it running on the caller's tokio runtime and the arbiters.
    /// From then on, a failure that may pass restarts it.
    pub async fn start(self, listeners: Vec<Arc<dyn Listener>>) -> Result<FlowHandle> {
        let name = self.name.clone();
        let start = async {
            self.check_settings()?;
            if self.stage.stateful_steps() > 0 {
                scratch::check_chosen_place()?;
            }
            supervisor::start(self, listeners).await
        };
        start.await.map_err(|error| blame(&name, error))
    }

    /// Tells whether the flow can go on from a manifest.
    fn checkpoint_test(&self) -> impl Fn(&Manifest) -> Result<()> + Send + 'static {
        let (pipeline, stage) = (self.pipeline.clone(), self.stage.clone());
        move |saved| check_fit(saved, &pipeline, &stage)
    }

    pub(crate) fn check_settings(&self) -> Result<()> {
        if self.parallelism == 0 {
            return Err(Error::invalid("`parallelism` must be at least 1").for_option("parallelism"));
        }
        if self.checkpoint_interval().is_zero() || self.report_interval.is_zero() {
            return Err(Error::invalid("an interval must be longer than 0").for_option("interval"));
        }
        match self.stage.sources().find(|(_, source)| source.limits() != ReadLimits::default()) {
            Some((name, _)) if matches!(self.trigger, Trigger::RealTime(_)) => Err(Error::invalid(format!(
                "source `{name}` limits the offsets of a trigger, but RealTime has no batches"
            ))
            .with_help(
                "remove its limits, such as `maxOffsetsPerTrigger` or `maxFilesPerTrigger`, or use ProcessingTime",
            )
            .for_option("trigger")),
            _ => Ok(()),
        }
    }
}

/// Names the flow, also in advice to start again: the pipeline's other flows and tables need not.
fn blame(flow: &str, error: Error) -> Error {
    let narrowed = error.into_parts().into_iter().map(|error| match error.help() {
        Some(help) => error.clone().with_help(help.replace("`--full-refresh`", &format!("`--full-refresh-of {flow}`"))),
        None => error,
    });
    Error::all(narrowed).expect_err("an error has a part").context(format!("flow `{flow}`"))
}
