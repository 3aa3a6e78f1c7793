//! The flags of `run`.

use std::path::PathBuf;

use swiftwater_engine::{Error, Result};

use super::progress::{ProgressFile, ProgressLines};
use crate::{Pipeline, RunOptions};

#[derive(clap::Args)]
pub(super) struct RunFlags {
    /// Read what the sources hold now, checkpoint and exit
    #[arg(long)]
    available_now: bool,
    /// Append each progress report to this file, as one line of JSON
    #[arg(long, value_name = "PATH")]
    progress: Option<PathBuf>,
    /// Discard the checkpoints and start again. What the sinks already hold stays there
    #[arg(long)]
    full_refresh: bool,
    #[arg(long, value_name = "ADDR", hide = true)]
    listen: Option<String>,
}

impl RunFlags {
    /// Adds the listeners that the flags ask for, and gives what is left for the start.
    pub(super) fn apply_to(self, pipeline: &mut Pipeline) -> Result<RunOptions> {
        if self.listen.is_some() {
            return Err(Error::invalid("`--listen` is not supported yet")
                .with_help("`--progress PATH` writes the same figures to a file"));
        }
        if let Some(path) = &self.progress {
            pipeline.add_listener(ProgressFile::open(path)?);
        }
        pipeline.add_listener(ProgressLines);
        Ok(RunOptions { available_now: self.available_now, full_refresh: self.full_refresh })
    }
}
