//! Temporary folders that never outlive the process, and the user that owns a server's files.

use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use nix::unistd::{Uid, User};
use tempfile::TempDir;

use crate::guard::Guard;

/// A temporary folder, removed when it is dropped or the process ends.
pub struct Folder {
    dir: TempDir,
    owner: Option<User>,
    _guard: Guard,
}

impl Folder {
    pub fn new(name: &str) -> Self {
        let dir = TempDir::with_prefix(format!("swiftwater-{name}-")).expect("create a temporary folder");
        // Twice, since a dying server may write once more.
        let guard = Guard::new(r#"rm -rf "$1"; sleep 2; rm -rf "$1""#, dir.path());
        Self { dir, owner: None, _guard: guard }
    }

    /// A folder for a program that is started [`unprivileged`].
    pub fn unprivileged(name: &str) -> Self {
        let folder = Self { owner: stand_in(), ..Self::new(name) };
        folder.hand_over(folder.path());
        folder
    }

    pub fn path(&self) -> &Path {
        self.dir.path()
    }

    /// Writes a file that only the folder's owner may read, and returns its path.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path().join(name);
        std::fs::write(&path, contents).expect("write a temporary file");
        std::fs::set_permissions(&path, PermissionsExt::from_mode(0o600)).expect("restrict a temporary file");
        self.hand_over(&path);
        path
    }

    fn hand_over(&self, path: &Path) {
        if let Some(user) = &self.owner {
            chown(path, Some(user.uid.as_raw()), Some(user.gid.as_raw())).expect("give a file to the server's user");
        }
    }
}

/// Makes `command` run as an ordinary user when the tests run as root, which PostgreSQL and PgBouncer refuse.
pub fn unprivileged(command: &mut Command) -> &mut Command {
    match stand_in() {
        Some(user) => command.uid(user.uid.as_raw()).gid(user.gid.as_raw()).current_dir("/"),
        None => command,
    }
}

/// Where programs and notes that outlast a test run are kept.
pub(crate) fn cache_folder() -> PathBuf {
    let home = || std::env::home_dir().unwrap_or_else(std::env::temp_dir).join(".cache");
    std::env::var_os("XDG_CACHE_HOME").map_or_else(home, PathBuf::from).join("swiftwater")
}

fn stand_in() -> Option<User> {
    let nobody = || User::from_name("nobody").ok().flatten().expect("a user called `nobody`, to run servers as");
    Uid::effective().is_root().then(nobody)
}
