//! The command line: the `swiftwater` program, and the same commands for a pipeline written in Rust.

mod demo;
mod init;
mod progress;
mod run;
mod state;
mod terminal;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use demo::DemoFlags;
use run::RunFlags;
use state::StateFlags;
use swiftwater_engine::{Error, Result};
use terminal::{note, print};

use crate::Pipeline;
use crate::file::PipelineFile;
use crate::pipeline::log_to_stderr;

/// Stream processing for Kafka and Postgres that reacts in milliseconds.
#[derive(Parser)]
#[command(name = "swiftwater", version)]
enum Command {
    /// Run a live pipeline on a simulated broker, and show its latency
    Demo(DemoFlags),
    /// Write a starter pipeline to NAME.toml
    Init {
        /// The pipeline's name
        name: String,
    },
    /// Report every mistake in a pipeline file, and print its plan. Moves no data
    Check {
        /// The pipeline file
        file: PathBuf,
    },
    /// Run a pipeline file until Ctrl-C or SIGTERM
    Run {
        /// The pipeline file
        file: PathBuf,
        #[command(flatten)]
        flags: RunFlags,
    },
    /// List what a pipeline's checkpoints hold, or query it with SQL. Changes nothing
    State {
        /// The pipeline file
        file: PathBuf,
        #[command(flatten)]
        flags: StateFlags,
    },
}

/// The whole of the `swiftwater` program.
pub fn main() -> ExitCode {
    let command = Command::parse();
    log_to_stderr();
    let outcome = tokio::runtime::Runtime::new().map_err(Error::internal).and_then(|runtime| {
        let outcome = runtime.block_on(command.execute());
        // A client that is still saying goodbye to a lost broker must not hold up the exit.
        runtime.shutdown_background();
        outcome
    });
    outcome.map_err(|error| note(format!("error: {error}"))).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

impl Command {
    async fn execute(self) -> Result<()> {
        match self {
            Self::Demo(flags) => demo::demo(flags).await,
            Self::Init { name } => init::init(&name),
            Self::Check { file } => {
                let (file, pipeline) = PipelineFile::load(&file).await?;
                print(pipeline.check().await.map_err(|error| file.point_at(error))?)
            }
            Self::Run { file, flags } => {
                let (file, mut pipeline) = PipelineFile::load(&file).await?;
                let options = flags.apply_to(&mut pipeline)?;
                pipeline.run_with(options).await.map_err(|error| file.explain_failure(error))
            }
            Self::State { file, flags } => {
                let (file, pipeline) = PipelineFile::load(&file).await?;
                flags.show(flags.read(&pipeline).await.map_err(|error| file.explain_failure(error))?).await
            }
        }
    }
}

/// A Swiftwater pipeline. With no command, it runs.
#[derive(Parser)]
#[command(args_conflicts_with_subcommands = true)]
struct OwnArguments {
    #[command(subcommand)]
    command: Option<OwnCommand>,
    #[command(flatten)]
    flags: RunFlags,
}

#[derive(clap::Subcommand)]
enum OwnCommand {
    /// Report every mistake in the pipeline, and print its plan. Moves no data
    Check,
    /// Run the pipeline until Ctrl-C or SIGTERM
    Run(RunFlags),
    /// List what the checkpoints hold, or query it with SQL. Changes nothing
    State(StateFlags),
}

impl Pipeline {
    /// Obeys the program's arguments: `check`, `run` or `state`, with the flags of `swiftwater`. With none, it runs.
    ///
    /// Ends the process after printing `--help`, or a mistake in the arguments.
    pub async fn cli(self) -> Result<()> {
        self.cli_from(std::env::args_os()).await
    }

    /// The same, for a program that has arguments of its own. The first of `arguments` is the program's name.
    pub async fn cli_from(mut self, arguments: impl IntoIterator<Item = impl Into<std::ffi::OsString>>) -> Result<()> {
        let OwnArguments { command, flags } = OwnArguments::parse_from(arguments.into_iter().map(Into::into));
        log_to_stderr();
        match command.unwrap_or(OwnCommand::Run(flags)) {
            OwnCommand::Check => print(self.check().await?),
            OwnCommand::State(flags) => flags.show(flags.read(&self).await?).await,
            OwnCommand::Run(flags) => {
                let options = flags.apply_to(&mut self)?;
                self.run_with(options).await
            }
        }
    }
}
