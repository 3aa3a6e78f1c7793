//! Sinks that are one function, which may block. It runs on a thread of its own and never on an arbiter.

use std::convert::Infallible;
use std::sync::Arc;

use async_trait::async_trait;
use swiftwater_engine::{Error, FlowContext, Parcel, Result, SinkPlan, SinkQueue, SinkTerms, Work, Writer};

/// Stores a parcel's rows, or rejects some of them. The parcel is confirmed when it returns.
pub(super) type Store = Arc<dyn Fn(&mut Parcel) -> Result<()> + Send + Sync>;

#[derive(Clone)]
pub(super) struct BlockingSink {
    pub name: &'static str,
    pub terms: SinkTerms,
    pub store: Store,
}

#[async_trait]
impl SinkPlan for BlockingSink {
    fn describe(&self) -> String {
        self.name.to_owned()
    }

    fn terms(&self) -> SinkTerms {
        self.terms.clone()
    }

    async fn open(&self, _: &FlowContext, count: usize) -> Result<Vec<Box<dyn Writer>>> {
        Ok((0..count).map(|_| Box::new(self.clone()) as _).collect())
    }
}

#[async_trait(?Send)]
impl Writer for BlockingSink {
    async fn run(self: Box<Self>, mut queue: SinkQueue) -> Result<Infallible> {
        loop {
            let Work::Rows(mut parcel) = queue.next().await else { continue };
            let store = self.store.clone();
            let stored = tokio::task::spawn_blocking(move || store(&mut parcel).map(|()| parcel.confirm())).await;
            stored.map_err(|cause| Error::from_task(cause).context(self.name))??;
        }
    }
}
