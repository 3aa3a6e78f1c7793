//! Reads a source's partitions into the operators that are fused with it.

use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use actix::{Handler, Message};
use tokio::sync::oneshot;

use super::activity::{Activity, Stopwatch};
use super::barrier::{Barrier, Part};
use super::chain::Chain;
use super::pace::BatchLimit;
use super::partition_watermarks::PartitionWatermarks;
use super::worker::{Measures, ReadMeasures, Task, Worker};
use crate::{Batch, Output, Positions, Read, Reader, Result};

pub struct SourceTask {
    name: String,
    reader: Box<dyn Reader>,
    chain: Chain,
    /// Present while there is an order to read. Answered when its end is reached.
    reading: Option<oneshot::Sender<Positions>>,
    /// A barrier to send, and whether it is the run's last.
    ending_epoch: Option<(Barrier, bool)>,
    stopped: bool,
    resting: Stopwatch,
    turn_limit: BatchLimit,
    lane_limit: BatchLimit,
    last_batch_rows: usize,
    blocked_since: Option<Instant>,
}

impl SourceTask {
    pub fn new(name: String, reader: Box<dyn Reader>, chain: Chain) -> Self {
        Self {
            name,
            reader,
            chain,
            reading: None,
            ending_epoch: None,
            stopped: false,
            resting: Stopwatch::default(),
            turn_limit: BatchLimit::for_turns(),
            lane_limit: BatchLimit::for_lanes(),
            last_batch_rows: 0,
            blocked_since: None,
        }
    }

    /// Waits for room, and learns from the wait how quickly downstream works.
    fn poll_room(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if self.chain.poll_room(cx).is_pending() {
            self.blocked_since.get_or_insert_with(Instant::now);
            return Poll::Pending;
        }
        let waited = self.blocked_since.take().map_or(Duration::ZERO, |since| since.elapsed());
        self.lane_limit.observe(self.last_batch_rows, waited);
        Poll::Ready(())
    }

    fn poll_read(&mut self, cx: &mut Context<'_>) -> Poll<Result<()>> {
        self.resting.run_if(self.reading.is_none());
        if self.reading.is_none() {
            return Poll::Pending;
        }
        ready!(self.poll_room(cx));
        let (started, mut output) = (Instant::now(), Output::default());
        let max_rows = self.turn_limit.rows().min(self.lane_limit.rows());
        let read = self.reader.poll_read(cx, max_rows, &mut output)?;
        self.last_batch_rows = output.batches.iter().map(Batch::len).sum::<usize>() + output.bad_rows.len();
        self.chain.push_read(output)?;
        self.turn_limit.observe(self.last_batch_rows, started.elapsed());
        if ready!(read) == Read::ReachedEnd
            && let Some(reached) = self.reading.take()
        {
            reached.send(self.reader.positions()).ok();
        }
        Poll::Ready(Ok(()))
    }

    fn send_watermark(&mut self, cx: &mut Context<'_>) {
        if let Some(watermarks) = &mut self.chain.watermarks {
            let mark = watermarks.poll(&*self.reader, cx);
            self.chain.send_watermark(mark);
        } else if let Some(mark) = self.reader.watermark() {
            self.chain.send_watermark(mark);
        }
    }

    fn end_epoch(&mut self, barrier: &Barrier, cx: &mut Context<'_>) {
        self.send_watermark(cx);
        let watermarks = self.chain.watermarks.as_ref().map(PartitionWatermarks::save).unwrap_or_default();
        barrier.hand_in(Part::Positions { source: self.name.clone(), positions: self.reader.positions(), watermarks });
        self.chain.pass_barrier(barrier);
        // A sink takes no rows while it commits, which says nothing of its pace.
        self.lane_limit.excuse_one();
    }
}

impl Task for SourceTask {
    fn poll_step(&mut self, cx: &mut Context<'_>) -> Poll<Result<()>> {
        if let Some((barrier, last)) = self.ending_epoch.take() {
            self.end_epoch(&barrier, cx);
            self.stopped = last;
        }
        if self.stopped {
            return Poll::Pending;
        }
        let read = self.poll_read(cx)?;
        self.send_watermark(cx);
        read.map(Ok)
    }

    fn measure(&mut self) -> Measures {
        let read = ReadMeasures { source: self.name.clone(), positions: self.reader.positions() };
        Measures { read: Some(read), ..self.chain.measure() }
    }

    fn take_activity(&mut self) -> Activity {
        let mut activity = Activity { resting: self.resting.take(), ..self.chain.take_activity() };
        activity.account.read = activity.rows;
        activity
    }
}

pub enum Order {
    ReadUntil { end: Option<Positions>, reached: oneshot::Sender<Positions> },
    EndEpoch { barrier: Barrier, last: bool },
    BacklogDrained,
}

impl Message for Order {
    type Result = ();
}

impl Handler<Order> for Worker<SourceTask> {
    type Result = ();

    fn handle(&mut self, order: Order, _: &mut Self::Context) {
        self.guarded(|task| {
            match order {
                Order::ReadUntil { end, reached } => {
                    if let Some((marks, end)) = task.chain.watermarks.as_mut().zip(end.as_ref()) {
                        marks.expect_rows(&task.reader.positions(), end);
                    }
                    task.reader.read_until(end)?;
                    task.reading = Some(reached);
                }
                Order::EndEpoch { barrier, last } => task.ending_epoch = Some((barrier, last)),
                Order::BacklogDrained => {
                    task.chain.watermarks.iter_mut().for_each(|marks| marks.note_backlog_drained())
                }
            }
            Ok(())
        });
    }
}
