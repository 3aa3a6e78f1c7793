//! The thread that looks for files and reads them, a few batches ahead of the flow.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{self as queue, RecvTimeoutError};
use std::time::Instant;

use swiftwater_engine::{Error, Result};
use tokio::sync::mpsc;

use super::{Entry, File, Piece, Shared};

pub(super) enum Step {
    Begin { notes: Vec<(String, i64)>, written_at: i64 },
    Piece(Piece),
    End { notes: Vec<(String, i64)>, offsets: i64 },
    Note(Vec<(String, Option<i64>)>),
}

pub(super) struct Pump {
    pub shared: Arc<Shared>,
    pub queued: queue::Receiver<Entry>,
    pub steps: mpsc::Sender<Result<Step>>,
    pub rows_to_skip: usize,
}

impl Pump {
    pub fn run(mut self) {
        if let Err(error) = self.pump() {
            self.steps.blocking_send(Err(error)).ok();
        }
    }

    fn pump(&mut self) -> Result<()> {
        let mut pause = self.shared.pace.poll_interval;
        while !self.steps.is_closed() {
            match self.queued.recv_timeout(pause) {
                Ok(entry) => self.read(entry)?,
                Err(RecvTimeoutError::Timeout) if self.shared.follows.load(Ordering::Relaxed) => {
                    let started = Instant::now();
                    let before = self.shared.search.lock().end;
                    let idle = self.shared.look()? == before;
                    // A folder of many files must not keep a core busy.
                    pause = self.shared.pace.poll_interval.max(started.elapsed() * if idle { 10 } else { 0 });
                }
                Err(_) => {}
            }
        }
        Ok(())
    }

    fn read(&mut self, entry: Entry) -> Result<()> {
        let offsets = self.shared.pace.offsets(&entry);
        let File { written_at, read, begun, done, .. } = match entry {
            Entry::File(file) => file,
            Entry::Note(notes) => return self.send(Step::Note(notes)),
            Entry::Failure(error) => return Err(error),
        };
        self.send(Step::Begin { notes: begun, written_at })?;
        for piece in read() {
            if let Some(piece) = self.unless_skipped(piece?) {
                self.send(Step::Piece(piece))?;
            }
        }
        self.rows_to_skip = 0;
        self.send(Step::End { notes: done, offsets })
    }

    fn unless_skipped(&mut self, piece: Piece) -> Option<Piece> {
        let count = if let Piece::Rows(rows) = &piece { rows.num_rows() } else { 1 };
        let skipped = self.rows_to_skip.min(count);
        self.rows_to_skip -= skipped;
        (skipped < count).then(|| match piece {
            Piece::Rows(rows) => Piece::Rows(rows.slice(skipped, count - skipped)),
            bad => bad,
        })
    }

    fn send(&self, step: Step) -> Result<()> {
        self.steps.blocking_send(Ok(step)).map_err(|_| Error::internal("the flow has ended"))
    }
}
