//! What sources, operators and sinks know of the flow that they serve.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use crate::cluster::{ClusterTask, Share};
use crate::progress::ExpectationCounts;
use crate::secrets::mask;
use crate::time::Clock;
use crate::{Location, Result};

#[derive(Clone, Debug)]
pub struct FlowContext {
    pub pipeline: String,
    pub flow: String,
    /// Lasts as long as the checkpoint.
    pub id: Uuid,
    /// New at every start, and kept across restarts.
    pub run_id: Uuid,
    /// How many starts and restarts have owned the checkpoint, this one included.
    pub generation: u64,
    /// How often the run has been restarted after a failure, tries that failed included.
    pub restarts: u64,
    pub clock: Clock,
    /// Whether the run goes on from a checkpoint that holds an epoch, and so the state of every operator.
    pub is_resumed: bool,
    /// Where the checkpoint is kept. With none, no later run will go on from this one.
    pub storage: Option<Location>,
    pub expectations: ExpectationCounts,
    /// Present in a cluster, where `flow` is the task's name.
    pub task: Option<ClusterTask>,
    pub(crate) stop: CancellationToken,
    troubles: Arc<Mutex<Vec<Weak<str>>>>,
}

/// Keeps a message in the flow's status until dropped.
#[derive(Debug)]
#[must_use = "the message leaves the status when this is dropped"]
pub struct Trouble {
    _message: Arc<str>,
}

impl FlowContext {
    /// The context of a flow's first run.
    pub fn new(pipeline: impl Into<String>, flow: impl Into<String>) -> Self {
        let (pipeline, flow) = (pipeline.into(), flow.into());
        Self {
            pipeline,
            flow,
            id: Uuid::new_v4(),
            run_id: Uuid::new_v4(),
            generation: 1,
            restarts: 0,
            clock: Clock::default(),
            is_resumed: false,
            storage: None,
            expectations: ExpectationCounts::default(),
            task: None,
            stop: CancellationToken::new(),
            troubles: Arc::default(),
        }
    }

    /// The partitions and keys that are this run's.
    pub fn share(&self) -> Share {
        self.task.as_ref().map_or(Share::WHOLE, |task| task.share)
    }

    /// Fails if another run has claimed the checkpoint. It reads the storage.
    pub async fn confirm_ownership(&self) -> Result<()> {
        let (Some(place), run_id) = (self.storage.clone(), self.run_id) else { return Ok(()) };
        crate::flow::blocking(move || place.confirm_owner(run_id)).await
    }

    /// Logs something that holds the flow up without failing it, such as a retry, and shows it in the status.
    pub fn report_trouble(&self, message: impl Into<Arc<str>>) -> Trouble {
        let message: Arc<str> = mask(message.into()).into();
        tracing::warn!("{}: {message}", self.flow);
        let mut troubles = self.troubles.lock();
        troubles.retain(|trouble| trouble.strong_count() > 0);
        troubles.push(Arc::downgrade(&message));
        Trouble { _message: message }
    }

    /// Returns once the flow has been asked to stop.
    pub async fn stop_requested(&self) {
        self.stop.cancelled().await;
    }

    pub fn troubles(&self) -> Vec<String> {
        self.troubles.lock().iter().filter_map(Weak::upgrade).map(|message| message.to_string()).collect()
    }
}
