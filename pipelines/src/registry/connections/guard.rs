//! Keeps a pipeline file from reading a secret where its connection does, whether or not it uses that connection.

use std::path::{Path, PathBuf};

use swiftwater_engine::{Error, Result};

use super::Connection;
use crate::file::Reference;

/// Where Linux shows every process's environment as a file.
const PROCESSES: &str = "/proc";

#[derive(Default)]
pub(crate) struct Guard {
    /// Each with the name of its connection.
    variables: Vec<(String, String)>,
    /// With links followed.
    files: Vec<PathBuf>,
}

impl Guard {
    pub(super) fn new(file: &Path, connections: &[Connection]) -> Self {
        let (mut variables, mut files) = (Vec::new(), vec![file.to_owned(), PROCESSES.into()]);
        for connection in connections {
            files.extend(connection.key_files().map(|file| connection.folder.join(file)).filter(|file| file.is_file()));
            for reference in connection.references() {
                match reference {
                    Reference::Variable(name) => variables.push((name.to_owned(), connection.name.clone())),
                    Reference::File(file) => files.push(connection.folder.join(file)),
                }
            }
        }
        Self { variables, files: files.iter().filter_map(|file| file.canonicalize().ok()).collect() }
    }

    pub(crate) fn check_reference(&self, reference: Reference) -> Result<()> {
        let Reference::Variable(name) = reference else { return Ok(()) };
        match self.variables.iter().find(|(variable, _)| variable == name) {
            Some((_, connection)) => {
                Err(Error::invalid(format!("the variable `{name}` holds a secret of connection `{connection}`"))
                    .with_help(format!("write `connection = \"{connection}\"`, or use another variable")))
            }
            None => Ok(()),
        }
    }

    /// Any option may name a file to some connector. Only `path` reads all that is in a folder or matches a pattern.
    pub(crate) fn check_value(&self, option: &str, value: &str) -> Result<()> {
        let is_path = option.eq_ignore_ascii_case("path");
        let is_fixed = |part: &&std::ffi::OsStr| !is_path || !part.to_string_lossy().contains(['*', '?', '[']);
        let place: PathBuf =
            Path::new(value.strip_prefix("file:").unwrap_or(value)).iter().take_while(is_fixed).collect();
        let Ok(place) = Path::new(".").join(place).canonicalize() else { return Ok(()) };
        if self.files.iter().any(|file| place.starts_with(file) || is_path && file.starts_with(&place)) {
            return Err(Error::invalid("it leads to the file of connections or to one of their secrets")
                .with_help("keep data in a folder apart from them"));
        }
        Ok(())
    }
}
