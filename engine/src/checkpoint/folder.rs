//! Checkpoint files in a local folder. They survive a power cut once a call has returned.

use std::fs::{self, File, TryLockError};
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use fail::fail_point;
use uuid::Uuid;

use super::backend::{Backend, Contents};
use crate::{Error, ErrorKind, Result};

/// Ends the name of a file while it is written. A crash may leave it behind.
pub const PARTIAL: &str = ".partial";

/// Marks a folder that passes between a cluster's copies. It has no lock, which a paused copy would keep. So two may
/// write a file of one name, and each does so in here, under a name of its own.
const WRITING: &str = "writing";

/// Long enough for a process that was just killed to be gone.
const LOCK_ATTEMPTS: u32 = 40;
const LOCK_RETRY: Duration = Duration::from_millis(50);

pub struct Folder(PathBuf);

impl Folder {
    /// Makes the folder if need be and locks it, which lasts until the file is closed.
    pub fn lock(path: &Path) -> Result<(Self, File)> {
        let folder = Self(path.to_owned());
        let lock = create_folder(path).and_then(|()| File::create(path.join("lock")));
        let lock = lock.map_err(folder.failed("create", "lock"))?;
        for _ in 0..LOCK_ATTEMPTS {
            match if folder.is_shared() { Ok(()) } else { lock.try_lock() } {
                Ok(()) => return Ok((folder, lock)),
                Err(TryLockError::WouldBlock) => thread::sleep(LOCK_RETRY),
                Err(TryLockError::Error(error)) => return Err(folder.failed("lock", "lock")(error)),
            }
        }
        Err(Error::checkpoint(format!("the checkpoint in {} is in use by another running flow", path.display()))
            .with_help("stop that one first, or give this one its own `storage`"))
    }

    /// Makes the folder a shared one, and clears away what its last owner had half written.
    pub fn share(path: &Path) -> Result<()> {
        let writing = Self(path.join(WRITING));
        create_folder(&writing.0).map_err(writing.failed("create", ""))?;
        writing.remove(&writing.list()?)
    }

    fn is_shared(&self) -> bool {
        self.0.join(WRITING).is_dir()
    }

    /// For reading only. `None` if there is no such folder.
    pub fn look(path: &Path) -> Result<Option<Self>> {
        let folder = Self(path.to_owned());
        Ok(path.try_exists().map_err(folder.failed("list", ""))?.then_some(folder))
    }

    /// A disk that is full, failing or unmounted may come back. Permissions do not mend themselves.
    fn failed(&self, verb: &str, name: &str) -> impl FnOnce(io::Error) -> Error {
        move |cause| {
            let is_denied = cause.kind() == io::ErrorKind::PermissionDenied;
            let kind = if is_denied { ErrorKind::External } else { ErrorKind::Unavailable };
            Error::new(kind, format!("cannot {verb} {}: {cause}", self.path_of(name)))
        }
    }
}

impl Backend for Folder {
    fn path_of(&self, name: &str) -> String {
        self.0.join(name).display().to_string()
    }

    fn list(&self) -> Result<Vec<String>> {
        let names =
            || fs::read_dir(&self.0)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect();
        io::Result::map_err(names(), self.failed("list", ""))
    }

    fn read(&self, name: &str) -> Result<Option<Vec<u8>>> {
        unless(io::ErrorKind::NotFound, fs::read(self.0.join(name))).map_err(self.failed("read", name))
    }

    fn read_range(&self, name: &str, range: Range<u64>) -> Result<Option<Vec<u8>>> {
        let read = || {
            let (mut file, length) = (File::open(self.0.join(name))?, range.end - range.start);
            let mut bytes = Vec::with_capacity(length as usize);
            file.seek(SeekFrom::Start(range.start))?;
            file.take(length).read_to_end(&mut bytes).map(|_| bytes)
        };
        unless(io::ErrorKind::NotFound, read()).map_err(self.failed("read", name))
    }

    fn draft(&self, name: &str, contents: Contents) -> Result<()> {
        let path = self.0.join(name);
        // Gives a full disk its space back.
        write(&path, contents).inspect_err(|_| _ = fs::remove_file(&path)).map_err(self.failed("write", name))
    }

    fn create(&self, name: &str, contents: Contents, after: &[&str]) -> Result<bool> {
        let partial =
            if self.is_shared() { format!("{WRITING}/{}", Uuid::new_v4()) } else { format!("{name}{PARTIAL}") };
        let partial = self.0.join(partial);
        let link = || {
            write(&partial, contents)?;
            let their_names = (!after.is_empty()).then(|| self.0.clone());
            sync_together(&partial, after.iter().map(|draft| self.0.join(draft)).chain(their_names))?;
            fail_point!("folder.files_synced");
            unless(io::ErrorKind::AlreadyExists, fs::hard_link(&partial, self.0.join(name)))
        };
        // Also after a failure, to give a full disk its space back.
        let (linked, removed) = (link(), fs::remove_file(&partial));
        let create = || {
            let is_new = linked?.is_some();
            removed?;
            fail_point!("folder.file_linked");
            sync(&self.0).map(|()| is_new)
        };
        create().map_err(self.failed("write", name))
    }

    fn remove(&self, names: &[String]) -> Result<()> {
        let remove = |name: &String| {
            unless(io::ErrorKind::NotFound, fs::remove_file(self.0.join(name))).map_err(self.failed("remove", name))
        };
        Error::all(names.iter().filter_map(|name| remove(name).err()))
    }
}

fn write(path: &Path, contents: Contents) -> io::Result<()> {
    let mut file = BufWriter::new(File::create(path)?);
    contents(&mut file)?;
    fail_point!("folder.file_begun");
    file.flush()
}

fn sync(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

/// A disk serves many syncs in the time of one.
fn sync_together(first: &Path, others: impl Iterator<Item = PathBuf>) -> io::Result<()> {
    thread::scope(|scope| {
        let start = |path: PathBuf| thread::Builder::new().spawn_scoped(scope, move || sync(&path));
        let others = others.map(start).collect::<io::Result<Vec<_>>>()?;
        sync(first)?;
        others.into_iter().try_for_each(|other| other.join().expect("a sync does not panic"))
    })
}

/// Turns one kind of error into `None`.
fn unless<T>(kind: io::ErrorKind, outcome: io::Result<T>) -> io::Result<Option<T>> {
    outcome.map(Some).or_else(|error| if error.kind() == kind { Ok(None) } else { Err(error) })
}

fn create_folder(path: &Path) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let missing = path.ancestors().take_while(|folder| !folder.exists()).count();
    fs::create_dir_all(&path)?;
    path.ancestors().skip(1).take(missing).try_for_each(sync)
}
