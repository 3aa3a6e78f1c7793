//! Starting Swiftwater: from a pipeline file, or as the Rust program in `flows/`.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};
use clap::Args;

use super::{Engine, PipelineFile, Places};
use crate::measure::{Run, Setting};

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

pub fn command(run: &Run, places: &Places<'_>, binaries: &Binaries) -> Result<Command> {
    let workload = run.workload;
    if run.engine == Engine::SwiftwaterRust || !workload.flow.is_empty() {
        let mut command = binary(&binaries.flows, "swiftwater-bench-flows", "--flows")?;
        command.args(if workload.flow.is_empty() { std::slice::from_ref(&workload.name) } else { workload.flow });
        return Ok(command);
    }
    let mut command = binary(&binaries.swiftwater, "swiftwater", "--swiftwater")?;
    command.arg("run").arg(places.folder.write("pipeline.toml", pipeline_file(run)?.to_string()));
    command.arg("--progress").arg(places.progress());
    if run.engine == Engine::SwiftwaterWatched {
        command.args(["--listen", &places.dashboard]);
    }
    Ok(command)
}

fn pipeline_file(run: &Run) -> Result<PipelineFile> {
    let (mut file, shape) = (PipelineFile::example(run.workload.program())?, run.workload.shape);
    (run.workload.edit)(&mut file, shape);
    if let Setting::ExactlyOnce { interval_ms } = run.setting {
        file.set("sinks", "delivery", "exactly_once");
        file.set("flows", "interval", format!("{interval_ms} ms"));
    }
    if run.engine == Engine::SwiftwaterUnsaved {
        file.remove_storage();
    }
    Ok(file)
}

fn binary(given: &Option<PathBuf>, name: &str, flag: &str) -> Result<Command> {
    let binary = given.clone().unwrap_or(crate::beside_harness(name)?);
    ensure!(binary.is_file(), "{} does not exist; build it, or pass {flag}", binary.display());
    Ok(Command::new(binary))
}
