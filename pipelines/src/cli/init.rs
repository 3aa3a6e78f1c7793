//! `swiftwater init`: a first pipeline that needs no other system.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::Path;

use swiftwater_engine::{Error, Result};

use super::terminal::print;

const STARTER: &str = include_str!("starter.toml");

/// Writes `NAME.toml`. The name may have folders before it, and the extension after it.
pub(super) fn init(name: &str) -> Result<()> {
    let name = name.strip_suffix(".toml").unwrap_or(name);
    let pipeline = name.rsplit(std::path::is_separator).next().unwrap_or_default();
    if pipeline.is_empty() || !pipeline.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c)) {
        return Err(Error::invalid(format!("`{name}` cannot name a pipeline"))
            .with_help("use letters, digits, `_` and `-`, as in `swiftwater init payments`"));
    }
    let file = format!("{name}.toml");
    let unwritable = |cause| Error::external(format!("cannot write {file}: {cause}"));
    Path::new(&file).parent().map_or(Ok(()), fs::create_dir_all).map_err(unwritable)?;
    match File::create_new(&file).and_then(|mut new| new.write_all(STARTER.replace("{name}", pipeline).as_bytes())) {
        Ok(()) => print(format!("Wrote {file}. Run it with:\n\n    swiftwater run {file}")),
        Err(cause) if cause.kind() == ErrorKind::AlreadyExists => {
            Err(Error::invalid(format!("{file} already exists")).with_help("choose another name, or delete that file"))
        }
        Err(cause) => Err(unwritable(cause)),
    }
}
