//! Stops and awaits several flows as one, whether each runs by itself or in a cluster.

use futures::future::join_all;
use swiftwater_engine::cluster::Member;
use swiftwater_engine::{Error, FlowHandle, Result};

use crate::monitor::Server;

pub(super) trait Stoppable {
    fn is_active(&self) -> bool;
    fn stop(&self) -> impl Future<Output = Result<()>> + Send;
    fn await_termination(&self) -> impl Future<Output = Result<()>> + Send;
}

#[derive(Clone, Debug)]
pub(super) struct Together<F> {
    pub flows: Vec<F>,
    pub server: Option<Server>,
}

impl<F: Stoppable> Together<F> {
    pub fn dashboard_url(&self) -> Option<&str> {
        self.server.as_ref().map(|server| server.url.as_str())
    }

    pub async fn stop(&self) -> Result<()> {
        let outcomes = join_all(self.flows.iter().map(F::stop)).await;
        if let Some(server) = &self.server {
            server.close().await;
        }
        Error::all(outcomes.into_iter().filter_map(Result::err))
    }

    /// Waits until every flow has ended or `request` comes.
    pub async fn stop_after(&self, request: impl Future<Output = ()>) -> Result<()> {
        tokio::select! {
            _ = join_all(self.flows.iter().map(|flow| self.watch(flow))) => {}
            () = request => {}
        }
        self.stop().await
    }

    /// Logs a failure unless it is the last flow's, which is about to be returned.
    async fn watch(&self, flow: &F) {
        if let Err(error) = flow.await_termination().await
            && self.flows.iter().any(F::is_active)
        {
            tracing::error!("{}", error.message());
        }
    }
}

macro_rules! stoppable {
    ($($handle:ty),*) => {$(
        impl Stoppable for $handle {
            fn is_active(&self) -> bool {
                Self::is_active(self)
            }

            async fn stop(&self) -> Result<()> {
                Self::stop(self).await
            }

            async fn await_termination(&self) -> Result<()> {
                Self::await_termination(self).await
            }
        }
    )*};
}

stoppable!(FlowHandle, Member);
