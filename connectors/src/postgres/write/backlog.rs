//! Gathers parcels while the connection is busy, and cuts them into writes of at most `batchsize` rows.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::convert::Infallible;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use swiftwater_engine::{Batch, Commit, Parcel, Result, SinkQueue, Work};
use tokio::time::{Instant, timeout_at};

use super::encoder::Encoder;
use crate::postgres::server::StatementCall;

/// Wide rows make a batch full before it has `batchsize` of them.
const MOST_BYTES: usize = 16 << 20;

pub enum Step {
    Write(Write),
    Commit(Commit),
}

/// Rows for one statement, in their order of arrival.
pub struct Write {
    pub batch: Batch,
    pub call: Result<StatementCall>,
    pub receipt: Receipt,
}

/// Knows the parcels from which a write's rows came.
pub struct Receipt(Vec<Piece>);

/// Some of a parcel's rows. A large parcel is shared by several writes.
struct Piece {
    parcel: Rc<RefCell<Parcel>>,
    rows: Range<usize>,
    row_bytes: usize,
    arrived: Instant,
}

impl Receipt {
    pub fn reject(&self, mut row: usize, reason: &str) -> Result<()> {
        for piece in &self.0 {
            if row < piece.rows.len() {
                return piece.parcel.borrow_mut().reject(piece.rows.start + row, reason);
            }
            row -= piece.rows.len();
        }
        Ok(())
    }

    /// Confirms each parcel of which no other piece is left.
    pub fn confirm(self) {
        self.0
            .into_iter()
            .filter_map(|piece| Rc::into_inner(piece.parcel))
            .for_each(|last| last.into_inner().confirm());
    }
}

pub struct Backlog {
    queue: SinkQueue,
    encoder: Arc<Encoder>,
    batch_size: usize,
    /// How long a row waits for others; `None` sets no limit.
    hold: Option<Duration>,
    pieces: VecDeque<Piece>,
    rows: usize,
    bytes: usize,
    /// A checkpoint waits for the rows that are here.
    flushing: bool,
    ready: Option<Result<Step>>,
}

impl Backlog {
    pub fn new(queue: SinkQueue, encoder: Arc<Encoder>, batch_size: usize, hold: Option<Duration>) -> Self {
        let pieces = VecDeque::new();
        Self { queue, encoder, batch_size, hold, pieces, rows: 0, bytes: 0, flushing: false, ready: None }
    }

    /// Waits until there is something for a free connection to do. Cancelling the wait loses nothing.
    pub async fn next(&mut self) -> Result<Step> {
        loop {
            while self.has_room()
                && let Some(work) = self.queue.try_next()
            {
                self.accept(work);
            }
            if let Some(step) = self.ready.take() {
                return step;
            }
            let due = self.pieces.front().zip(self.hold).map(|(oldest, hold)| oldest.arrived + hold);
            if self.flushing || !self.has_room() || due.is_some_and(|due| due <= Instant::now()) {
                return self.cut();
            }
            let work = match due {
                Some(due) => timeout_at(due, self.queue.next()).await.ok(),
                None => Some(self.queue.next().await),
            };
            work.into_iter().for_each(|work| self.accept(work));
        }
    }

    /// Runs while a write is in flight. If a whole batch gathers meanwhile, encodes it.
    pub async fn read_ahead(&mut self) -> Infallible {
        // The socket's task shares this thread, and has that write to send first.
        tokio::task::yield_now().await;
        while self.has_room() {
            let work = self.queue.next().await;
            self.accept(work);
        }
        if self.ready.is_none() {
            self.ready = Some(self.cut());
        }
        std::future::pending().await
    }

    fn has_room(&self) -> bool {
        self.ready.is_none() && self.rows < self.batch_size && self.bytes < MOST_BYTES
    }

    fn accept(&mut self, work: Work) {
        match work {
            Work::Rows(parcel) if parcel.batch().is_empty() => parcel.confirm(),
            Work::Rows(parcel) => {
                let (rows, row_bytes) = (parcel.batch().len(), parcel.batch().bytes() / parcel.batch().len());
                self.rows += rows;
                self.bytes += rows * row_bytes;
                let parcel = Rc::new(RefCell::new(parcel));
                self.pieces.push_back(Piece { parcel, rows: 0..rows, row_bytes, arrived: Instant::now() });
            }
            Work::Flush => self.flushing = !self.pieces.is_empty(),
            Work::Commit(commit) => self.ready = Some(Ok(Step::Commit(commit))),
        }
    }

    fn cut(&mut self) -> Result<Step> {
        let (mut taken, mut room) = (Vec::new(), self.batch_size);
        while room > 0
            && let Some(mut piece) = self.pieces.pop_front()
        {
            if piece.rows.len() > room {
                let rest = piece.rows.start + room..piece.rows.end;
                piece.rows.end = rest.start;
                self.pieces.push_front(Piece { parcel: piece.parcel.clone(), rows: rest, ..piece });
            }
            room -= piece.rows.len();
            self.rows -= piece.rows.len();
            self.bytes -= piece.rows.len() * piece.row_bytes;
            taken.push(piece);
        }
        self.flushing &= !self.pieces.is_empty();
        let slices = taken.iter().map(|piece| piece.parcel.borrow().batch().slice(piece.rows.start, piece.rows.len()));
        let batch = Batch::concat(slices.collect())?;
        Ok(Step::Write(Write { call: self.encoder.encode(&batch), batch, receipt: Receipt(taken) }))
    }
}
