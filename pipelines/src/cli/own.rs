//! The same commands in a program of the user's own, whose pipeline is written in Rust.

use clap::Parser;
use swiftwater_engine::Result;

use super::terminal::print;
use super::{ClusterFlags, LogFlags, PreviewFlags, ReportFlags, RunFlags, SqlFlags, StateFlags, StatusFlags};
use crate::Pipeline;
use crate::stderr::start_logging;

/// A Swiftwater pipeline. With no command, it runs.
#[derive(Parser)]
#[command(args_conflicts_with_subcommands = true)]
struct OwnArguments {
    #[command(subcommand)]
    command: Option<OwnCommand>,
    #[command(flatten)]
    flags: RunFlags,
    #[command(flatten)]
    logs: LogFlags,
}

#[derive(clap::Subcommand)]
enum OwnCommand {
    /// Report every mistake in the pipeline, and print its plan. Moves no data
    Check(ClusterFlags),
    /// Print a flow's first rows. Touches no sink, checkpoint or consumer group
    Preview(PreviewFlags),
    /// Run the pipeline until Ctrl-C or SIGTERM
    Run(RunFlags),
    /// Ask a running pipeline how its flows are, and what holds them back
    Status(StatusFlags),
    /// Turn a `--progress` log into one HTML page
    Report(ReportFlags),
    /// List what the checkpoints hold, or query it with SQL. Changes nothing
    State(StateFlags),
    /// Run one batch query over the pipeline's tables, and print its rows. Changes nothing
    Sql(SqlFlags),
}

impl Pipeline {
    /// Obeys the program's arguments: `check`, `run` and other commands of `swiftwater`. With none, it runs.
    ///
    /// Ends the process after printing `--help`, or a mistake in the arguments.
    pub async fn cli(self) -> Result<()> {
        self.cli_from(std::env::args_os()).await
    }

    /// The same, for a program that has arguments of its own. The first of `arguments` is the program's name.
    pub async fn cli_from(mut self, arguments: impl IntoIterator<Item = impl Into<std::ffi::OsString>>) -> Result<()> {
        let OwnArguments { command, flags, logs } = OwnArguments::parse_from(arguments.into_iter().map(Into::into));
        start_logging(logs.log_format);
        match command.unwrap_or(OwnCommand::Run(flags)) {
            OwnCommand::Check(flags) => print(flags.check(&self).await?),
            OwnCommand::Preview(flags) => {
                let flow = flags.choose_flow(&self)?;
                flags.show(self.preview(&flow, flags.options()).await?)
            }
            OwnCommand::Status(flags) => flags.show().await,
            OwnCommand::Report(flags) => flags.write(),
            OwnCommand::State(flags) => flags.show(flags.read(&self).await?).await,
            OwnCommand::Sql(flags) => flags.show(&self).await,
            OwnCommand::Run(flags) => {
                flags.apply_to(&mut self)?;
                flags.run(self).await
            }
        }
    }
}
