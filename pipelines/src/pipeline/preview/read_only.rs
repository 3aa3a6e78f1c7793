//! Sources that never hear of a commit, so that no consumer group moves.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use swiftwater_engine::{FlowContext, OpenSource, Positions, ReadRequest, Result, Source, Stage, Tracker};

/// Also lifts the sources' limits on a micro-batch, since a preview has none.
pub fn protect(stage: &mut Stage) {
    for (_, source) in stage.sources_mut() {
        *source = Arc::new(ReadOnly(source.clone()));
    }
}

struct ReadOnly<T: ?Sized>(Arc<T>);

#[async_trait]
impl Source for ReadOnly<dyn Source> {
    fn describe(&self) -> String {
        self.0.describe()
    }

    fn schema(&self) -> SchemaRef {
        self.0.schema()
    }

    async fn open(&self, flow: &FlowContext, request: ReadRequest) -> Result<OpenSource> {
        let open = self.0.open(flow, request).await?;
        Ok(OpenSource { tracker: Arc::new(ReadOnly(open.tracker)), ..open })
    }
}

#[async_trait]
impl Tracker for ReadOnly<dyn Tracker> {
    async fn latest(&self) -> Result<Positions> {
        self.0.latest().await
    }
}
