//! A stream whose rows come in files, for the file source and the Delta source.
//!
//! A [`Finder`] adds files to a queue, and a thread reads them in order. The stream's one offset adds up the files
//! that have been read, or their bytes. Notes in the positions say which files those were and how far the present one
//! has come, so a checkpoint can fall anywhere in a file.

mod pump;
mod reader;

use std::collections::BTreeMap;
use std::num::NonZero;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::mpsc as queue;
use std::time::Duration;

use arrow::array::RecordBatch;
use async_trait::async_trait;
use parking_lot::Mutex;
use pump::Pump;
use reader::QueueReader;
use swiftwater_engine::{Error, OpenSource, Positions, ReadLimits, ReadRequest, Result, Tracker};
use tokio::sync::mpsc;

use crate::OptionReader;
use crate::delta::off_the_runtime;

const PIECES_AHEAD: usize = 4;

pub(crate) type Notes = BTreeMap<String, i64>;
pub(crate) type Pieces = Box<dyn Iterator<Item = Result<Piece>>>;

pub(crate) trait Finder: Send + 'static {
    /// Adds what has come since the last call, in order. Blocks. After an error it is asked again.
    fn find(&mut self, found: &mut Vec<Entry>) -> Result<()>;
}

pub(crate) enum Entry {
    File(File),
    /// Sets notes, or takes them out, once all before it has been read.
    Note(Vec<(String, Option<i64>)>),
    /// Stops the flow, likewise.
    Failure(Error),
}

pub(crate) struct File {
    pub bytes: u64,
    /// In microseconds since 1970.
    pub written_at: i64,
    /// Gives the same pieces after a restart.
    pub read: Box<dyn FnOnce() -> Pieces + Send>,
    /// Set with its first row.
    pub begun: Vec<(String, i64)>,
    /// Set after its last row.
    pub done: Vec<(String, i64)>,
}

pub(crate) enum Piece {
    Rows(RecordBatch),
    BadRow { reason: String, text: String },
}

/// How much is read at a time, and how often new files are looked for.
#[derive(Clone, Copy)]
pub(crate) struct Pace {
    max_files: Option<NonZero<u64>>,
    max_bytes: Option<NonZero<u64>>,
    poll_interval: Duration,
}

impl Pace {
    pub fn read(options: &mut OptionReader, is_remote: bool) -> Self {
        let max_files = options.number("maxFilesPerTrigger");
        if max_files.is_some() {
            options.refuse("maxBytesPerTrigger", "cannot be set together with `maxFilesPerTrigger`");
        }
        let max_bytes = options.size("maxBytesPerTrigger");
        let poll_interval = options.duration("pollInterval");
        if poll_interval == Some(Duration::ZERO) {
            options.fail(Error::invalid("option `pollInterval` must be above 0").for_option("pollInterval"));
        }
        let default = Duration::from_millis(if is_remote { 500 } else { 50 });
        Self { max_files, max_bytes, poll_interval: poll_interval.unwrap_or(default) }
    }

    pub fn limits(&self) -> ReadLimits {
        ReadLimits { max_offsets: self.max_files.or(self.max_bytes).map(u64::from), min_offsets: None }
    }

    fn offsets(&self, entry: &Entry) -> i64 {
        match entry {
            Entry::File(file) if self.max_bytes.is_some() => file.bytes.max(1) as i64,
            Entry::File(_) | Entry::Failure(_) => 1,
            Entry::Note(_) => 0,
        }
    }
}

pub(crate) fn saved_notes(request: &ReadRequest) -> Notes {
    request.resume.iter().flat_map(Positions::notes).map(|(name, value)| (name.to_owned(), value)).collect()
}

/// Starts reading from `notes`. If they were saved within a file, `finder` must give that file first.
pub(crate) fn open(finder: impl Finder, notes: Notes, pace: Pace, request: &ReadRequest) -> Result<OpenSource> {
    let offset = request.resume.as_ref().and_then(|resume| resume.get(&request.name, 0)).unwrap_or(0);
    let ((entries, queued), (sender, steps)) = (queue::channel(), mpsc::channel(PIECES_AHEAD));
    let search = Mutex::new(Search { finder: Box::new(finder), entries, end: offset });
    let shared = Arc::new(Shared { name: request.name.clone(), pace, search, follows: AtomicBool::new(false) });
    let reader = QueueReader::new(shared.clone(), steps, notes, offset);
    let pump = Pump { shared: shared.clone(), queued, steps: sender, rows_to_skip: reader.rows_in_file as usize };
    std::thread::Builder::new().name("file-reader".into()).spawn(|| pump.run()).map_err(Error::internal)?;
    Ok(OpenSource { readers: vec![Box::new(reader)], tracker: Arc::new(QueueTracker(shared)) })
}

struct Shared {
    name: String,
    pace: Pace,
    search: Mutex<Search>,
    /// Whether the reader has no end. Otherwise only the trigger looks for files.
    follows: AtomicBool,
}

struct Search {
    finder: Box<dyn Finder>,
    entries: queue::Sender<Entry>,
    /// The offset after all that has been found.
    end: i64,
}

impl Shared {
    fn look(&self) -> Result<i64> {
        let (mut search, mut found) = (self.search.lock(), Vec::new());
        let outcome = search.finder.find(&mut found);
        for entry in found {
            search.end += self.pace.offsets(&entry);
            search.entries.send(entry).ok();
        }
        outcome.map(|()| search.end)
    }
}

struct QueueTracker(Arc<Shared>);

#[async_trait]
impl Tracker for QueueTracker {
    async fn latest(&self) -> Result<Positions> {
        let shared = self.0.clone();
        off_the_runtime(move || Ok([(&shared.name, 0, shared.look()?)].into_iter().collect())).await
    }
}
