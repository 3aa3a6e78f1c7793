//! What comes from PyPI: `deltalake`, as a second opinion on Delta tables, and ADBC drivers.

use std::path::{Path, PathBuf};
use std::process::Command;

use tokio::sync::OnceCell;

use crate::folder::cache_folder;
use crate::{Process, find_program};

const SCRIPTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/python");

/// Runs `python/delta_peer.py` with nothing in its environment but `variables`, and gives the JSON lines it prints.
pub async fn delta_peer(arguments: &[&str], variables: &[(&str, String)]) -> Vec<serde_json::Value> {
    let mut command = Command::new(python().await);
    command.arg(format!("{SCRIPTS}/delta_peer.py")).args(arguments).env_clear().envs(variables.iter().cloned());
    let printed = Process::run(&mut command).await;
    printed.lines().filter(|line| !line.is_empty()).map(|line| serde_json::from_str(line).expect(line)).collect()
}

/// The library in the package `adbc-driver-<name>`. It is found without being loaded.
pub async fn adbc_driver(name: &str) -> PathBuf {
    let ask = "import sysconfig; print(sysconfig.get_path('platlib'))";
    let packages = Process::run(Command::new(python().await).args(["-c", ask])).await;
    Path::new(packages.trim()).join(format!("adbc_driver_{name}/libadbc_driver_{name}.so"))
}

/// An interpreter that has the packages in `python/requirements.txt`.
pub async fn python() -> &'static Path {
    static PYTHON: OnceCell<PathBuf> = OnceCell::const_new();
    PYTHON.get_or_init(install).await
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
