//! Decides when rows go to librdkafka: at once while the broker is idle, and all together after each answer.
//!
//! An idempotent producer sends nothing more to a partition that has five messages on the way. If it holds more
//! that are ready, its thread spins until the answer comes, which on a small machine takes the broker's own core. So
//! rows gather here instead. Handing them over must not wake a send of the first few either, so the producer lingers,
//! and a flush ends the linger once it has them all. While rounds are tiny the flush is kept going, which spares each
//! of them two thread wake-ups.
//!
//! A second request would make the thread spin too, so a round has no more for a partition than one request holds.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::mpsc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures::FutureExt;
use tokio::sync::oneshot::{self, error::TryRecvError};
use tokio::time::{Sleep, sleep};

use super::sharing::Load;
use crate::kafka::ffi::{Client, Producer};
use crate::kafka::settings::{Distance, Settings};
use crate::kafka::threads::detach;

/// librdkafka's `RD_KAFKA_IDEMP_MAX_INFLIGHT`, which it compares with messages and not with requests.
const MESSAGES_IN_FLIGHT: usize = 5;
/// So few rows are all handed over before librdkafka's thread is awake.
const TINY_ROUND: usize = 16;
/// So much is worth its requests however soon it follows the last.
const LARGE_ROUND_BYTES: usize = 32 << 10;
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

/// Counts the rows that the producer has been handed in one round.
#[derive(Default)]
struct Round {
    rows_by_partition: Vec<usize>,
    bytes: usize,
}

impl Round {
    fn clear(&mut self) {
        self.rows_by_partition.clear();
        self.bytes = 0;
    }

    #[inline]
    fn count(&mut self, partition: u32) {
        let partition = partition as usize;
        if partition >= self.rows_by_partition.len() {
            self.rows_by_partition.resize(partition + 1, 0);
        }
        self.rows_by_partition[partition] += 1;
    }

    /// Supposes that further rows spread over the partitions as these did.
    fn fullest_request_with(&self, load: &Load) -> usize {
        let (most, all) = (self.rows_by_partition.iter().max(), self.rows_by_partition.iter().sum::<usize>());
        most.map_or(0, |most| (self.bytes + load.messages.bytes()) * most / all)
    }
}

pub struct Rounds {
    gathered: VecDeque<Load>,
    rows: usize,
    bytes: usize,
    round: Round,
    distance: Distance,
    /// A flush blocks until its rows are answered, so it has a thread. `None` if the user chose a linger.
    flusher: Option<mpsc::Sender<(Client, oneshot::Sender<()>)>>,
    flush: Option<oneshot::Receiver<()>>,
    /// The least time from one round to the next, unless that is large.
    spacing: Duration,
    pause: Option<Pin<Box<Sleep>>>,
}

impl Rounds {
    pub fn new(settings: &Settings, distance: Distance, spacing: Duration) -> Self {
        let flusher = settings.get("linger.ms").is_none().then(|| {
            let (flusher, orders) = mpsc::channel::<(Client, _)>();
            detach(move || orders.into_iter().for_each(|(client, _dropped_when_done)| client.flush(FLUSH_TIMEOUT)));
            flusher
        });
        let (gathered, round) = Default::default();
        Self { gathered, rows: 0, bytes: 0, round, distance, flusher, flush: None, spacing, pause: None }
    }

    /// Near a broker, few enough rows that they stay in cache. Far from it, enough to fill the round trip.
    pub fn has_room(&self) -> bool {
        let (rows, bytes) = match self.distance {
            Distance::Near => (4096, 2 << 20),
            Distance::Far => (32_768, 16 << 20),
        };
        self.rows < rows && self.bytes < bytes
    }

    pub fn is_empty(&self) -> bool {
        self.gathered.is_empty()
    }

    pub fn add(&mut self, load: Load) {
        self.rows += load.parcel.batch().len();
        self.bytes += load.messages.bytes();
        self.gathered.push_back(load);
    }

    /// Ready when a new round can begin, with this many still `unanswered`.
    pub fn poll_next(&mut self, cx: &mut Context<'_>, producer: &Producer, unanswered: usize) -> Poll<()> {
        if self.gathered.is_empty() || unanswered >= MESSAGES_IN_FLIGHT {
            return Poll::Pending;
        }
        if self.bytes < LARGE_ROUND_BYTES
            && self.has_room()
            && let Some(pause) = &mut self.pause
        {
            ready!(pause.poll_unpin(cx));
        }
        let joins_flush = unanswered > 0 || (self.rows <= TINY_ROUND && producer.prolongs_flush());
        if !joins_flush && let Some(flush) = &mut self.flush {
            producer.let_flush_end();
            ready!(flush.poll_unpin(cx)).ok();
            self.flush = None;
        }
        self.round.clear();
        self.pause = (!self.spacing.is_zero()).then(|| Box::pin(sleep(self.spacing)));
        Poll::Ready(())
    }

    /// The oldest load, if the round's requests have room for it. The first always fits.
    pub fn take(&mut self, request_bytes: usize) -> Option<Load> {
        let load = self.gathered.pop_front_if(|load| self.round.fullest_request_with(load) <= request_bytes)?;
        self.rows -= load.parcel.batch().len();
        self.bytes -= load.messages.bytes();
        self.round.bytes += load.messages.bytes();
        Some(load)
    }

    /// Notes where a row of this round goes.
    #[inline]
    pub fn count(&mut self, partition: u32) {
        self.round.count(partition);
    }

    /// Sends what the producer has been handed. A flush that is still going does that already.
    pub fn release(&mut self, client: &Client) {
        let is_going = self.flush.as_mut().is_some_and(|flush| flush.try_recv() == Err(TryRecvError::Empty));
        if !is_going && let Some(flusher) = &self.flusher {
            let (done, flush) = oneshot::channel();
            flusher.send((client.clone(), done)).ok();
            self.flush = Some(flush);
        }
    }
}
