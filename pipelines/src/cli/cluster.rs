//! The flags by which `check` and `run` mean a cluster.

use swiftwater_engine::Result;

use crate::{ClusterOptions, Pipeline};

#[derive(Clone, Copy, clap::Args)]
pub(super) struct ClusterFlags {
    /// As one of several copies that share the work
    #[arg(long)]
    cluster: bool,
    /// The most copies that can have work, fixed at the first start [default: the source's partitions]
    #[arg(long, value_name = "N", requires = "cluster")]
    shares: Option<usize>,
}

impl ClusterFlags {
    pub(super) fn options(self, full_refresh: bool) -> Option<ClusterOptions> {
        self.cluster.then_some(ClusterOptions { shares: self.shares, full_refresh })
    }

    pub(super) async fn check(self, pipeline: &Pipeline) -> Result<String> {
        match self.options(false) {
            Some(options) => pipeline.check_cluster(options).await,
            None => pipeline.check().await,
        }
    }
}
