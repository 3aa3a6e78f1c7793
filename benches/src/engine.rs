//! The programs under test, and how each is started.

use std::fmt;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};
use swiftwater_tests::Folder;

use crate::in_repository;
use crate::input::merchants_csv;
use crate::measure::{Pace, Run};
use crate::servers::Servers;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Engine {
    Swiftwater,
    Relay,
    Bare,
    Spark,
    Flink,
    Streams,
}

impl Engine {
    /// Whether it is one of the JVM programs in `peers/`.
    pub fn is_peer(self) -> bool {
        matches!(self, Self::Spark | Self::Flink | Self::Streams)
    }

    /// Fetches and compiles a peer, so that no run's clock includes that.
    pub fn prepare(self) -> Result<()> {
        if self.is_peer() {
            let status = peers().args(["build", &self.to_string()]).status()?;
            ensure!(status.success(), "cannot build the {self} program");
        }
        Ok(())
    }
}

impl fmt::Display for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}

/// The builds of Swiftwater to measure.
#[derive(Args, Default)]
pub struct Binaries {
    /// The binary that runs pipeline files [default: the one beside the harness]
    #[arg(long)]
    swiftwater: Option<PathBuf>,

    /// The program in `flows/` [default: the one beside the harness]
    #[arg(long)]
    flows: Option<PathBuf>,
}

/// Where one run reads, writes and keeps its checkpoints.
pub struct Places<'a> {
    pub servers: &'a Servers,
    pub input: &'a str,
    pub output: &'a str,
    pub folder: Folder,
}

impl Places<'_> {
    /// The variables that the files in `examples/` use. The peers read the same.
    pub fn environment(&self) -> Vec<(&'static str, String)> {
        let merchants = self.folder.write("merchants.csv", merchants_csv());
        let mut variables = vec![
            ("BROKERS", self.servers.broker.brokers().to_owned()),
            ("IN", self.input.to_owned()),
            ("OUT", self.output.to_owned()),
            ("STORAGE", self.folder.path().join("storage").display().to_string()),
            ("MERCHANTS", merchants.display().to_string()),
        ];
        variables.extend(self.servers.database_url.clone().map(|url| ("DATABASE_URL", url)));
        variables
    }
}

/// Swiftwater runs on its defaults. The others get the best settings found for the test.
pub fn command(run: &Run, places: &Places<'_>, binaries: &Binaries) -> Result<Command> {
    let (test, parallelism, linger_ms) = match run.pace {
        Pace::Steady { rate: ..50_000, .. } => ("latency", "1", "0"),
        Pace::Steady { .. } => ("latency", "1", "1"),
        _ => ("drain", "2", "100"),
    };
    let harness = std::env::current_exe()?;
    let mut command = Command::new(&harness);
    let ours = |given: &Option<PathBuf>, name: &str, flag: &str| {
        let binary = given.clone().unwrap_or_else(|| harness.with_file_name(name));
        ensure!(binary.is_file(), "{} does not exist; build it, or pass {flag}", binary.display());
        Ok(Command::new(binary))
    };
    let brokers = places.servers.broker.brokers();
    match run.engine {
        Engine::Swiftwater if !run.workload.flow.is_empty() => {
            command = ours(&binaries.flows, "swiftwater-bench-flows", "--flows")?;
            command.args(run.workload.flow);
        }
        Engine::Swiftwater => {
            command = ours(&binaries.swiftwater, "swiftwater", "--swiftwater")?;
            command.arg("run").arg(in_repository(&format!("examples/{}.toml", run.workload.name)));
        }
        Engine::Relay => {
            command.args(["relay", brokers, places.input, places.output, linger_ms]);
        }
        Engine::Bare => {
            command.args(["bare", places.servers.database_url.as_deref().context("no database")?, places.output]);
            match (run.pace, run.tuning) {
                (Pace::Drain { rows }, Some(tuning)) => command.args(["make", &rows.to_string(), &tuning.to_string()]),
                _ => command.args(["follow", brokers, places.input]),
            };
        }
        Engine::Spark | Engine::Flink | Engine::Streams => {
            command = peers();
            command.current_dir(places.folder.path());
            command.args([&run.engine.to_string(), run.workload.name, test, parallelism, linger_ms]);
        }
    }
    // What a killed JVM leaves in its temporary folder goes with the run's.
    command.envs(places.environment()).env("TMPDIR", places.folder.path());
    Ok(command)
}

fn peers() -> Command {
    Command::new(in_repository("benches/peers/run"))
}
