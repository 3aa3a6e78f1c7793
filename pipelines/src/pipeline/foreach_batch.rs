//! Spark's `foreachBatch`: a sink and its flow in one call.

use swiftwater_connectors::local::{ForeachBatch, ForeachResult, MicroBatch};
use swiftwater_engine::Result;

use super::{Flow, Pipeline};
use crate::Stream;

impl Stream {
    /// Adds an update flow into a [`ForeachBatch`] that calls `handle`. The sink and the flow are both called `name`.
    pub fn foreach_batch<'p, Work>(
        self,
        pipeline: &'p mut Pipeline,
        name: &str,
        handle: impl Fn(MicroBatch) -> Work + Send + Sync + 'static,
    ) -> Result<&'p mut Flow>
    where
        Work: Future<Output = ForeachResult> + Send + 'static,
    {
        pipeline.create_sink(name, ForeachBatch::new(handle))?;
        Ok(pipeline.update_flow(name, name, self))
    }
}
