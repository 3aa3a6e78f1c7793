//! Finding PostgreSQL, which packages seldom put on `PATH`.

use std::path::{Path, PathBuf};
use std::process::Command;

use parking_lot::Mutex;

use crate::{conda, find_program, unprivileged};

/// Folders with one subfolder a version, and how those subfolders' names begin.
const INSTALLATIONS: &[(&str, &str)] = &[
    ("/usr/lib/postgresql", ""),
    ("/usr", "pgsql-"),
    ("/opt/homebrew/opt", "postgresql"),
    ("/usr/local/opt", "postgresql"),
    ("/Applications/Postgres.app/Contents/Versions", ""),
];

/// The programs of a major version from conda-forge. They are not in the cache folder, since `nobody` has to run them.
pub(super) fn fetched(major: u32) -> PathBuf {
    static FETCHING: Mutex<()> = Mutex::new(());
    let (_alone, home) = (FETCHING.lock(), std::env::temp_dir().join(format!("swiftwater-postgresql-{major}")));
    if !home.join("bin/postgres").exists() {
        conda::fetch(&format!("postgresql={major}"), &home);
    }
    home.join("bin")
}

/// One of the server's programs, from `folder` if there is one.
pub(super) fn program(name: &str, folder: Option<&Path>) -> Command {
    let mut command = Command::new(folder.map_or_else(|| installed(name), |folder| folder.join(name)));
    // The user's own `PG*` variables must not steer a test's server.
    unprivileged(&mut command).env_clear().env("PATH", std::env::var_os("PATH").unwrap_or_default()).env("LC_ALL", "C");
    command
}

/// From `PATH`, or else from the newest installation.
fn installed(name: &str) -> PathBuf {
    let mut folders: Vec<PathBuf> = INSTALLATIONS
        .iter()
        .flat_map(|&(parent, prefix)| {
            let entries = std::fs::read_dir(parent).into_iter().flatten().flatten();
            entries.filter(move |entry| entry.file_name().to_string_lossy().starts_with(prefix))
        })
        .map(|entry| entry.path().join("bin"))
        .collect();
    folders.sort();
    let newest_first: Vec<&Path> = folders.iter().rev().map(PathBuf::as_path).collect();
    let remedy = "The tests need the PostgreSQL server: `apt install postgresql` or `brew install postgresql`.";
    find_program(name, &newest_first, remedy)
}
