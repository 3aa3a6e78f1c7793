//! Ends a cluster, for a full refresh. That may be another cluster's, or a single process's.

use std::sync::Arc;

use futures::future::try_join_all;
use uuid::Uuid;

use super::founding::commit;
use super::topics::Topics;
use super::{Bus, ClusterFlow};
use crate::checkpoint::{Claim, Manifest, Seed, TaskPlace};
use crate::flow::{Storage, blocking};
use crate::{Dataflow, Error, Result};

/// The topics of a cluster whose checkpoint is about to be discarded.
pub struct Remains {
    bus: Arc<dyn Bus>,
    topics: Vec<String>,
}

impl Remains {
    /// Fails if copies are still running from that checkpoint. Their tasks have their own, so no claim would fence them.
    pub async fn of(flow: &Dataflow) -> Result<Option<Self>> {
        let bus = flow.stage.sources().find_map(|(_, source)| source.bus());
        let Some((root, bus)) = flow.storage.clone().zip(bus) else { return Ok(None) };
        // A damaged manifest is one of the reasons for a refresh.
        let manifest = blocking(move || root.newest()).await.ok().flatten();
        let Some(Manifest { flow_id, committed, .. }) = manifest.filter(|old| old.committed.cluster.is_some()) else {
            return Ok(None);
        };
        let (old, mut topics) = (Topics::new(&committed.pipeline, &flow.name, flow_id), bus.topics().await?);
        topics.retain(|topic| old.has(topic));
        if topics.contains(&old.shares()) && bus.is_in_use(&old.shares()).await? {
            return Err(Error::checkpoint("other copies are still running it")
                .with_help("stop them all, start one copy with `--full-refresh`, and then the others without"));
        }
        Ok(Some(Self { bus, topics }))
    }

    pub async fn delete(self) -> Result<()> {
        try_join_all(self.topics.iter().map(|topic| self.bus.delete(topic))).await.map(drop)
    }
}

impl ClusterFlow {
    /// Discards the checkpoint and the topics. A task's checkpoint goes when the next cluster starts that task.
    pub(super) async fn dissolve(&self) -> Result<()> {
        let (remains, run_id) = (Remains::of(&self.whole).await?, Uuid::new_v4());
        let storage = Storage::open(Some(self.root.clone()), run_id).await?;
        let fresh = storage.claim(Claim::FullRefresh, &self.whole).await?;
        commit(&storage, Manifest { run_id, ..fresh }).await?;
        for share in 0..self.first_shares().await? {
            let places: Vec<_> =
                (1..=self.parts.len()).map(|part| TaskPlace::location(&self.root, part, share)).collect();
            blocking(move || places.iter().try_for_each(Seed::discard_if_damaged)).await?;
        }
        try_join_all(remains.map(Remains::delete)).await.map(drop)
    }
}
