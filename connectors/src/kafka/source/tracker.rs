//! Keeps the catalog up to date for as long as the flow runs, and tells its consumer group of each checkpoint.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use swiftwater_engine::{Error, ErrorKind, FlowContext, Positions, Result, Tracker};
use tokio::task::JoinHandle;

use super::catalog::Catalog;
use crate::kafka::ffi::Code;
use crate::kafka::threads::off_thread;

/// The least time between two looks at the cluster, however often readers ask for one.
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);

pub struct KafkaTracker {
    catalog: Arc<Catalog>,
    watcher: JoinHandle<()>,
}

impl KafkaTracker {
    pub fn watching(catalog: Arc<Catalog>, flow: FlowContext) -> Self {
        Self { watcher: tokio::spawn(watch(catalog.clone(), flow)), catalog }
    }
}

impl Drop for KafkaTracker {
    fn drop(&mut self) {
        self.watcher.abort();
    }
}

#[async_trait]
impl Tracker for KafkaTracker {
    async fn latest(&self) -> Result<Positions> {
        self.catalog.survey().await
    }

    async fn committed(&self, positions: &Positions) -> Result<()> {
        let (catalog, positions) = (self.catalog.clone(), positions.clone());
        let commit = move || {
            catalog.cluster.commit(&positions).map_err(|fault| {
                let group = catalog.group.as_deref().unwrap_or_default();
                let error = Error::external(format!("consumer group `{group}` did not take them: {fault}"));
                match fault.code {
                    Code::UnknownMemberId => error.with_help("the group has other consumers; change `kafka.group.id`"),
                    _ => error,
                }
            })
        };
        off_thread(commit).await
    }
}

/// Surveys on a timer and whenever a reader is in doubt, and shows an outage in the flow's status.
async fn watch(catalog: Arc<Catalog>, flow: FlowContext) {
    let mut trouble = None;
    loop {
        if trouble.is_none() {
            tokio::time::timeout(catalog.options.discovery_interval, catalog.doubt.notified()).await.ok();
        }
        match catalog.survey().await {
            Ok(_) => trouble = None,
            Err(error) if error.kind() == ErrorKind::Unavailable => {
                trouble.get_or_insert_with(|| flow.report_trouble(error.message()));
            }
            Err(error) => return catalog.fail(&error),
        }
        tokio::time::sleep(SHORTEST_PAUSE).await;
    }
}
