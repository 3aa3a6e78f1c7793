//! Space on local disk for what does not fit in memory. None of it is needed after the process has ended.

use std::fs::{self, File};
use std::io::{self, ErrorKind::*};
use std::path::{Path, PathBuf};

use uuid::Uuid;

use crate::{Error, Result};

const VARIABLE: &str = "SWIFTWATER_SPILL_DIR";
const PREFIX: &str = "swiftwater-spill-";

fn chosen_place() -> Option<PathBuf> {
    std::env::var_os(VARIABLE).filter(|path| !path.is_empty()).map(PathBuf::from)
}

/// Not `/tmp`, which is often memory itself.
fn place() -> PathBuf {
    chosen_place().unwrap_or_else(|| if cfg!(unix) { "/var/tmp".into() } else { std::env::temp_dir() })
}

/// The first spill may be weeks away, so a mistake in the variable is told at the start.
pub fn check_chosen_place() -> Result<()> {
    let cause = chosen_place().and_then(|place| unnamed_file(&place).err());
    cause.filter(is_wrong_place).map(failure).map_or(Ok(()), Err)
}

/// It has no name, so the system frees it however the process ends. `None` if the place cannot be written.
pub fn file() -> io::Result<Option<File>> {
    file_in(&place())
}

fn file_in(place: &Path) -> io::Result<Option<File>> {
    unnamed_file(place).map(Some).or_else(|cause| if is_wrong_place(&cause) { Ok(None) } else { Err(cause) })
}

fn unnamed_file(place: &Path) -> io::Result<File> {
    fs::create_dir_all(place).and_then(|()| tempfile::tempfile_in(place))
}

/// A disk that is full or failing may come back. A wrong place does not mend itself.
fn is_wrong_place(cause: &io::Error) -> bool {
    matches!(cause.kind(), PermissionDenied | ReadOnlyFilesystem | NotADirectory | AlreadyExists)
}

pub fn failure(cause: io::Error) -> Error {
    let message = format!("cannot keep state on disk in {}: {cause}", place().display());
    let error = if is_wrong_place(&cause) { Error::external(message) } else { Error::unavailable(message) };
    error.with_help(format!("set `{VARIABLE}` to a writable folder with enough space, or raise `stateMemory`"))
}

/// A private folder, which is locked for as long as it is in use and removed afterwards.
pub struct Folder {
    path: PathBuf,
    _lock: File,
}

impl Folder {
    /// Also removes those that killed processes have left behind.
    pub fn new() -> io::Result<Self> {
        let place = place();
        fs::create_dir_all(&place)?;
        remove_abandoned(&place)?;
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        // It gets its name only once it is locked, or another process could take it for abandoned.
        let (unnamed, path) = (builder.tempdir_in(&place)?, place.join(format!("{PREFIX}{}", Uuid::new_v4())));
        let lock = File::open(unnamed.path())?;
        lock.lock()?;
        fs::rename(unnamed.path(), &path)?;
        Ok(Self { path, _lock: lock })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        // Twice, since a write that is under way may add a file.
        fs::remove_dir_all(&self.path).or_else(|_| fs::remove_dir_all(&self.path)).ok();
    }
}

/// Other users' folders cannot be opened, and stay.
fn remove_abandoned(place: &Path) -> io::Result<()> {
    let is_ours = |name: &str| name.strip_prefix(PREFIX).is_some_and(|id| Uuid::try_parse(id).is_ok());
    for entry in fs::read_dir(place)?.flatten() {
        if entry.file_name().to_str().is_some_and(is_ours)
            && entry.file_type().is_ok_and(|kind| kind.is_dir())
            && let Ok(folder) = File::open(entry.path())
            && folder.try_lock().is_ok()
        {
            fs::remove_dir_all(entry.path()).ok();
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_place_that_cannot_be_written_gives_no_file_and_no_error() {
        let (folder, not_a_folder) = (tempfile::tempdir().unwrap(), tempfile::NamedTempFile::new().unwrap());
        assert!(file_in(folder.path()).unwrap().is_some());
        assert!(file_in(not_a_folder.path()).unwrap().is_none());
    }
}
