//! Starting the JVM programs in `peers/`.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};

use super::{Engine, Places, Tuning};
use crate::in_repository;
use crate::measure::{Run, Setting};
use crate::options::Test;

pub fn build(peer: &str) -> Result<()> {
    ensure!(Command::new(script()).args(["build", peer]).status()?.success(), "cannot build the {peer} program");
    Ok(())
}

/// `Job.java` reads what is passed here.
pub fn command(peer: &str, run: &Run, places: &Places<'_>) -> Command {
    let Tuning { workers, amount: linger_ms } = run.tuning.unwrap_or(best_tuning(run));
    let test = if run.pace.schedule().is_some() { "latency" } else { "drain" };
    let mut command = Command::new(script());
    command.args([peer, run.workload.program(), test, &workers.to_string(), &linger_ms.to_string()]);
    command.current_dir(places.folder.path()).env("COMPRESSION", run.workload.shape.compression);
    match run.setting {
        Setting::Usual => &mut command,
        Setting::ExactlyOnce { interval_ms } => command.env("EXACTLY_ONCE_MS", interval_ms.to_string()),
        Setting::Distant => command.env("DISTANT", "true"),
    };
    if run.engine == Engine::FlinkRocksdb {
        command.env("ROCKSDB", "true");
    }
    if run.test == Test::BigState {
        command.env("HEAP", "-Xms4g -Xmx4g");
    }
    command
}

pub fn best_tuning(run: &Run) -> Tuning {
    let (workers, amount) = match (run.pace.schedule(), run.setting) {
        (None, _) => (2, 100),
        (_, Setting::ExactlyOnce { .. }) => (1, 5),
        (Some(schedule), _) if schedule.rate < 50_000 && run.test != Test::Steady => (1, 0),
        _ => (1, 1),
    };
    Tuning { workers, amount }
}

pub fn script() -> PathBuf {
    in_repository("benches/peers/run")
}
