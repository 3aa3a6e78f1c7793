//! Hands a follower's chunks to the engine, and knows the exact row at which a checkpoint falls.

use std::task::{Context, Poll, ready};

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use swiftwater_engine::time::now_micros;
use swiftwater_engine::{BadRow, Batch, Error, Output, Partition, Positions, Read, Reader, Result, Tag};
use tokio::sync::{mpsc, watch};

use super::marks;
use super::pump::Chunk;
use crate::postgres::changes::Lsn;
use crate::postgres::changes::catalog::Description;

#[derive(Clone, Copy)]
pub struct Position {
    /// All transactions that committed below this have been read. It is 0 during a snapshot.
    pub lsn: Lsn,
    /// How many rows have been read of the transaction that commits at `lsn`, or of the snapshot.
    pub rows: i64,
    /// The `_sort_by` of the last row.
    pub sort_key: i64,
}

impl Position {
    pub fn read(saved: &Positions, topic: &str) -> Option<Self> {
        let note = |wanted| saved.notes().find(|(name, _)| *name == wanted).map(|(_, value)| value);
        Some(Self { lsn: Lsn(saved.get(topic, 0)?), rows: note("rows")?, sort_key: note("sort_key")? })
    }

    fn reach(&mut self, lsn: Lsn) {
        if lsn > self.lsn {
            (self.lsn, self.rows) = (lsn, 0);
        }
    }
}

pub struct ChangeReader {
    topic: String,
    partition: Partition,
    columns: Vec<usize>,
    chunks: mpsc::Receiver<Result<Chunk>>,
    /// And its first row that has not been emitted.
    chunk: Option<(Chunk, usize)>,
    position: Position,
    end: Lsn,
    table: watch::Receiver<Description>,
}

impl ChangeReader {
    pub fn new(
        topic: String,
        columns: Vec<usize>,
        chunks: mpsc::Receiver<Result<Chunk>>,
        position: Position,
        table: watch::Receiver<Description>,
    ) -> Self {
        Self {
            partition: Partition::new(&topic, 0),
            topic,
            columns,
            chunks,
            chunk: None,
            position,
            end: Lsn::default(),
            table,
        }
    }

    /// Returns the first row that is left.
    fn emit(&mut self, chunk: &Chunk, next: usize, max_rows: usize, output: &mut Output) -> Result<usize> {
        let width = chunk.rows.num_columns();
        let [lsns, keys] =
            [4, 1].map(|from_end| chunk.rows.column(width - from_end).as_primitive::<Int64Type>().values());
        // After a restart, the first rows of a transaction may already be in the checkpoint.
        let first = next.max(keys.partition_point(|key| *key <= self.position.sort_key));
        let (read_time, mut tags) = (now_micros(), Vec::new());
        // A bad row goes by itself.
        let unfit = chunk.unfit.get(chunk.unfit.partition_point(|unfit| unfit.row < first));
        let end = unfit.map_or(keys.len(), |unfit| unfit.row.max(first + 1));
        for row in (first..end).take(max_rows) {
            if !chunk.is_snapshot {
                self.position.reach(Lsn(lsns[row]).min(self.end));
                if self.position.lsn >= self.end {
                    break;
                }
            }
            (self.position.rows, self.position.sort_key) = (self.position.rows + 1, keys[row]);
            tags.push(Tag::new(self.partition, keys[row], chunk.commit_times[row], read_time));
        }
        let count = tags.len();
        let batch = Batch { rows: chunk.rows.project(&self.columns)?.slice(first, count), tags };
        match unfit.filter(|unfit| unfit.row < first + count) {
            Some(unfit) => output.reject(BadRow::in_batch(&batch, 0, unfit.reason(&chunk.rows))),
            None => output.emit(batch),
        }
        Ok(first + count)
    }
}

impl Reader for ChangeReader {
    fn read_until(&mut self, end: Option<Positions>) -> Result<()> {
        self.end = Lsn(end.map_or(i64::MAX, |end| end.get(&self.topic, 0).unwrap_or(0)));
        Ok(())
    }

    fn poll_read(&mut self, cx: &mut Context<'_>, max_rows: usize, output: &mut Output) -> Poll<Result<Read>> {
        if self.position.lsn >= self.end {
            return Poll::Ready(Ok(Read::ReachedEnd));
        }
        let (chunk, next) = match self.chunk.take() {
            Some(begun) => begun,
            None => (ready!(self.chunks.poll_recv(cx)).ok_or_else(|| Error::internal("the changes ended"))??, 0),
        };
        let next = self.emit(&chunk, next, max_rows, output)?;
        if next < chunk.rows.num_rows() {
            self.chunk = Some((chunk, next));
        } else {
            self.position.reach(chunk.reached);
        }
        Poll::Ready(Ok(Read::More))
    }

    fn positions(&self) -> Positions {
        let mut positions = Positions::from_iter([(&self.topic, 0, self.position.lsn.0)]);
        positions.set_note("rows", self.position.rows);
        positions.set_note("sort_key", self.position.sort_key);
        marks::note(&self.table.borrow(), &mut positions);
        positions
    }
}
