//! The little that checkpoints need of a place to keep files.

use std::io::{self, Write};
use std::ops::Range;

use crate::Result;

/// Writes a file's bytes, the same ones each time.
pub type Contents<'a> = &'a dyn Fn(&mut dyn Write) -> io::Result<()>;

/// A flat set of files that never change. Every call blocks, and sees all that earlier calls of any process did.
///
/// A failure that may pass is [`Unavailable`](crate::ErrorKind::Unavailable).
pub trait Backend: Send + Sync {
    /// For messages. Never a secret.
    fn path_of(&self, name: &str) -> String;

    fn list(&self) -> Result<Vec<String>>;

    /// `None` if there is no such file.
    fn read(&self, name: &str) -> Result<Option<Vec<u8>>>;

    /// Some of a file's bytes, or fewer if it ends before the range does.
    fn read_range(&self, name: &str, range: Range<u64>) -> Result<Option<Vec<u8>>>;

    /// Writes a file that nothing names yet. Until a `create` has come `after` it, a crash may leave any part of it.
    fn draft(&self, name: &str, contents: Contents) -> Result<()>;

    /// The file appears whole or not at all, only `after` those drafts are durable, and is itself durable on return.
    /// False if the name is taken, which it may be by an earlier try of this very call.
    fn create(&self, name: &str, contents: Contents, after: &[&str]) -> Result<bool>;

    /// Like `create`, for a file of any size whose name no one else can take.
    fn publish(&self, name: &str, contents: Contents) -> Result<()> {
        self.create(name, contents, &[]).map(drop)
    }

    /// Files that are already gone are no error.
    fn remove(&self, names: &[String]) -> Result<()>;
}

pub fn to_bytes(contents: Contents) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    contents(&mut bytes).map_err(crate::Error::internal)?;
    Ok(bytes)
}
