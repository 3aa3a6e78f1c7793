//! Tells new files from those that have been read.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use swiftwater_engine::time::micros;
use swiftwater_engine::{Error, Result};

use super::pattern::{Listed, Pattern};
use crate::files::queue::{Entry, File, Finder, Notes, Pieces};

/// Starts the name of a file's note, which holds its size: negated while the file is being read.
const FILE: &str = "file ";
/// A file that has changed within this time may still be being written.
const SETTLING: Duration = Duration::from_millis(200);
/// Names of files that have left the folder are forgotten once there are this many.
const MOST_GONE: usize = 1000;

type ReadFile = Arc<dyn Fn(PathBuf) -> Pieces + Send + Sync>;

pub(super) struct NewFiles {
    pattern: Pattern,
    ignore_changes: bool,
    read: ReadFile,
    sizes: HashMap<String, u64>,
    /// The file within which the checkpoint fell.
    half_read: Option<(String, u64)>,
}

impl NewFiles {
    pub fn new(pattern: Pattern, notes: &Notes, ignore_changes: bool, read: ReadFile) -> Self {
        let files = || notes.iter().filter_map(|(name, size)| Some((name.strip_prefix(FILE)?.to_owned(), *size)));
        let half_read = files().find(|(_, size)| *size < 0).map(|(name, size)| (name, size.unsigned_abs()));
        let sizes = files().map(|(name, size)| (name, size.unsigned_abs())).collect();
        Self { pattern, ignore_changes, read, sizes, half_read }
    }

    fn entry(&self, file: &Listed) -> Entry {
        let (read, path) = (self.read.clone(), self.pattern.path_of(&file.name));
        let note = |size| vec![(format!("{FILE}{}", file.name), size)];
        Entry::File(File {
            bytes: file.size,
            written_at: micros(file.modified.duration_since(UNIX_EPOCH).unwrap_or_default()),
            read: Box::new(move || read(path)),
            begun: note(-(file.size as i64)),
            done: note(file.size as i64),
        })
    }

    /// The listing, without new files that are still changing.
    fn settled(&self) -> Result<Vec<Listed>> {
        let mut files = self.pattern.list()?;
        let is_new = |file: &Listed| !self.sizes.contains_key(&file.name);
        let youngest = files.iter().filter(|file| is_new(file)).map(|file| file.modified.elapsed().unwrap_or_default());
        if let Some(wait) = youngest.min().and_then(|age| SETTLING.checked_sub(age)) {
            std::thread::sleep(wait);
            let later = self.pattern.list()?;
            files.retain(|file| !is_new(file) || later.binary_search(file).is_ok());
        }
        Ok(files)
    }

    fn forget_those_gone(&mut self, files: &[Listed], found: &mut Vec<Entry>) {
        // An empty folder may be a disk that is not mounted.
        if !files.is_empty() && self.sizes.len() >= files.len() + MOST_GONE {
            let present: HashSet<_> = files.iter().map(|file| &file.name).collect();
            let gone = self.sizes.extract_if(|name, _| !present.contains(name));
            found.push(Entry::Note(gone.map(|(name, _)| (format!("{FILE}{name}"), None)).collect()));
        }
    }

    fn failure(&self, name: &str, problem: &str) -> Error {
        Error::external(format!("{} {problem}", self.pattern.path_of(name).display()))
    }
}

impl Finder for NewFiles {
    fn find(&mut self, found: &mut Vec<Entry>) -> Result<()> {
        let files = self.settled()?;
        if let Some((name, size)) = &self.half_read {
            let file = files.iter().find(|file| file.name == *name && file.size == *size).ok_or_else(|| {
                let error = self.failure(name, "was changed or removed when only some of its rows had been read");
                error.with_help("put it back as it was, or start again with `--full-refresh`")
            })?;
            found.push(self.entry(file));
            self.half_read = None;
        }
        for file in &files {
            match self.sizes.get(&file.name) {
                None => {
                    found.push(self.entry(file));
                    self.sizes.insert(file.name.clone(), file.size);
                }
                Some(&size) if size == file.size || self.ignore_changes => {}
                Some(_) => {
                    return Err(self.failure(&file.name, "has changed since it was found, and a file is read only once").with_help(
                        "move its new rows to a new file and remove it, or set `ignoreChanges` to leave them unread",
                    ));
                }
            }
        }
        self.forget_those_gone(&files, found);
        Ok(())
    }
}
