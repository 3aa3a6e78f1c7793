//! The task that keeps one flow going. After a failure that may pass, it starts new actors from the last checkpoint.
//!
//! The run outlasts its restarts: it keeps its handle, its run id and its hold on the storage. That is how a restart
//! tells its own manifests from those of a newer owner, to whom it yields.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::try_join_all;
use tokio_util::sync::CancellationToken;

use super::blame;
use super::coordinator::{Coordinator, catching_panics};
use super::handle::FlowHandle;
use super::reporter::{Listeners, Reporter};
use super::storage::Storage;
use crate::checkpoint::Claim;
use crate::cluster::Remains;
use crate::progress::Listener;
use crate::time::format_duration;
use crate::{Dataflow, Error, ErrorKind, FlowContext, Result, Trigger};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// After running for this long, a flow's next pause is the shortest again.
const STEADY: Duration = Duration::from_secs(60);
/// For a flow that is meant to end, since someone waits for it.
const MOST_RESTARTS_OF_A_JOB: u64 = 3;

struct Supervisor {
    flow: Dataflow,
    storage: Storage,
    handle: FlowHandle,
    next_pause: Duration,
}

/// A failure of the first start is returned and not retried, since it is most likely a mistake.
pub async fn start(flow: Dataflow, listeners: Vec<Arc<dyn Listener>>) -> Result<FlowHandle> {
    let mut context = FlowContext::new(&flow.pipeline, &flow.name);
    context.clock = flow.clock.clone();
    context.storage = flow.storage.clone();
    context.task = flow.task.clone();
    let remains = if flow.full_refresh { Remains::of(&flow).await? } else { None };
    let storage = Storage::open(flow.storage.clone(), context.run_id).await?;
    let claim = if flow.full_refresh { Claim::FullRefresh } else { Claim::Start };
    let first = Coordinator::recover(&flow, &storage, claim, context).await?;
    if let Err(error) = try_join_all(remains.map(Remains::delete)).await {
        tracing::warn!("{}: {}", flow.name, error.message());
    }

    let handle = FlowHandle::new(first.context.clone(), flow.explain());
    let listeners = Listeners { listeners, flow: handle.clone() };
    listeners.tell(|listener, event| listener.on_started(event)).await;
    let reporter = Reporter::new(listeners.clone(), flow.sink.describe(), flow.report_interval);
    let supervisor = Supervisor { flow, storage, handle: handle.clone(), next_pause: FIRST_PAUSE };
    tokio::spawn(async move {
        let flow = &listeners.flow;
        let outcome = catching_panics(supervisor.run(first, reporter)).await;
        let outcome = outcome.map_err(|error| blame(flow.name(), error));
        let error = outcome.clone().err();
        listeners.tell(move |listener, event| listener.on_terminated(event, error.as_ref())).await;
        flow.note_end(outcome);
    });
    Ok(handle)
}

impl Supervisor {
    async fn run(mut self, mut coordinator: Coordinator, mut reporter: Reporter) -> Result<()> {
        loop {
            let started = Instant::now();
            let Err(failure) = coordinator.run(&self.flow, &self.handle, &mut reporter).await else { return Ok(()) };
            if started.elapsed() >= STEADY {
                self.next_pause = FIRST_PAUSE;
            }
            let settled = CancellationToken::new();
            let restart = async {
                let _ends_the_reports = settled.drop_guard_ref();
                self.restart_after(failure).await
            };
            coordinator = tokio::join!(restart, reporter.while_down(&settled)).0?;
        }
    }

    /// Tries until the flow is up again, or must end.
    async fn restart_after(&mut self, mut failure: Error) -> Result<Coordinator> {
        loop {
            let context = self.handle.context();
            failure = self.check_may_restart(failure, &context)?;
            let pause = self.next_pause;
            self.next_pause = LONGEST_PAUSE.min(2 * pause);
            let _trouble = context.report_trouble(format!(
                "restart {} from the last checkpoint, after a pause of {}: {}",
                context.restarts + 1,
                format_duration(pause),
                failure.message()
            ));
            let restart = async {
                tokio::time::sleep(pause).await;
                self.handle.note_restart();
                Coordinator::recover(&self.flow, &self.storage, Claim::Restart, self.handle.context()).await
            };
            match context.stop.run_until_cancelled(restart).await {
                Some(Ok(coordinator)) => return Ok(coordinator),
                Some(Err(next)) => {
                    self.handle.failures().note(&next);
                    failure = next;
                }
                None => return Err(failure.context("stopped while waiting to restart")),
            }
        }
    }

    /// Gives the failure back as `Err` if it ends the flow.
    fn check_may_restart(&self, failure: Error, context: &FlowContext) -> Result<Error> {
        let is_job = matches!(self.flow.trigger, Trigger::AvailableNow | Trigger::Once);
        if failure.kind() != ErrorKind::Unavailable || context.stop.is_cancelled() {
            Err(failure)
        } else if self.flow.storage.is_none() {
            Err(failure.context("not restarted, since it has no `storage` to go on from"))
        } else if is_job && context.restarts >= MOST_RESTARTS_OF_A_JOB {
            Err(failure.context(format!("gave up after {MOST_RESTARTS_OF_A_JOB} restarts")))
        } else {
            Ok(failure)
        }
    }
}
