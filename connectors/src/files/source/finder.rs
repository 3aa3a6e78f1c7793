//! Tells new files from those that have been read.

use std::collections::{HashMap, HashSet};
use std::io::Read;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use swiftwater_engine::time::micros;
use swiftwater_engine::{Error, Result};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::pattern::{Listed, Pattern};
use crate::files::queue::{Entry, File, Finder, Notes, Pieces};

/// Starts the name of a file's note, which holds its fingerprint: negated while the file is being read.
const FILE: &str = "file ";
/// A file that has changed within this time may still be being written.
const SETTLING: Duration = Duration::from_millis(200);
/// Names of files that have left the folder are forgotten once there are this many.
const MOST_GONE: usize = 1000;
/// With the size, this much of a file tells it from an earlier one of its name.
const HEAD_BYTES: u64 = 64 << 10;

type ReadFile = Arc<dyn Fn(PathBuf) -> Pieces + Send + Sync>;

pub(super) struct NewFiles {
    pattern: Pattern,
    ignore_changes: bool,
    read: ReadFile,
    known: HashMap<String, Known>,
    /// The file within which the checkpoint fell.
    half_read: Option<(String, i64)>,
}

struct Known {
    fingerprint: i64,
    /// Its time and size when the fingerprint was last found to hold. The time alone says little: a copy changes it.
    checked_at: Option<(SystemTime, u64)>,
}

impl NewFiles {
    pub fn new(pattern: Pattern, notes: &Notes, ignore_changes: bool, read: ReadFile) -> Self {
        let files = || notes.iter().filter_map(|(name, note)| Some((name.strip_prefix(FILE)?.to_owned(), *note)));
        let half_read = files().find(|(_, note)| *note < 0).map(|(name, note)| (name, -note));
        let known = files().map(|(name, note)| (name, Known { fingerprint: note.abs(), checked_at: None })).collect();
        Self { pattern, ignore_changes, read, known, half_read }
    }

    /// Above 0, or `None` if the file cannot be read.
    fn fingerprint(&self, file: &Listed) -> Option<i64> {
        let mut head = Vec::new();
        std::fs::File::open(self.pattern.path_of(&file.name)).ok()?.take(HEAD_BYTES).read_to_end(&mut head).ok()?;
        Some((xxh3_64_with_seed(&head, file.size) >> 1 | 1).cast_signed())
    }

    fn entry(&self, file: &Listed, fingerprint: i64) -> Entry {
        let (read, path) = (self.read.clone(), self.pattern.path_of(&file.name));
        let note = |value| vec![(format!("{FILE}{}", file.name), value)];
        Entry::File(File {
            bytes: file.size,
            written_at: micros(file.modified.duration_since(UNIX_EPOCH).unwrap_or_default()),
            read: Box::new(move || read(path)),
            begun: note(-fingerprint),
            done: note(fingerprint),
        })
    }

    /// The listing, without new files that are still changing.
    fn settled(&self) -> Result<Vec<Listed>> {
        let mut files = self.pattern.list()?;
        let is_new = |file: &Listed| !self.known.contains_key(&file.name);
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
        if !files.is_empty() && self.known.len() >= files.len() + MOST_GONE {
            let present: HashSet<_> = files.iter().map(|file| &file.name).collect();
            let gone = self.known.extract_if(|name, _| !present.contains(name));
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
        if let Some((name, fingerprint)) = &self.half_read {
            let is_it = |file: &&Listed| file.name == *name && self.fingerprint(file) == Some(*fingerprint);
            let file = files.iter().find(is_it).ok_or_else(|| {
                let error = self.failure(name, "was changed or removed when only some of its rows had been read");
                error.with_help("put it back as it was, or start again with `--full-refresh`")
            })?;
            found.push(self.entry(file, *fingerprint));
            self.half_read = None;
        }
        for file in &files {
            let checked_at = Some((file.modified, file.size));
            let fingerprint = match self.known.get(&file.name) {
                None => {
                    // If it cannot be read, its reader says why.
                    let fingerprint = self.fingerprint(file).unwrap_or(1);
                    found.push(self.entry(file, fingerprint));
                    fingerprint
                }
                Some(known) if self.ignore_changes || known.checked_at == checked_at => continue,
                Some(known) if self.fingerprint(file).is_none_or(|now| now == known.fingerprint) => known.fingerprint,
                Some(_) => {
                    let error =
                        self.failure(&file.name, "has changed since it was found, and a file is read only once");
                    return Err(error.with_help(
                        "move its new rows to a new file and remove it, or set `ignoreChanges` to leave them unread",
                    ));
                }
            };
            self.known.insert(file.name.clone(), Known { fingerprint, checked_at });
        }
        self.forget_those_gone(&files, found);
        Ok(())
    }
}
