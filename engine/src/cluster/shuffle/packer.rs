//! The sending side: turns the rows and watermarks in a writer's inbox into frames.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use arrow::array::{ArrayRef, BinaryBuilder, Int32Builder, UInt32Array};
use arrow::compute::take_arrays;
use tokio::sync::mpsc;
use tokio::time::{Sleep, sleep};

use super::frame::{self, Header};
use super::frames_schema;
use super::rows::RowWriter;
use crate::actors::barrier::Barrier;
use crate::actors::lane::{Inbox, Message};
use crate::cluster::Share;
use crate::cluster::parts::Sending;
use crate::state::Keys;
use crate::time::Mark;
use crate::{BadRow, Batch, Error, Partition, Result, Tag};

/// The watermark moves with nearly every batch, and telling it alone takes a message for every share.
const WATERMARK_DELAY: Duration = Duration::from_millis(50);
/// A frame is halved until it is below the first size or has one row, which must be below the second.
const USUAL_FRAME_BYTES: usize = 256 << 10;
const LARGEST_FRAME_BYTES: usize = 7 << 20;

pub struct Packer {
    sending: Arc<Sending>,
    share: Share,
    /// With the sender's watermark.
    header: Header,
    /// The watermark in each share's last frame.
    told: Vec<Mark>,
    /// Runs while some share has yet to be told.
    delay: Option<Pin<Box<Sleep>>>,
    /// The last row's message and its ordinal there. A message's rows come together, though maybe in two batches.
    last: Option<(Partition, i64, i64)>,
    rows: RowWriter,
    frame: Vec<u8>,
    /// Waits for the frames before it to be taken.
    barrier: Option<Barrier>,
    carried: Vec<Tag>,
    /// Gone once it has been told, and then nothing more may pass.
    failures: Option<mpsc::UnboundedSender<Error>>,
}

#[derive(Default)]
struct Frames {
    shares: Int32Builder,
    values: BinaryBuilder,
    tags: Vec<Tag>,
}

impl Packer {
    pub fn new(
        sending: Arc<Sending>,
        share: Share,
        generation: u64,
        failures: mpsc::UnboundedSender<Error>,
    ) -> Result<Self> {
        let (Sending { input, is_ordered, .. }, mark) = (&*sending, Mark::default());
        Ok(Self {
            header: Header { input: *input, share: share.index, generation, is_ordered: *is_ordered, mark },
            rows: RowWriter::new(sending.shuffle.schema.clone())?,
            sending,
            share,
            told: vec![mark; share.count],
            delay: None,
            last: None,
            frame: Vec::new(),
            barrier: None,
            carried: Vec::new(),
            failures: Some(failures),
        })
    }

    /// Gives batches of frames, and barriers.
    pub fn poll_next(&mut self, inbox: &mut Inbox, cx: &mut Context<'_>) -> Poll<Message> {
        if self.failures.is_none() {
            return Poll::Pending;
        }
        let mut batches = Vec::new();
        while self.barrier.is_none()
            && let Poll::Ready(message) = inbox.poll_next(cx)
        {
            match message {
                Message::Rows(batch) => batches.push(batch),
                Message::Watermark(mark) => self.header.mark = mark,
                Message::Barrier(barrier) => self.barrier = Some(barrier),
            }
        }
        let tells_all = self.barrier.is_some() || self.is_watermark_due(cx);
        match self.pack(batches, tells_all) {
            Ok(Some(frames)) => Poll::Ready(Message::Rows(frames)),
            Ok(None) => self.barrier.take().map_or(Poll::Pending, |barrier| Poll::Ready(Message::Barrier(barrier))),
            Err(error) => {
                self.failures.take().map(|failures| failures.send(error));
                Poll::Pending
            }
        }
    }

    /// The tags of the rows in the last batch of frames.
    pub fn take_carried(&mut self) -> Vec<Tag> {
        std::mem::take(&mut self.carried)
    }

    fn is_watermark_due(&mut self, cx: &mut Context<'_>) -> bool {
        let is_news = self.told.iter().any(|&told| told != self.header.mark);
        let is_due =
            is_news && self.delay.get_or_insert_with(|| Box::pin(sleep(WATERMARK_DELAY))).as_mut().poll(cx).is_ready();
        if is_due || !is_news {
            self.delay = None;
        }
        is_due
    }

    fn pack(&mut self, batches: Vec<Batch>, tells_all: bool) -> Result<Option<Batch>> {
        if batches.is_empty() && !tells_all {
            return Ok(None);
        }
        let mut frames = Frames::default();
        if !batches.is_empty() {
            let batch = Batch::concat(batches)?;
            let ordinals = self.count_rows(&batch.tags);
            let keys = Keys::of(&batch, &self.sending.shuffle.key)?;
            let mut shares = vec![Vec::new(); self.share.count];
            self.share.owners(&keys).zip(0..).for_each(|(owner, row)| shares[owner].push(row));
            for (share, rows) in shares.iter().enumerate().filter(|(_, rows)| !rows.is_empty()) {
                self.add_rows(&mut frames, share, (&batch, &ordinals), rows, self.header.mark)?;
            }
            self.carried = batch.tags;
        }
        for share in 0..self.share.count {
            if tells_all && self.told[share] != self.header.mark {
                self.frame.clear();
                frame::write(&mut self.frame, &self.header, std::iter::empty());
                self.add_frame(&mut frames, share, Tag::of_timer(0), self.header.mark);
            }
        }
        let columns: Vec<ArrayRef> = vec![Arc::new(frames.shares.finish()), Arc::new(frames.values.finish())];
        (!frames.tags.is_empty()).then(|| Batch::new(frames_schema(), columns, frames.tags)).transpose()
    }

    /// Each row's ordinal among the rows of its message.
    fn count_rows(&mut self, tags: &[Tag]) -> Vec<i64> {
        let count = |tag: &Tag| {
            let same = self.last.filter(|&(partition, offset, _)| (partition, offset) == (tag.partition, tag.offset));
            self.last.insert((tag.partition, tag.offset, same.map_or(0, |(.., ordinal)| ordinal + 1))).2
        };
        tags.iter().map(count).collect()
    }

    /// `mark` follows the last of the rows.
    fn add_rows(
        &mut self,
        frames: &mut Frames,
        share: usize,
        (batch, ordinals): (&Batch, &[i64]),
        rows: &[u32],
        mark: Mark,
    ) -> Result<()> {
        self.frame.clear();
        let places = rows.iter().map(|&row| (batch.tags[row as usize], ordinals[row as usize]));
        frame::write(&mut self.frame, &Header { mark, ..self.header }, places);
        let columns = take_arrays(batch.rows.columns(), &UInt32Array::from(rows.to_vec()), None)?;
        self.rows.write(&mut self.frame, columns, rows.len())?;
        if self.frame.len() > USUAL_FRAME_BYTES && rows.len() > 1 {
            let (first, second) = rows.split_at(rows.len() / 2);
            self.add_rows(frames, share, (batch, ordinals), first, self.told[share])?;
            return self.add_rows(frames, share, (batch, ordinals), second, mark);
        }
        if self.frame.len() > LARGEST_FRAME_BYTES {
            let reason = format!("it is over {} MiB, the most that a shuffle carries", LARGEST_FRAME_BYTES >> 20);
            return Err(BadRow::in_batch(batch, rows[0] as usize, reason).to_error().with_help("filter it out"));
        }
        self.add_frame(frames, share, batch.tags[rows[0] as usize], mark);
        Ok(())
    }

    fn add_frame(&mut self, frames: &mut Frames, share: usize, tag: Tag, mark: Mark) {
        frames.shares.append_value(share as i32);
        frames.values.append_value(&self.frame);
        frames.tags.push(tag);
        self.told[share] = mark;
    }
}
