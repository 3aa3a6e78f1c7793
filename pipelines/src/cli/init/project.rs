//! `init --rust`: a Cargo project around the example `starter`, which is compiled whenever this crate's examples are.

use std::fs;
use std::path::{Path, PathBuf};

use swiftwater_engine::{Error, Result};

use super::quoted;

const MAIN: &str = include_str!("../../../examples/starter.rs");

/// The project's dependencies, and the folders that Cargo keeps beside a program.
const TAKEN_NAMES: [&str; 6] = ["swiftwater", "tokio", "build", "deps", "examples", "incremental"];

/// Each file's path and text.
pub(super) fn files(folder: &Path, name: &str, repository: Option<PathBuf>) -> Result<Vec<(PathBuf, String)>> {
    if name.starts_with(|c: char| c.is_ascii_digit() || c == '-') || TAKEN_NAMES.contains(&name) {
        return Err(Error::invalid(format!("`{name}` cannot name a Cargo package"))
            .with_help(format!("start with a letter, and avoid `{}`", TAKEN_NAMES.join("`, `"))));
    }
    let repository = repository.unwrap_or_else(|| Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(""));
    let missing = |cause| {
        Error::invalid(format!("cannot find Swiftwater's source in {}: {cause}", repository.display()))
            .with_help("the project depends on it by path, so give `--repository` the folder of a copy")
    };
    let library = repository.join("pipelines").canonicalize().map_err(missing)?;
    // The project starts from the versions that Swiftwater is tested with.
    let versions = fs::read_to_string(repository.join("Cargo.lock")).map_err(missing)?;
    let files = [
        ("Cargo.toml", manifest(name, &library)),
        ("Cargo.lock", versions),
        ("src/main.rs", MAIN.to_owned()),
        (".gitignore", "/target\n/checkpoints\n".to_owned()),
    ];
    Ok(files.map(|(file, text)| (folder.join(file), text)).into())
}

fn manifest(name: &str, library: &Path) -> String {
    format!(
        r#"[package]
name = "{name}"
version = "0.1.0"
edition = "2024"

[dependencies]
swiftwater = {{ path = {library} }}
tokio = {{ version = "1", features = ["macros", "rt-multi-thread"] }}

# The project stands alone, even inside the folder of another.
[workspace]
"#,
        library = quoted(library.to_string_lossy())
    )
}
