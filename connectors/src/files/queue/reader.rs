//! Hands the rows of files to the flow, and keeps count of how far they have come.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::{Context, Poll, ready};

use arrow::array::RecordBatch;
use swiftwater_engine::time::now_micros;
use swiftwater_engine::{BadRow, Batch, Error, Output, Partition, Positions, Read, Reader, Result, Tag};
use tokio::sync::mpsc;

use super::pump::Step;
use super::{Notes, Piece, Shared};

const ROWS_IN_FILE: &str = "rows of this file";
const ROWS_IN_ALL: &str = "rows";

pub(super) struct QueueReader {
    shared: Arc<Shared>,
    partition: Partition,
    steps: mpsc::Receiver<Result<Step>>,
    /// What the last read had no room for.
    rest: Option<RecordBatch>,
    begun: Vec<(String, i64)>,
    written_at: i64,
    notes: Notes,
    offset: i64,
    end: i64,
    pub rows_in_file: i64,
    rows_in_all: i64,
}

impl Reader for QueueReader {
    fn read_until(&mut self, end: Option<Positions>) -> Result<()> {
        self.shared.follows.store(end.is_none(), Ordering::Relaxed);
        self.end = end.map_or(i64::MAX, |end| end.get(&self.shared.name, 0).unwrap_or(0));
        Ok(())
    }

    fn poll_read(&mut self, cx: &mut Context<'_>, max_rows: usize, output: &mut Output) -> Poll<Result<Read>> {
        if self.offset >= self.end {
            return Poll::Ready(Ok(Read::ReachedEnd));
        }
        let step = match self.rest.take() {
            Some(rows) => Step::Piece(Piece::Rows(rows)),
            None => {
                ready!(self.steps.poll_recv(cx)).ok_or_else(|| Error::internal("the reader of files panicked"))??
            }
        };
        match step {
            Step::Begin { notes, written_at } => (self.begun, self.written_at) = (notes, written_at),
            Step::Piece(Piece::Rows(rows)) => {
                let count = rows.num_rows().min(max_rows);
                self.rest = (count < rows.num_rows()).then(|| rows.slice(count, rows.num_rows() - count));
                output.emit(Batch { rows: rows.slice(0, count), tags: self.tags(count) });
            }
            Step::Piece(Piece::BadRow { reason, text }) => {
                output.reject(BadRow::message(self.tags(1)[0], None, Some(text.as_bytes()), reason));
            }
            Step::End { notes, offsets } => {
                self.notes.extend(notes);
                (self.offset, self.rows_in_file) = (self.offset + offsets, 0);
            }
            Step::Note(notes) => notes.into_iter().for_each(|(name, value)| {
                match value {
                    Some(value) => self.notes.insert(name, value),
                    None => self.notes.remove(&name),
                };
            }),
        }
        Poll::Ready(Ok(Read::More))
    }

    fn positions(&self) -> Positions {
        let mut positions = Positions::from_iter([(&self.shared.name, 0, self.offset)]);
        let counts = [(ROWS_IN_FILE, self.rows_in_file), (ROWS_IN_ALL, self.rows_in_all)];
        let notes = self.notes.iter().map(|(name, value)| (name.as_str(), *value));
        notes.chain(counts).for_each(|(name, value)| positions.set_note(name, value));
        positions
    }
}

impl QueueReader {
    pub fn new(shared: Arc<Shared>, steps: mpsc::Receiver<Result<Step>>, mut notes: Notes, offset: i64) -> Self {
        let [rows_in_file, rows_in_all] = [ROWS_IN_FILE, ROWS_IN_ALL].map(|name| notes.remove(name).unwrap_or(0));
        Self {
            partition: Partition::new(&shared.name, 0),
            shared,
            steps,
            rest: None,
            begun: Vec::new(),
            written_at: 0,
            notes,
            offset,
            end: offset,
            rows_in_file,
            rows_in_all,
        }
    }

    /// Counts the rows as read. A row's own offset is its number in the stream.
    fn tags(&mut self, count: usize) -> Vec<Tag> {
        self.notes.extend(self.begun.drain(..));
        let (first, now) = (self.rows_in_all, now_micros());
        self.rows_in_all += count as i64;
        self.rows_in_file += count as i64;
        (first..self.rows_in_all).map(|row| Tag::new(self.partition, row, self.written_at, now)).collect()
    }
}
