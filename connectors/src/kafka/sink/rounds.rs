//! Decides when rows go to librdkafka: at once while the broker is idle, and all together after each answer.
//!
//! An idempotent producer sends nothing more to a partition that has five messages on the way. If it holds more
//! that are ready, its thread spins until the answer comes, which on a small machine takes the broker's own core. So
//! rows gather here instead. Handing them over must not wake a send of the first few either, so the producer lingers,
//! and a flush ends the linger once it has them all. While rounds are tiny the flush is kept going, which spares each
//! of them two thread wake-ups.

use std::sync::mpsc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures::FutureExt;
use swiftwater_engine::Parcel;
use tokio::sync::oneshot::{self, error::TryRecvError};

use super::layout::Messages;
use crate::kafka::ffi::{Client, Producer};
use crate::kafka::settings::{Distance, Settings};
use crate::kafka::threads::detach;

/// librdkafka's `RD_KAFKA_IDEMP_MAX_INFLIGHT`, which it compares with messages and not with requests.
const MESSAGES_IN_FLIGHT: usize = 5;
/// So few rows are all handed over before librdkafka's thread is awake.
const TINY_ROUND: usize = 16;
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

pub type Round = Vec<(Parcel, Messages)>;

pub struct Rounds {
    gathered: Round,
    rows: usize,
    bytes: usize,
    distance: Distance,
    /// A flush blocks until its rows are answered, so it has a thread. `None` if the user chose a linger.
    flusher: Option<mpsc::Sender<(Client, oneshot::Sender<()>)>>,
    flush: Option<oneshot::Receiver<()>>,
}

impl Rounds {
    pub fn new(settings: &Settings, distance: Distance) -> Self {
        let flusher = settings.get("linger.ms").is_none().then(|| {
            let (flusher, orders) = mpsc::channel::<(Client, _)>();
            detach(move || orders.into_iter().for_each(|(client, _dropped_when_done)| client.flush(FLUSH_TIMEOUT)));
            flusher
        });
        Self { gathered: Vec::new(), rows: 0, bytes: 0, distance, flusher, flush: None }
    }

    /// Near a broker, few enough rows that they stay in cache. Far from it, enough to fill the round trip.
    pub fn has_room(&self) -> bool {
        let (rows, bytes) = match self.distance {
            Distance::Near => (4096, 2 << 20),
            Distance::Far => (32_768, 16 << 20),
        };
        self.rows < rows && self.bytes < bytes
    }

    pub fn add(&mut self, parcel: Parcel, messages: Messages) {
        self.rows += parcel.batch().len();
        self.bytes += messages.bytes();
        self.gathered.push((parcel, messages));
    }

    /// Ready when the gathered rows can go, with this many still `unanswered`.
    pub fn poll_next(&mut self, cx: &mut Context<'_>, producer: &mut Producer, unanswered: usize) -> Poll<Round> {
        if self.gathered.is_empty() || unanswered >= MESSAGES_IN_FLIGHT {
            return Poll::Pending;
        }
        let joins_flush = unanswered > 0 || (self.rows <= TINY_ROUND && producer.prolongs_flush());
        if !joins_flush && let Some(flush) = &mut self.flush {
            producer.let_flush_end();
            ready!(flush.poll_unpin(cx)).ok();
            self.flush = None;
        }
        (self.rows, self.bytes) = (0, 0);
        Poll::Ready(std::mem::take(&mut self.gathered))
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
