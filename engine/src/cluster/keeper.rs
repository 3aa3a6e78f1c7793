//! Keeps the tasks of a share running for as long as this copy has it.
//!
//! A flow's supervisor gives up for good when it is fenced. Here that is not final: the claim may have been a stale
//! copy's, so the task is started again unless the share has gone.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::future::join_all;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::founding::Founded;
use super::{ClusterFlow, ClusterTask, Contact, Share};
use crate::checkpoint::{Seed, TaskPlace};
use crate::flow::blocking;
use crate::progress::{FlowEvent, Listener};
use crate::{Error, ErrorKind, FlowHandle, Result};

/// Long enough to hear that the share has gone, if that was the cause of a failure.
const PAUSE: Duration = Duration::from_secs(2);
/// A start that the checkpoint refuses this often in a row has not merely lost a race.
const MOST_REFUSALS: usize = 3;

pub struct Keeper {
    pub flow: ClusterFlow,
    pub founded: Founded,
    pub contact: Contact,
    pub listeners: Vec<Arc<dyn Listener>>,
    /// The running tasks, by part and share.
    pub tasks: Mutex<BTreeMap<(usize, usize), FlowHandle>>,
    /// Stops every share.
    pub stop: CancellationToken,
}

#[derive(Default)]
struct FirstListener {
    has_heard: AtomicBool,
}

impl Listener for FirstListener {
    fn on_started(&self, _: &FlowEvent) {
        self.has_heard.store(true, Ordering::SeqCst);
    }
}

impl Keeper {
    /// Returns when `release` has stopped the share's tasks. One that fails for good stops the whole member.
    pub async fn keep_share(&self, index: usize, release: &CancellationToken) -> Result<()> {
        let share = Share { index, count: self.founded.shares };
        let keep = |part| async move { self.keep_task(part, share, release).await.inspect_err(|_| self.stop.cancel()) };
        let outcomes = join_all((1..=self.flow.parts.len()).map(keep)).await;
        Error::all(outcomes.into_iter().filter_map(Result::err))
    }

    async fn keep_task(&self, part: usize, share: Share, release: &CancellationToken) -> Result<()> {
        let name = format!("{}.{part}-{}", self.flow.whole.name, share.index);
        let mut refusals = 0;
        loop {
            let outcome = match self.start_unless(release, &name, part, share).await {
                None => Ok(()),
                Some(Ok(task)) => {
                    refusals = 0;
                    self.watch(task, (part, share.index), release).await
                }
                Some(Err(error)) => {
                    refusals += usize::from(error.kind() == ErrorKind::Checkpoint);
                    Err(error)
                }
            };
            let Err(failure) = outcome else {
                self.forget(&name);
                return Ok(());
            };
            let is_fenced = failure.kind() == ErrorKind::Checkpoint && refusals < MOST_REFUSALS;
            let may_pass = is_fenced || failure.kind() == ErrorKind::Unavailable;
            if may_pass {
                tracing::warn!("{}", failure.message());
                self.forget(&name);
            }
            let is_released = tokio::time::timeout(PAUSE, release.cancelled()).await.is_ok();
            // If the cause is real, the share's next holder will meet it.
            let has_moved = is_released && !self.stop.is_cancelled();
            if has_moved || is_released && is_fenced {
                self.forget(&name);
                return Ok(());
            }
            if is_released || !may_pass {
                // Advice is for the whole flow, since users cannot act on one task.
                let help = failure.help().map(|help| help.replace(&name, &self.flow.whole.name));
                return Err(help.into_iter().fold(failure, Error::with_help));
            }
        }
    }

    /// A start may wait long for a server, so it is given up on release. But once listeners are being told of it, it
    /// must finish, or they would never hear of its end.
    async fn start_unless(
        &self,
        release: &CancellationToken,
        name: &str,
        part: usize,
        share: Share,
    ) -> Option<Result<FlowHandle>> {
        let first = Arc::new(FirstListener::default());
        let listeners = [&[first.clone() as Arc<dyn Listener>], &self.listeners[..]].concat();
        let give_up = async {
            release.cancelled().await;
            if first.has_heard.load(Ordering::SeqCst) {
                std::future::pending().await
            }
        };
        tokio::select! {
            biased;
            () = give_up => None,
            started = self.start(name, part, share, listeners) => Some(started),
        }
    }

    async fn start(
        &self,
        name: &str,
        part: usize,
        share: Share,
        listeners: Vec<Arc<dyn Listener>>,
    ) -> Result<FlowHandle> {
        let (flow, cluster) = (&self.flow, self.founded.id);
        let prepare = async {
            let task = ClusterTask {
                flow: flow.whole.name.clone(),
                share,
                part,
                parts: flow.parts.len(),
                lease: self.contact.lease()?,
                topics: self.founded.topics.clone(),
                sending: flow.parts[part - 1].sending.clone(),
            };
            let place = TaskPlace::new(&flow.root, cluster, part, share.index);
            let dataflow = flow.plan_task(name.to_owned(), place.location.clone(), task).await?;
            let seed = Seed { place, share, stage: dataflow.stage.clone() };
            blocking(move || seed.plant()).await.map(|()| dataflow)
        };
        let dataflow = prepare.await.map_err(|error: Error| error.context(format!("flow `{name}`")))?;
        dataflow.start(listeners).await
    }

    async fn watch(&self, task: FlowHandle, place: (usize, usize), release: &CancellationToken) -> Result<()> {
        self.tasks.lock().insert(place, task.clone());
        release.run_until_cancelled(task.await_termination()).await;
        // The group moves whole members only, and no other copy would run this task while the share is ours.
        if task.was_asked_to_stop() {
            tracing::info!("{} was stopped, so this copy leaves flow `{}`", task.name(), self.flow.whole.name);
            self.stop.cancel();
        }
        let outcome = task.stop().await;
        self.tasks.lock().remove(&place);
        outcome
    }

    fn forget(&self, name: &str) {
        self.listeners.iter().for_each(|listener| listener.on_released(name));
    }
}
