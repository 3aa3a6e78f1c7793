//! A flow that has been cut into parts for a cluster.

use std::sync::Arc;

use super::Bus;
use super::obstacles::obstacles;
use super::parts::{Part, cut};
use crate::{Dataflow, Error, Location, Result, Sink, SinkInput};

/// What a flow's sinks were planned from. Each task plans them again for itself.
pub struct Sinks {
    pub sink: Arc<dyn Sink>,
    pub input: SinkInput,
    pub dead_letters: Option<Arc<dyn Sink>>,
}

pub struct ClusterFlow {
    pub(super) whole: Dataflow,
    /// The flow's own place. The tasks' checkpoints lie within it.
    pub(super) root: Location,
    /// That of its first source.
    pub(super) bus: Arc<dyn Bus>,
    pub(super) parts: Vec<Part>,
    pub(super) wanted_shares: Option<usize>,
    pub(super) sinks: Sinks,
}

impl ClusterFlow {
    /// Refuses a flow that cannot be spread over processes, and asks nobody.
    pub fn new(mut whole: Dataflow, sinks: Sinks, shares: Option<usize>) -> Result<Self> {
        Error::all(obstacles(&whole, shares).into_iter().map(|error| error.context("cannot run in a cluster")))?;
        let bus = whole.stage.sources().find_map(|(_, source)| source.bus());
        let (root, bus) = whole.storage.clone().zip(bus).ok_or_else(|| Error::internal("an obstacle was missed"))?;
        // The tasks are what runs side by side.
        whole.parallelism = 1;
        let parts = cut(&whole.stage, &whole.routing, &sinks.input.schema, &bus);
        Ok(Self { whole, root, bus, parts, wanted_shares: shares, sinks })
    }
}
