//! `init --rust`: a Cargo project around the example `starter`, which is compiled whenever this crate's examples are.

use std::fs;
use std::path::{Path, PathBuf};

use swiftwater_engine::{Error, Result};

use super::quoted;

const MAIN: &str = include_str!("../../../examples/starter.rs");

/// The project's dependencies, and the folders that Cargo keeps beside a program.
const TAKEN_NAMES: [&str; 6] = ["swiftwater", "tokio", "build", "deps", "examples", "incremental"];

const NAME_THE_SOURCE: &str = "give `--repository` Swiftwater's git URL, with its scheme, or the folder of a clone";

/// Each file's path and text.
pub(super) fn files(folder: &Path, name: &str, repository: Option<String>) -> Result<Vec<(PathBuf, String)>> {
    if name.starts_with(|c: char| c.is_ascii_digit() || c == '-') || TAKEN_NAMES.contains(&name) {
        return Err(Error::invalid(format!("`{name}` cannot name a Cargo package"))
            .with_help(format!("start with a letter, and avoid `{}`", TAKEN_NAMES.join("`, `"))));
    }
    let (library, versions) = match repository {
        Some(url) if url.contains("://") => (format!("git = {}", quoted(url)), None),
        Some(copy) => by_path(Path::new(&copy))?,
        None => by_path(&built_from()?)?,
    };
    let files = [
        ("Cargo.toml", manifest(name, &library)),
        ("src/main.rs", MAIN.to_owned()),
        (".gitignore", "/target\n/checkpoints\n".to_owned()),
    ];
    let lock = versions.map(|text| ("Cargo.lock", text));
    Ok(files.into_iter().chain(lock).map(|(file, text)| (folder.join(file), text)).collect())
}

fn built_from() -> Result<PathBuf> {
    let repository = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("");
    // Cargo marks the checkouts in its cache, and deletes them when they have gone unused for a while.
    if repository.join(".cargo-ok").exists() {
        let problem = "this program was built in Cargo's cache, which is too short-lived for a project to depend on";
        return Err(Error::invalid(problem).with_help(NAME_THE_SOURCE));
    }
    Ok(repository)
}

/// The dependency on a copy of the repository, and its lock file: the versions that Swiftwater is tested with.
fn by_path(repository: &Path) -> Result<(String, Option<String>)> {
    let missing = |cause| {
        Error::invalid(format!("cannot find Swiftwater's source in {}: {cause}", repository.display()))
            .with_help(NAME_THE_SOURCE)
    };
    let library = repository.join("pipelines").canonicalize().map_err(missing)?;
    let versions = fs::read_to_string(repository.join("Cargo.lock")).map_err(missing)?;
    Ok((format!("path = {}", quoted(library.to_string_lossy())), Some(versions)))
}

fn manifest(name: &str, library: &str) -> String {
    format!(
        r#"[package]
name = "{name}"
version = "0.1.0"
edition = "2024"

[dependencies]
swiftwater = {{ {library} }}
tokio = {{ version = "1", features = ["macros", "rt-multi-thread"] }}

# The project stands alone, even inside the folder of another.
[workspace]
"#
    )
}
