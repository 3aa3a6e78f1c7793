//! Files that survive a power cut once a call has returned.

use std::fs::{self, File, TryLockError};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::{Error, Result};

/// Long enough for a process that was just killed to be gone.
const LOCK_ATTEMPTS: u32 = 40;
const LOCK_RETRY: Duration = Duration::from_millis(50);

#[derive(Clone)]
pub struct Folder(PathBuf);

impl Folder {
    /// Makes the folder if need be and takes sole ownership of it, which lasts until the file is closed.
    pub fn claim(path: &Path) -> Result<(Self, File)> {
        let folder = Self(path.to_owned());
        let lock = create_folder(path).and_then(|()| File::create(path.join("lock")));
        let lock = lock.map_err(folder.failed("create", "lock"))?;
        for _ in 0..LOCK_ATTEMPTS {
            match lock.try_lock() {
                Ok(()) => return Ok((folder, lock)),
                Err(TryLockError::WouldBlock) => std::thread::sleep(LOCK_RETRY),
                Err(TryLockError::Error(error)) => return Err(folder.failed("lock", "lock")(error)),
            }
        }
        Err(Error::checkpoint(format!("the checkpoint in {} is in use by another running flow", path.display()))
            .with_help("stop that one first, or give this one its own `storage`"))
    }

    /// For reading only. `None` if there is no such folder.
    pub fn look(path: &Path) -> Result<Option<Self>> {
        let folder = Self(path.to_owned());
        Ok(path.try_exists().map_err(folder.failed("list", ""))?.then_some(folder))
    }

    pub fn path_of(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    pub fn list(&self) -> Result<Vec<String>> {
        let names =
            || fs::read_dir(&self.0)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect();
        io::Result::map_err(names(), self.failed("list", ""))
    }

    pub fn read(&self, name: &str) -> Result<Vec<u8>> {
        fs::read(self.path_of(name)).map_err(self.failed("read", name))
    }

    /// Fails if the name is taken. The file appears whole or not at all, and may leave a `.partial` twin behind.
    pub fn create(&self, name: &str, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        let partial = self.path_of(&format!("{name}.partial"));
        let create = || {
            let mut file = BufWriter::new(File::create(&partial)?);
            write(&mut file)?;
            file.into_inner()?.sync_all()?;
            fs::hard_link(&partial, self.path_of(name))?;
            fs::remove_file(&partial)?;
            File::open(&self.0)?.sync_all()
        };
        create().map_err(self.failed("write", name))
    }

    /// A file that stays is only clutter, and the next start tries again.
    pub fn remove(&self, name: &str) {
        if let Err(error) = fs::remove_file(self.path_of(name)).map_err(self.failed("remove", name)) {
            tracing::warn!("{error}");
        }
    }

    fn failed(&self, verb: &str, name: &str) -> impl FnOnce(io::Error) -> Error {
        move |cause| Error::checkpoint(format!("cannot {verb} {}: {cause}", self.path_of(name).display()))
    }
}

fn create_folder(path: &Path) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let missing = path.ancestors().take_while(|folder| !folder.exists()).count();
    fs::create_dir_all(&path)?;
    path.ancestors().skip(1).take(missing).try_for_each(|parent| File::open(parent)?.sync_all())
}
