//! A pipeline as one of several copies that share its work. Each flow is a cluster of its own.

use futures::FutureExt;
use futures::future::join_all;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use swiftwater_engine::cluster::{ClusterFlow, Member, Sinks};
use swiftwater_engine::{Dataflow, Error, FlowHandle, Result};

use super::together::Together;
use super::{Flow, Pipeline, RunOptions, Signals, all, both};
use crate::monitor::Server;
use crate::stderr::{LogFormat, start_logging};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ClusterOptions {
    /// Into how many shares each flow is dealt, and so the most copies that have work. It is fixed at a flow's first
    /// start in a cluster, by default at the most partitions that one of its topics has.
    pub shares: Option<usize>,
    /// Discards the checkpoints. It is refused while other copies run.
    pub full_refresh: bool,
}

/// Watches and stops this copy. Dropping it leaves it running.
#[derive(Clone)]
#[must_use = "without this, nothing hears of a flow's failure or stops it cleanly"]
pub struct ClusterCopy(Together<Member>);

impl Pipeline {
    /// Like [`check`](Self::check), and also refuses what cannot run in a cluster. The text shows each flow's parts.
    pub async fn check_cluster(&self, options: ClusterOptions) -> Result<String> {
        let (flows, ()) = both(self.cluster_flows(options).await, self.server.check())?;
        let checks = flows
            .iter()
            .zip(&self.flows)
            .map(async |(planned, flow)| planned.check().await.map_err(|error| flow.blame(error)));
        Ok(all(join_all(checks).await)?.join("\n\n"))
    }

    /// Joins the other copies of every flow, or of none. Its tasks start once the group has given it shares.
    pub async fn join_cluster(&self, options: ClusterOptions) -> Result<ClusterCopy> {
        self.join_unless(options, std::future::pending()).await
    }

    /// Leaves out the flows that are still waiting to join when `stop` comes.
    async fn join_unless(&self, options: ClusterOptions, stop: impl Future<Output = ()>) -> Result<ClusterCopy> {
        let flows = self.cluster_flows(options).await?;
        self.to_refresh.lock().clear();
        let server = Server::start_showing(self, std::iter::empty()).await?;
        let listeners: Vec<_> = server.iter().map(Server::listener).chain(self.listeners.iter().cloned()).collect();
        let stop = stop.shared();
        let joins = flows.into_iter().map(async |flow| {
            tokio::select! {
                joined = flow.join(listeners.clone()) => joined.map(Some),
                () = stop.clone() => Ok(None),
            }
        });
        let (mut copy, mut errors) = (Together { flows: Vec::new(), server }, Vec::new());
        for (joined, flow) in join_all(joins).await.into_iter().zip(&self.flows) {
            match joined {
                Ok(member) => copy.flows.extend(member),
                Err(error) => errors.push(flow.blame(error)),
            }
        }
        if !errors.is_empty() {
            errors.extend(copy.stop().await.err());
        }
        Error::all(errors).map(|()| ClusterCopy(copy))
    }

    /// Joins, and runs until SIGINT or SIGTERM. Logs to standard error unless `tracing` is already set up.
    pub async fn run_in_cluster(self, options: ClusterOptions) -> Result<()> {
        start_logging(LogFormat::Text);
        let signals = Signals::listen()?;
        // Each task has connections of its own, and the usual soft limit is 1,024.
        if let Ok((_, most)) = getrlimit(Resource::RLIMIT_NOFILE) {
            setrlimit(Resource::RLIMIT_NOFILE, most, most).ok();
        }
        self.join_unless(options, signals.first()).await?.0.stop_after(signals.first()).await
    }

    async fn cluster_flows(&self, options: ClusterOptions) -> Result<Vec<ClusterFlow>> {
        let kept_by_one = [(self.tables.len(), "streaming tables and materialized views"), (self.jobs.len(), "jobs")];
        if let Some((_, what)) = kept_by_one.iter().find(|(count, _)| *count > 0) {
            return Err(Error::invalid(format!(
                "a pipeline with {what} cannot run in a cluster, since each has one writer"
            ))
            .with_help("move them to a pipeline of their own"));
        }
        let (refresh, dataflows) = (self.refresh(options.full_refresh)?, self.dataflows(RunOptions::default()).await?);
        let plans = dataflows.into_iter().zip(&self.flows).map(|(whole, flow)| {
            self.cluster_flow(Dataflow { full_refresh: refresh.includes(flow), ..whole }, flow, options)
        });
        all(join_all(plans).await)
    }

    async fn cluster_flow(&self, whole: Dataflow, flow: &Flow, options: ClusterOptions) -> Result<ClusterFlow> {
        let sink = |name: &String| self.sinks[name].sink.clone();
        let input = self.query(flow).await?.sink_input();
        let sinks = Sinks { sink: sink(&flow.target), input, dead_letters: flow.dead_letter.as_ref().map(sink) };
        ClusterFlow::new(whole, sinks, options.shares).map_err(|error| flow.blame(error))
    }
}

impl ClusterCopy {
    /// The tasks that this copy runs now. Each is named for its flow, part and share, such as `totals.2-0`.
    /// Stopping one stops its whole flow in this copy, and hands the shares to the others.
    pub fn tasks(&self) -> Vec<FlowHandle> {
        self.0.flows.iter().flat_map(Member::tasks).collect()
    }

    /// If the pipeline was told to [`listen`](Pipeline::listen).
    pub fn dashboard_url(&self) -> Option<&str> {
        self.0.dashboard_url()
    }

    /// Stops every task with a last checkpoint, and hands its shares to the other copies. Gives the error of each flow
    /// that failed, now or earlier.
    pub async fn stop(&self) -> Result<()> {
        self.0.stop().await
    }

    /// Waits until every flow has failed or been stopped. One that fails is logged at once, and the others go on.
    pub async fn await_termination(&self) -> Result<()> {
        self.0.stop_after(std::future::pending()).await
    }
}
