//! Which files a path means: those in a folder, or those that fit a glob.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use swiftwater_engine::{Error, Location, Result};

use crate::formats::text::unreadable;

/// What programs call a file while they write it.
const UNFINISHED: [&str; 5] = [".tmp", ".part", ".partial", ".crdownload", "~"];

#[derive(Clone)]
pub(super) struct Pattern {
    folder: PathBuf,
    glob: String,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Listed {
    pub modified: SystemTime,
    /// From the folder on.
    pub name: String,
    pub size: u64,
}

impl Pattern {
    pub fn new(path: &str) -> Result<Self> {
        if Location::parse("path", Path::new(path))?.is_remote() {
            return Err(Error::invalid("a stream of files is read from a local folder, not from an object store"));
        }
        let path = std::path::absolute(path).map_err(|cause| unreadable(Path::new(path), cause))?;
        let folder = path.ancestors().find(|folder| folder.is_dir()).expect("the root is a folder");
        let rest = path.strip_prefix(folder).expect("it is an ancestor").to_string_lossy();
        if !rest.is_empty() && !rest.split('/').next().is_some_and(|first| first.contains(['*', '?', '['])) {
            return Err(unreadable(&path, "there is no such folder")
                .with_help("give a folder that exists, or a pattern in one, such as `incoming/*.json`"));
        }
        let escaped = glob::Pattern::escape(&folder.to_string_lossy());
        let glob = format!("{escaped}/{}", if rest.is_empty() { "*" } else { &rest });
        glob::Pattern::new(&glob).map_err(|cause| Error::invalid(format!("`{rest}` is no pattern: {}", cause.msg)))?;
        Ok(Self { folder: folder.to_owned(), glob })
    }

    pub fn path_of(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    /// Oldest first. Leaves out empty and unfinished files, and all that is hidden by a `.` or `_`.
    pub fn list(&self) -> Result<Vec<Listed>> {
        let away = |path: &Path, cause| Error::unavailable(format!("cannot list {}: {cause}", path.display()));
        self.folder.read_dir().map_err(|cause| away(&self.folder, cause.to_string()))?;
        if self.folder.join("_delta_log").exists() {
            return Err(unreadable(&self.folder, "it is a Delta table").with_help("use the format `delta`"));
        }
        let mut files = Vec::new();
        for path in glob::glob(&self.glob).expect("it was checked") {
            let path = path.map_err(|cause| away(cause.path(), cause.error().to_string()))?;
            let name = path.strip_prefix(&self.folder).unwrap_or(&path).to_string_lossy().into_owned();
            let is_hidden = name.split('/').any(|part| part.starts_with(['.', '_']));
            if is_hidden || UNFINISHED.iter().any(|end| name.ends_with(end)) {
                continue;
            }
            // It may have gone since it was listed.
            if let Some(file) = path.metadata().ok().filter(|file| file.is_file() && file.len() > 0) {
                files.push(Listed { modified: file.modified().map_err(Error::internal)?, name, size: file.len() });
            }
        }
        files.sort_unstable();
        Ok(files)
    }
}
