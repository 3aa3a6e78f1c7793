//! The command line: the `swiftwater` program, and the same commands for a pipeline written in Rust.

mod backlog;
mod cluster;
mod copies;
mod demo;
mod feed;
mod init;
mod own;
mod preview;
mod progress;
mod report;
mod rows;
mod run;
mod sql;
mod state;
mod status;
mod terminal;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use clap_complete::Shell;
use cluster::ClusterFlags;
use demo::DemoFlags;
use feed::FeedCommand;
use init::InitFlags;
use preview::PreviewFlags;
use report::ReportFlags;
use run::RunFlags;
use sql::SqlFlags;
use state::StateFlags;
use status::StatusFlags;
use swiftwater_engine::{Error, Result};
use terminal::print;

use crate::Format;
use crate::file::PipelineFile;
use crate::registry::Registry;
use crate::stderr::{LogFormat, note_failure, start_logging};

/// Stream processing for Kafka and Postgres that reacts in milliseconds.
#[derive(Parser)]
#[command(name = "swiftwater", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// The file of named connections [default: $SWIFTWATER_CONNECTIONS, or swiftwater/connections.toml in your settings]
    #[arg(long, global = true, value_name = "FILE", display_order = 899)]
    connections: Option<PathBuf>,
    #[command(flatten)]
    logs: LogFlags,
}

#[derive(clap::Args)]
struct LogFlags {
    /// How to write logs, progress lines and errors to standard error
    #[arg(long, global = true, value_name = "FORMAT", value_enum, default_value_t, display_order = 900)]
    log_format: LogFormat,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Run a live pipeline on a simulated broker, and show its latency
    Demo(DemoFlags),
    /// Write a starter pipeline to NAME.toml, or a Cargo project
    Init(InitFlags),
    /// Report every mistake in a pipeline file, and print its plan. Moves no data
    Check {
        /// The pipeline file
        file: PathBuf,
        #[command(flatten)]
        flags: ClusterFlags,
    },
    /// Print a flow's first rows. Touches no sink, checkpoint or consumer group
    Preview {
        /// The pipeline file
        file: PathBuf,
        #[command(flatten)]
        flags: PreviewFlags,
    },
    /// Print the script that completes these commands in a shell
    Completions {
        /// The shell
        shell: Shell,
    },
    /// Run a pipeline file until Ctrl-C or SIGTERM
    Run {
        /// The pipeline file
        file: PathBuf,
        #[command(flatten)]
        flags: RunFlags,
    },
    /// Ask a running pipeline how its flows are, and what holds them back
    Status(StatusFlags),
    /// Turn a `--progress` log into one HTML page
    Report(ReportFlags),
    /// List what a pipeline's checkpoints hold, or query it with SQL. Changes nothing
    State {
        /// The pipeline file
        file: PathBuf,
        #[command(flatten)]
        flags: StateFlags,
    },
    /// Run one batch query over a pipeline file's tables, and print its rows. Changes nothing
    Sql {
        /// The pipeline file
        file: PathBuf,
        #[command(flatten)]
        flags: SqlFlags,
    },
    /// Keep the history of a Postgres schema's tables in Delta
    #[command(subcommand)]
    Feed(FeedCommand),
}

/// The whole of the `swiftwater` program.
pub fn main() -> ExitCode {
    main_with([])
}

/// The same program, whose pipeline files can also name `formats`.
pub fn main_with(formats: impl IntoIterator<Item = Format>) -> ExitCode {
    let Arguments { command, connections, logs } = Arguments::parse();
    start_logging(logs.log_format);
    let outcome = tokio::runtime::Runtime::new().map_err(Error::internal).and_then(|runtime| {
        let mut registry = Registry::default().with_connections(connections);
        formats.into_iter().try_for_each(|format| registry.add(format))?;
        let outcome = runtime.block_on(command.execute(registry));
        // Connectors may clear up after themselves, but one that waits for a lost server must not hold up the exit.
        runtime.shutdown_timeout(std::time::Duration::from_secs(1));
        outcome
    });
    outcome.map_err(|error| note_failure(&error)).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

impl Command {
    async fn execute(self, registry: Registry) -> Result<()> {
        match self {
            Self::Demo(flags) => demo::demo(flags).await,
            Self::Init(flags) => init::init(flags).await,
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Arguments::command(), "swiftwater", &mut script);
                print(String::from_utf8_lossy(&script).trim_end())
            }
            Self::Preview { file, flags } => {
                let (file, pipeline) = PipelineFile::load(&file, registry).await?;
                let flow = flags.choose_flow(&pipeline)?;
                flags.show(pipeline.preview(&flow, flags.options()).await.map_err(|error| file.explain_failure(error))?)
            }
            Self::Feed(command) => command.execute().await,
            Self::Check { file, flags } => {
                let (file, pipeline) = PipelineFile::load(&file, registry).await?;
                print(flags.check(&pipeline).await.map_err(|error| file.point_at(error))?)
            }
            Self::Run { file, flags } => {
                let (file, mut pipeline) = PipelineFile::load(&file, registry).await?;
                flags.apply_to(&mut pipeline)?;
                flags.run(pipeline).await.map_err(|error| file.explain_failure(error))
            }
            Self::Status(flags) => flags.show().await,
            Self::Report(flags) => flags.write(),
            Self::Sql { file, flags } => flags.show(&PipelineFile::load_tables(&file, registry).await?).await,
            Self::State { file, flags } => {
                let (file, pipeline) = PipelineFile::load(&file, registry).await?;
                flags.show(flags.read(&pipeline).await.map_err(|error| file.explain_failure(error))?).await
            }
        }
    }
}
