//! The flags of `run`.

use std::path::PathBuf;

use swiftwater_engine::Result;

use super::cluster::ClusterFlags;
use super::progress::{ProgressFile, ProgressLines};
use super::terminal::note;
use crate::{Pipeline, RunOptions};

#[derive(clap::Args)]
pub(super) struct RunFlags {
    /// Read what the sources hold now, checkpoint and exit
    #[arg(long, conflicts_with = "cluster")]
    available_now: bool,
    /// Append each progress report to this file, as one line of JSON
    #[arg(long, value_name = "PATH")]
    progress: Option<PathBuf>,
    /// Discard the checkpoints and the pipeline's own tables, and start again. What the sinks already hold stays there
    #[arg(long)]
    full_refresh: bool,
    /// The same for these tables or flows alone, and for what is made from them
    #[arg(long, value_name = "NAMES", value_delimiter = ',', conflicts_with = "full_refresh")]
    full_refresh_of: Vec<String>,
    /// Serve the dashboard and metrics here, such as 4040. Beyond loopback, it needs SWIFTWATER_TOKEN
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
    #[command(flatten)]
    copies: ClusterFlags,
}

impl RunFlags {
    /// Adds the listeners that the flags ask for.
    pub(super) fn apply_to(&self, pipeline: &mut Pipeline) -> Result<()> {
        if let Some(address) = &self.listen {
            pipeline.listen(address);
            // Here, so that a mistake in the flag is not blamed on a line of the file.
            pipeline.server.check().map_err(|error| error.context("`--listen`"))?;
        }
        pipeline.server.announce = Some(|url| note(format!("dashboard: {url}")));
        pipeline.announce_job = note;
        if let Some(path) = &self.progress {
            pipeline.add_listener(ProgressFile::open(path)?);
        }
        pipeline.full_refresh_of(self.full_refresh_of.iter().map(|name| name.trim()))?;
        pipeline.add_listener(ProgressLines);
        Ok(())
    }

    pub(super) async fn run(self, pipeline: Pipeline) -> Result<()> {
        let Self { available_now, full_refresh, .. } = self;
        match self.copies.options(full_refresh) {
            Some(options) => pipeline.run_in_cluster(options).await,
            None => pipeline.run_with(RunOptions { available_now, full_refresh }).await,
        }
    }
}
