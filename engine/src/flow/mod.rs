//! A flow's life: starting, being driven, and ending.

mod checkpointer;
mod coordinator;
mod handle;
mod reporter;
mod schedule;
mod sources;
mod storage;
mod wiring;

use std::sync::Arc;

use futures::future::join_all;
pub use handle::{FlowHandle, FlowStatus};
use storage::Storage;
pub(crate) use storage::blocking;
use wiring::Wiring;

use crate::checkpoint::{fit_to_flow, settle_with_sink};
use crate::progress::Listener;
use crate::{Dataflow, Error, FlowContext, ReadLimits, Result, Trigger};

impl Dataflow {
    /// Finds what would stop the flow from starting, short of opening its checkpoint. Moves no data.
    pub async fn check(&self) -> Result<()> {
        let checks = join_all(self.stage.sources().map(|(_, source)| source.check())).await;
        Error::all(checks.into_iter().chain([self.check_settings()]).filter_map(Result::err))
            .map_err(|error| error.context(place(&self.name)))
    }

    /// Restores the flow from its checkpoint and sets it running on the caller's tokio runtime and the arbiters.
    pub async fn start(self, listeners: Vec<Arc<dyn Listener>>) -> Result<FlowHandle> {
        self.launch(listeners).await.map_err(|error| error.context(place(&self.name)))
    }

    async fn launch(&self, listeners: Vec<Arc<dyn Listener>>) -> Result<FlowHandle> {
        self.check_settings()?;
        let (storage, manifest) = Storage::claim(self.storage.clone(), self.full_refresh).await?;
        let mut context = FlowContext::new(&self.pipeline, &self.name);
        (context.id, context.generation) = (manifest.flow_id, manifest.generation + 1);
        context.clock = self.clock.clone();

        let mut checkpoint = settle_with_sink(manifest, &*self.sink, &context).await?;
        fit_to_flow(&mut checkpoint, &self.stage)?;
        context.is_resumed = checkpoint.epochs > 0;
        let actors = Wiring::new(self, &context, &storage, &mut checkpoint).start_actors().await?;
        // No row is read before this, so `latest` means the same offsets after a crash.
        let checkpointer = checkpointer::Checkpointer::begin(context.clone(), storage, checkpoint, &actors).await?;
        Ok(coordinator::spawn(self, context, actors, checkpointer, listeners).await)
    }

    fn check_settings(&self) -> Result<()> {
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
            .with_help("remove `maxOffsetsPerTrigger` and `minOffsetsPerTrigger`, or use ProcessingTime")
            .for_option("trigger")),
            _ => Ok(()),
        }
    }
}

fn place(flow: &str) -> String {
    format!("flow `{flow}`")
}
