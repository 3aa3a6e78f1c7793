//! `swiftwater init`: a first pipeline, as a file or as a Cargo project.

mod project;
mod sample;
mod topic;

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use swiftwater_engine::{Error, Result};
use topic::TopicFlags;

use super::terminal::print;

const STARTER: &str = include_str!("starter.toml");

#[derive(clap::Args)]
pub(super) struct InitFlags {
    /// The pipeline's name, which may have folders before it
    name: String,
    #[command(flatten)]
    topic: TopicFlags,
    /// Write a Cargo project to the folder NAME
    #[arg(long, conflicts_with = "from_topic")]
    rust: bool,
    /// Swiftwater's source, as a folder or a git URL [default: the folder that this program was built from]
    #[arg(long, value_name = "FOLDER|URL", requires = "rust")]
    repository: Option<String>,
}

pub(super) async fn init(InitFlags { name, topic, rust, repository }: InitFlags) -> Result<()> {
    let path = name.strip_suffix(".toml").unwrap_or(&name);
    let pipeline = path.rsplit(std::path::is_separator).next().unwrap_or_default();
    if pipeline.is_empty() || !pipeline.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c)) {
        return Err(Error::invalid(format!("`{path}` cannot name a pipeline"))
            .with_help("use letters, digits, `_` and `-`, as in `swiftwater init payments`"));
    }
    if rust {
        let files = project::files(Path::new(path), pipeline, repository)?;
        files.iter().try_for_each(|(file, _)| require_absent(file))?;
        files.iter().try_for_each(|(file, text)| write_new(file, text))?;
        return print(format!("Wrote a Cargo project to {path}. Run it with:\n\n    cd {path} && cargo run"));
    }
    let file = format!("{path}.toml");
    require_absent(Path::new(&file))?;
    let (text, next) = match topic.propose(pipeline).await? {
        Some(text) => (text, format!("Check its schema, and see its rows with:\n\n    swiftwater preview {file}")),
        None => (STARTER.replace("{name}", pipeline), format!("Run it with:\n\n    swiftwater run {file}")),
    };
    write_new(Path::new(&file), &text)?;
    print(format!("Wrote {file}. {next}"))
}

fn require_absent(file: &Path) -> Result<()> {
    if file.symlink_metadata().is_err() {
        return Ok(());
    }
    Err(Error::invalid(format!("{} already exists", file.display()))
        .with_help("choose another name, or delete that file"))
}

fn write_new(file: &Path, text: &str) -> Result<()> {
    let write = || {
        file.parent().map_or(Ok(()), fs::create_dir_all)?;
        File::create_new(file)?.write_all(text.as_bytes())
    };
    write().map_err(|cause| Error::external(format!("cannot write {}: {cause}", file.display())))
}

/// `text` as a TOML string.
fn quoted(text: impl Into<String>) -> toml::Value {
    toml::Value::String(text.into())
}
