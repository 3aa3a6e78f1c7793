//! A pipeline's flows, once started.

use std::sync::Arc;

use futures::future::join_all;
use swiftwater_engine::progress::Listener;
use swiftwater_engine::{FlowHandle, Result};

use super::signals::Signals;
use super::together::Together;
use super::{Launch, both};
use crate::monitor::Server;

/// Watches and stops the flows together. Dropping it leaves them running.
#[derive(Clone, Debug)]
#[must_use = "without this, nothing hears of a flow's failure or stops it cleanly"]
pub struct Running(Together<FlowHandle>);

impl Running {
    pub(crate) fn new(flows: Vec<FlowHandle>) -> Self {
        Self(Together { flows, server: None })
    }

    /// Starts every flow, or none.
    pub(crate) async fn start(launches: Vec<Launch>, listeners: &[Arc<dyn Listener>]) -> Result<Self> {
        let mut running = Self::new(Vec::new());
        for launch in launches {
            match launch.start(running.flows(), listeners.to_vec()).await {
                Ok(handle) => running.0.flows.push(handle),
                Err(error) => return both(Err(error), running.stop().await).map(|(running, ())| running),
            }
        }
        Ok(running)
    }

    /// The same, and `server` shows the flows until all have ended.
    pub(super) async fn start_with_server(
        launches: Vec<Launch>,
        listeners: &[Arc<dyn Listener>],
        server: Server,
    ) -> Result<Self> {
        let started = Self::start(launches, &[&[server.listener()], listeners].concat()).await;
        let Ok(Self(Together { flows, .. })) = started else {
            server.close().await;
            return started;
        };
        let running = Self(Together { flows: flows.clone(), server: Some(server.clone()) });
        tokio::spawn(async move {
            join_all(flows.iter().map(FlowHandle::await_termination)).await;
            server.close().await;
        });
        Ok(running)
    }

    /// Such as `http://127.0.0.1:4040`, if the pipeline was told to [`listen`](crate::Pipeline::listen).
    pub fn dashboard_url(&self) -> Option<&str> {
        self.0.dashboard_url()
    }

    /// In the order in which they were added, but each after those that write a table which it reads.
    pub fn flows(&self) -> &[FlowHandle] {
        &self.0.flows
    }

    pub fn flow(&self, name: &str) -> Option<&FlowHandle> {
        self.flows().iter().find(|flow| flow.name() == name)
    }

    /// Stops every flow with a last checkpoint. Gives the error of each that failed, now or earlier.
    pub async fn stop(&self) -> Result<()> {
        self.0.stop().await
    }

    /// Waits until every flow has written and checkpointed all that its sources hold now, and all that this brings
    /// to the pipeline's tables.
    pub async fn process_all_available(&self) -> Result<()> {
        for flow in self.flows() {
            flow.process_all_available().await?;
        }
        Ok(())
    }

    /// Waits until every flow has ended. One that fails is logged at once, and the others go on.
    /// Gives the error of each that failed.
    pub async fn await_termination(&self) -> Result<()> {
        self.0.stop_after(std::future::pending()).await
    }

    /// The same, but SIGINT or SIGTERM stops the flows too. A second signal ends the process at once.
    pub async fn until_signal(&self) -> Result<()> {
        self.until(Signals::listen()?).await
    }

    pub(super) async fn until(&self, signals: Signals) -> Result<()> {
        self.0.stop_after(signals.first()).await
    }
}
