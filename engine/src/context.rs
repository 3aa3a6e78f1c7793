//! What sources, operators and sinks know of the flow that they serve.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use uuid::Uuid;

use crate::time::Clock;

#[derive(Clone, Debug)]
pub struct FlowContext {
    pub pipeline: String,
    pub flow: String,
    /// Lasts as long as the checkpoint.
    pub id: Uuid,
    /// New at every start.
    pub run_id: Uuid,
    /// How many runs have owned the checkpoint, this one included.
    pub generation: u64,
    pub clock: Clock,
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
            clock: Clock::default(),
            troubles: Arc::default(),
        }
    }

    /// Logs something that holds the flow up without failing it, such as a retry, and shows it in the status.
    pub fn report_trouble(&self, message: impl Into<Arc<str>>) -> Trouble {
        let message = message.into();
        tracing::warn!("{}: {message}", self.flow);
        let mut troubles = self.troubles.lock();
        troubles.retain(|trouble| trouble.strong_count() > 0);
        troubles.push(Arc::downgrade(&message));
        Trouble { _message: message }
    }

    pub fn troubles(&self) -> Vec<String> {
        self.troubles.lock().iter().filter_map(Weak::upgrade).map(|message| message.to_string()).collect()
    }
}
