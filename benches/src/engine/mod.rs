//! The programs under test, and how each is started.

mod ours;
pub mod peers;
mod pipeline_file;
mod tuning;

use std::fmt;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use clap::ValueEnum;
pub use ours::Binaries;
pub use pipeline_file::PipelineFile;
use swiftwater_tests::{Folder, free_port};
pub use tuning::Tuning;

use crate::input::Shape;
use crate::measure::{Pace, Run, Setting};
use crate::servers::Servers;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Engine {
    Swiftwater,
    /// The same pipeline through the Rust API.
    SwiftwaterRust,
    /// With its metrics and its dashboard's data read every second.
    SwiftwaterWatched,
    /// With no checkpoints.
    SwiftwaterUnsaved,
    Relay,
    Bare,
    Spark,
    Flink,
    FlinkRocksdb,
    Streams,
}

impl Engine {
    /// The JVM program in `peers/` that it is.
    fn peer(self) -> Option<&'static str> {
        match self {
            Self::Spark => Some("spark"),
            Self::Flink | Self::FlinkRocksdb => Some("flink"),
            Self::Streams => Some("streams"),
            _ => None,
        }
    }

    pub fn is_peer(self) -> bool {
        self.peer().is_some()
    }

    /// Fetches and compiles a peer, so that no run's clock includes that.
    pub fn prepare(self) -> Result<()> {
        self.peer().map_or(Ok(()), peers::build)
    }
}

impl fmt::Display for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}

/// Where one run reads, writes and keeps its checkpoints.
pub struct Places<'a> {
    pub servers: &'a Servers,
    /// The broker's address as the engine is told it.
    brokers: &'a str,
    pub input: &'a str,
    pub output: &'a str,
    /// Where a watched engine listens.
    pub dashboard: String,
    folder: Folder,
}

impl<'a> Places<'a> {
    pub fn new(servers: &'a Servers, setting: Setting, input: &'a str, output: &'a str) -> Result<Self> {
        let brokers = match setting {
            Setting::Distant => servers.distant_brokers.as_deref().context("--brokers needs --distant-brokers here")?,
            _ => servers.broker.brokers(),
        };
        let dashboard = format!("127.0.0.1:{}", free_port());
        Ok(Self { servers, brokers, input, output, dashboard, folder: Folder::new("run") })
    }

    pub fn storage(&self) -> PathBuf {
        self.folder.path().join("storage")
    }

    /// Where Swiftwater keeps the state that does not fit in memory.
    pub fn spill(&self) -> PathBuf {
        self.folder.path().join("spill")
    }

    /// Where Swiftwater writes its own reports.
    pub fn progress(&self) -> PathBuf {
        self.folder.path().join("progress.jsonl")
    }

    /// The variables that the files in `examples/` use. The peers read the same.
    pub fn environment(&self, shape: &Shape) -> Vec<(&'static str, String)> {
        let merchants = self.folder.write("merchants.csv", shape.merchants_csv());
        let mut variables = vec![
            ("BROKERS", self.brokers.to_owned()),
            ("IN", self.input.to_owned()),
            ("OUT", self.output.to_owned()),
            ("STORAGE", self.storage().display().to_string()),
            ("MERCHANTS", merchants.display().to_string()),
        ];
        variables.extend(self.servers.database_url.clone().map(|url| ("DATABASE_URL", url)));
        variables
    }
}

/// Swiftwater runs on its defaults. The others get the best settings found for the test.
pub fn command(run: &Run, places: &Places<'_>, binaries: &Binaries) -> Result<Command> {
    let mut command = match (run.engine, run.engine.peer()) {
        (_, Some(peer)) => peers::command(peer, run, places),
        (Engine::Relay, _) => relay(run, places)?,
        (Engine::Bare, _) => bare(run, places)?,
        _ => ours::command(run, places, binaries)?,
    };
    // What a killed JVM leaves in its temporary folder goes with the run's.
    command.envs(places.environment(run.workload.shape)).env("TMPDIR", places.folder.path());
    Ok(command)
}

fn relay(run: &Run, places: &Places<'_>) -> Result<Command> {
    let (mut command, linger_ms) = (Command::new(std::env::current_exe()?), peers::best_tuning(run).amount);
    command.args(["relay", places.brokers, places.input, places.output, &linger_ms.to_string()]);
    Ok(command)
}

fn bare(run: &Run, places: &Places<'_>) -> Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args(["bare", places.servers.database_url.as_deref().context("no database")?, places.output]);
    match (run.pace, run.tuning) {
        (Pace::Drain { rows }, Some(tuning)) => command.args(["make", &rows.to_string(), &tuning.to_string()]),
        _ => command.args(["follow", places.brokers, places.input]),
    };
    Ok(command)
}
