//! Sees one set of a flow's actors through, from the checkpoint that they start at to their last report.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use fail::fail_point;
use futures::FutureExt;
use tokio::sync::mpsc;

use super::checkpointer::{CheckpointRequests, Checkpointer};
use super::handle::FlowHandle;
use super::reporter::Reporter;
use super::schedule::Schedule;
use super::storage::Storage;
use super::wiring::{Actors, Wiring};
use crate::checkpoint::{Claim, adopt, settle_with_sink};
use crate::time::format_duration;
use crate::{Dataflow, Error, FlowContext, Result};

/// Within the 30 seconds that Kubernetes and systemd allow before they kill.
const STOP_DEADLINE: Duration = Duration::from_secs(15);
const HALT_DEADLINE: Duration = Duration::from_secs(5);

pub struct Coordinator {
    pub context: FlowContext,
    actors: Actors,
    checkpointer: Checkpointer,
}

impl Coordinator {
    /// Takes the storage and then the sink, and restores the actors. They read nothing yet.
    pub async fn recover(flow: &Dataflow, storage: &Storage, claim: Claim, mut context: FlowContext) -> Result<Self> {
        let manifest = storage.claim(claim, flow).await?;
        fail_point!("recovery.claimed");
        (context.id, context.generation) = (manifest.flow_id, manifest.generation);
        let still_owner = || storage.confirm_ownership().boxed();
        let checkpoint = settle_with_sink(manifest, &*flow.sink, &context, &still_owner).await?;
        fail_point!("recovery.sink_settled");
        let mut checkpoint = adopt(checkpoint, &flow.pipeline, &flow.stage);
        context.is_resumed = checkpoint.epochs > 0;
        let actors = Wiring::new(flow, &context, storage, &mut checkpoint).start_actors().await?;
        fail_point!("recovery.restored");
        // No row is read before this, so `latest` means the same offsets after a crash.
        let checkpointer = Checkpointer::begin(context.clone(), storage.clone(), checkpoint, &actors).await?;
        fail_point!("recovery.finished");
        Ok(Self { context, actors, checkpointer })
    }

    /// Moves rows until the flow is done, is stopped or fails. The actors are gone on return.
    pub async fn run(self, flow: &Dataflow, handle: &FlowHandle, reporter: &mut Reporter) -> Result<()> {
        let Self { context, actors: Actors { sources, mut failures, ended, roster, .. }, checkpointer } = self;
        let (requester, requests) = mpsc::unbounded_channel();
        let checkpoints = CheckpointRequests(requester);
        reporter.note_recovery(&roster, checkpointer.log.clone()).await;
        handle.note_up(&sources, checkpoints.clone());

        let finish = context.stop.child_token();
        let read = async {
            Schedule { flow: &context, sources: &sources, checkpoints: &checkpoints }.run(flow.trigger).await?;
            finish.cancel();
            std::future::pending().await
        };
        let drive = catching_panics(async {
            let _ends_the_actors = ended.drop_guard_ref();
            let outcome = tokio::select! {
                biased;
                Some(failure) = failures.recv() => Err(failure),
                outcome = checkpointer.run(flow.checkpoint_interval(), requests, &finish) => outcome,
                outcome = read => outcome,
                outcome = stop_deadline(&context) => outcome,
            };
            outcome.inspect_err(|failure| handle.failures().note(failure))
        });
        let (outcome, ()) = tokio::join!(drive, reporter.while_up(&roster, &sources, &ended));

        handle.note_down();
        drop((roster, sources));
        let halted = async { while failures.recv().await.is_some() {} };
        tokio::time::timeout(HALT_DEADLINE, halted).await.ok();
        outcome
    }
}

pub async fn catching_panics<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    AssertUnwindSafe(work).catch_unwind().await.map_err(Error::from_panic).flatten()
}

async fn stop_deadline(flow: &FlowContext) -> Result<()> {
    flow.stop_requested().await;
    tokio::time::sleep(STOP_DEADLINE).await;
    let troubles: String = flow.troubles().iter().map(|trouble| format!("; {trouble}")).collect();
    let late =
        format!("stopped without a last checkpoint, which took over {}{troubles}", format_duration(STOP_DEADLINE));
    Err(Error::unavailable(late)
        .with_help("nothing is lost: the next run repeats the rows since the checkpoint before"))
}
