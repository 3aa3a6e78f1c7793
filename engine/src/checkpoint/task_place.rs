//! Where a cluster's task keeps its checkpoint, and how one that is lost is told from one that is yet to be made.

use uuid::Uuid;

use super::{Location, Manifest, START_AGAIN};
use crate::{Error, Result};

pub struct TaskPlace {
    /// The flow's own checkpoint, and its id.
    pub root: Location,
    pub cluster: Uuid,
    /// The task's, likewise. One that has another id is of an earlier cluster.
    pub location: Location,
    pub id: Uuid,
}

impl TaskPlace {
    pub fn new(root: &Location, cluster: Uuid, part: usize, share: usize) -> Self {
        let id = Uuid::from_u128(cluster.as_u128() ^ (part << 16 | share) as u128);
        Self { root: root.clone(), cluster, location: Self::location(root, part, share), id }
    }

    pub fn location(root: &Location, part: usize, share: usize) -> Location {
        root.join("tasks").join(&format!("{part}-{share}"))
    }

    /// `None` if the task has never started. Blocks.
    pub(super) fn newest(&self) -> Result<Option<Manifest>> {
        // Asked first, since a copy that is starting the task writes it last.
        let has_started = self.root.look()?.map_or(Ok(false), |files| files.has_started(self.id))?;
        match self.location.newest()?.filter(|manifest| manifest.flow_id == self.id) {
            None if has_started => Err(Error::external(format!(
                "the checkpoint in {} is gone, and the other tasks have gone on from it",
                self.location
            ))
            .with_help(format!("restore it, or stop all copies and {START_AGAIN}"))),
            manifest => Ok(manifest),
        }
    }
}
