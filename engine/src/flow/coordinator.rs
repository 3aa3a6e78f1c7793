//! The task that sees one flow through, from its first row to its last report.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use tokio::sync::mpsc;

use super::checkpointer::{CheckpointRequests, Checkpointer};
use super::handle::FlowHandle;
use super::place;
use super::reporter::{Listeners, Reporter};
use super::schedule::Schedule;
use super::wiring::Actors;
use crate::progress::{Listener, Tally};
use crate::time::format_duration;
use crate::{Dataflow, Error, FlowContext, Result};

/// Within the 30 seconds that Kubernetes and systemd allow before they kill.
const STOP_DEADLINE: Duration = Duration::from_secs(15);
const HALT_DEADLINE: Duration = Duration::from_secs(5);

pub async fn spawn(
    flow: &Dataflow,
    context: FlowContext,
    actors: Actors,
    checkpointer: Checkpointer,
    listeners: Vec<Arc<dyn Listener>>,
) -> FlowHandle {
    let (requester, requests) = mpsc::unbounded_channel();
    let handle = FlowHandle::new(context, flow.explain(), &actors.sources, CheckpointRequests(requester));
    let listeners = Listeners { listeners, flow: handle.clone() };
    listeners.tell(|listener, event| listener.on_started(event)).await;

    let Actors { sources, mut failures, ended, roster, .. } = actors;
    let (trigger, interval, report_interval) = (flow.trigger, flow.checkpoint_interval(), flow.report_interval);
    let (sink, checkpoints) = (flow.sink.describe(), checkpointer.log.clone());
    let start = Tally::of(roster.measure().await);
    tokio::spawn(async move {
        let flow = &listeners.flow;
        let finish = flow.stop_request().child_token();
        let read = async {
            Schedule { flow: flow.context(), sources: &sources, checkpoints: flow.checkpoints() }.run(trigger).await?;
            finish.cancel();
            std::future::pending().await
        };
        let drive = async {
            tokio::select! {
                biased;
                Some(failure) = failures.recv() => Err(failure),
                outcome = checkpointer.run(interval, requests, &finish) => outcome,
                outcome = read => outcome,
                outcome = stop_deadline(flow) => outcome,
            }
        };
        let drive = async {
            let _ends_the_flow = ended.drop_guard_ref();
            AssertUnwindSafe(drive).catch_unwind().await.map_err(Error::from_panic).flatten()
        };
        let reporter = Reporter { listeners: &listeners, roster: &roster, sources: &sources, sink, checkpoints };
        let (outcome, ()) = tokio::join!(drive, reporter.run(start, report_interval, &ended));

        drop((roster, sources));
        let halted = async { while failures.recv().await.is_some() {} };
        tokio::time::timeout(HALT_DEADLINE, halted).await.ok();
        let outcome = outcome.map_err(|error| error.context(place(flow.name())));
        let error = outcome.clone().err();
        listeners.tell(move |listener, event| listener.on_terminated(event, error.as_ref())).await;
        flow.note_end(outcome);
    });
    handle
}

async fn stop_deadline(flow: &FlowHandle) -> Result<()> {
    flow.stop_request().cancelled().await;
    tokio::time::sleep(STOP_DEADLINE).await;
    let troubles: String = flow.context().troubles().iter().map(|trouble| format!("; {trouble}")).collect();
    let late =
        format!("stopped without a last checkpoint, which took over {}{troubles}", format_duration(STOP_DEADLINE));
    Err(Error::unavailable(late)
        .with_help("nothing is lost: the next run repeats the rows since the checkpoint before"))
}
