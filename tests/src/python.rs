//! Python's `deltalake`, as a second opinion on Delta tables.

use std::path::PathBuf;
use std::process::Command;

use tokio::sync::OnceCell;

use crate::folder::cache_folder;
use crate::{Process, find_program};

const SCRIPTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/python");

/// Runs `python/delta_peer.py` with nothing in its environment but `variables`, and gives the JSON lines it prints.
pub async fn delta_peer(arguments: &[&str], variables: &[(&str, String)]) -> Vec<serde_json::Value> {
    static PYTHON: OnceCell<PathBuf> = OnceCell::const_new();
    let mut command = Command::new(PYTHON.get_or_init(install).await);
    command.arg(format!("{SCRIPTS}/delta_peer.py")).args(arguments).env_clear().envs(variables.iter().cloned());
    let printed = Process::run(&mut command).await;
    printed.lines().filter(|line| !line.is_empty()).map(|line| serde_json::from_str(line).expect(line)).collect()
}

/// pip fetches the packages the first time.
async fn install() -> PathBuf {
    let home = cache_folder().join("python");
    if !home.join("bin/pip").exists() {
        let python = find_program("python3", &[], "Install Python 3.11 or later, with its `venv` module.");
        Process::run(Command::new(python).args(["-m", "venv"]).arg(&home)).await;
    }
    let requirements = format!("{SCRIPTS}/requirements.txt");
    Process::run(Command::new(home.join("bin/pip")).args(["install", "--quiet", "--requirement", &requirements])).await;
    home.join("bin/python")
}
