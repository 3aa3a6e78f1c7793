//! The piece of a flow that one task does.

use std::sync::Arc;

use super::Lease;
use super::parts::Sending;
use super::topics::Topics;
use crate::state::{Keys, group_of};

/// Some of the partitions of every topic, and some of the key groups of every stateful step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Share {
    pub index: usize,
    pub count: usize,
}

impl Share {
    /// That of a flow which runs in one process.
    pub const WHOLE: Self = Self { index: 0, count: 1 };

    pub fn has_partition(self, number: i32) -> bool {
        number as usize % self.count == self.index
    }

    pub(crate) fn has_group(self, group: usize) -> bool {
        group % self.count == self.index
    }

    /// For each key, the index of the share that has it.
    pub fn owners(self, keys: &Keys) -> impl Iterator<Item = usize> {
        keys.iter().map(move |(_, hash)| group_of(hash) % self.count)
    }
}

/// Makes a [`Dataflow`](crate::Dataflow) one of a cluster's tasks.
#[derive(Clone, Debug)]
pub struct ClusterTask {
    /// The name of the whole flow.
    pub flow: String,
    pub share: Share,
    /// Counts from 1. The last part writes to the flow's sink.
    pub(crate) part: usize,
    pub(crate) parts: usize,
    pub(crate) lease: Lease,
    pub(crate) topics: Topics,
    /// Present in every part but the last.
    pub(crate) sending: Option<Arc<Sending>>,
}

impl ClusterTask {
    pub fn is_in_a_flow_that_shuffles(&self) -> bool {
        self.parts > 1
    }

    /// Whether its rows are told from repeats by their offsets. Its source must then stop before it uses one again.
    pub fn relies_on_offsets(&self) -> bool {
        self.sending.as_ref().is_some_and(|sending| sending.is_ordered)
    }
}
