//! A slot's changes as they arrive, and the answers that keep the connection alive.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Duration, Instant};

use bytes::{BufMut, BytesMut};
use postgres_protocol::message::frontend::{self, CopyData};
use swiftwater_engine::time::now_micros;
use swiftwater_engine::{Error, Result};
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::pgoutput::{Change, EPOCH_MICROS, Message, Relation};
use super::rows::Stamp;
use super::wire::{Inbox, Outbox, garbled};
use super::{Lsn, Origin, Wire, slot};
use crate::postgres::fields::Fields;

const HEARTBEAT: Duration = Duration::from_secs(1);
const READ_AHEAD: usize = 32 << 20;

pub struct Stream {
    inbox: Inbox,
    /// Every transaction that committed below this has been given out whole.
    position: Lsn,
    transaction: Option<Stamp>,
    read_time: i64,
    received: Arc<AtomicI64>,
    confirmed: watch::Sender<Lsn>,
    /// Ends when it is dropped, which closes the connection.
    answering: JoinSet<Result<()>>,
}

pub enum Event<'a> {
    Relation(Relation),
    Change(Stamp, Change<'a>),
    Truncate(Stamp, Vec<u32>),
    /// No transaction is open, and the position may have moved.
    Boundary,
    Other,
}

impl Stream {
    /// Connects, and starts with the transaction that commits at or after `from`.
    pub async fn open(origin: &Origin, slot: &str, publication: &str, from: Lsn) -> Result<Self> {
        slot::when_free(&mut origin.control(), slot, Instant::now() + slot::RELEASE).await?;
        Self::start(Wire::open(origin).await?, slot, publication, from).await
    }

    pub async fn start(mut wire: Wire, slot: &str, publication: &str, from: Lsn) -> Result<Self> {
        let options = format!("proto_version '1', publication_names '{publication}'");
        wire.ask(&format!("START_REPLICATION SLOT {slot} LOGICAL {from} ({options})")).await?;
        while wire.inbox.receive().await?.0 != b'W' {}
        let (received, confirmed) = (Arc::new(AtomicI64::new(0)), watch::Sender::default());
        let answering = JoinSet::from_iter([answer(wire.outbox, received.clone(), confirmed.subscribe())]);
        Ok(Self {
            inbox: wire.inbox,
            position: from,
            transaction: None,
            read_time: now_micros(),
            received,
            confirmed,
            answering,
        })
    }

    pub fn position(&self) -> Lsn {
        self.position
    }

    pub fn is_in_transaction(&self) -> bool {
        self.transaction.is_some()
    }

    /// Takes the place below which everything is safely stored, so that the server can let go of that log.
    pub fn confirm(&self, lsn: Lsn) {
        self.confirmed.send_replace(lsn);
    }

    /// Confirms what `stored` holds now and later, even while the stream is not read.
    pub fn confirm_from(&mut self, mut stored: watch::Receiver<Lsn>) {
        let confirmed = self.confirmed.clone();
        stored.mark_changed();
        self.answering.spawn(async move {
            while stored.changed().await.is_ok() {
                confirmed.send_replace(*stored.borrow_and_update());
            }
            Ok(())
        });
    }

    /// Sends what has been confirmed, and frees the slot for another stream.
    pub async fn close(&mut self) {
        self.confirmed = watch::Sender::default();
        self.answering.join_next().await;
    }

    /// The next of the events that have arrived.
    #[inline]
    pub fn next(&mut self) -> Result<Option<Event<'_>>> {
        let Some((tag, body)) = self.inbox.next()? else { return Ok(None) };
        let mut body = Fields(body);
        let reached = match (tag, body.u8()) {
            (b'd', Some(b'w')) => match body.bytes(24).and_then(|_| Message::parse(body)).ok_or_else(garbled)? {
                Message::Begin { lsn, time, xid } => {
                    self.transaction = Some(Stamp { lsn, xid, commit_time: time, read_time: self.read_time });
                    return Ok(Some(Event::Other));
                }
                Message::Commit { end } => end,
                Message::Relation(relation) => return Ok(Some(Event::Relation(relation))),
                Message::Change(change) => {
                    return Ok(Some(Event::Change(self.transaction.ok_or_else(garbled)?, change)));
                }
                Message::Truncate(oids) => {
                    return Ok(Some(Event::Truncate(self.transaction.ok_or_else(garbled)?, oids)));
                }
                Message::Other => return Ok(Some(Event::Other)),
            },
            (b'd', Some(b'k')) if self.transaction.is_none() => Lsn(body.i64().ok_or_else(garbled)?),
            (b'c' | b'C', _) => return Err(Error::unavailable("the server is shutting down")),
            _ => return Ok(Some(Event::Other)),
        };
        self.transaction = None;
        self.position = self.position.max(reached);
        self.received.store(reached.0, Ordering::Relaxed);
        Ok(Some(Event::Boundary))
    }

    /// Waits for more to arrive, and says how many bytes did. It can be cancelled.
    pub async fn fill(&mut self) -> Result<usize> {
        let count = self.inbox.fill().await?;
        self.read_time = now_micros();
        Ok(count)
    }

    /// The same for a reader in no hurry. The server sends each row by itself, and waking for each would slow both.
    pub async fn fill_lazily(&mut self) -> Result<()> {
        if self.fill().await? < 64 << 10 {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        Ok(())
    }

    /// Keeps the server sending while `work` is done.
    pub async fn reading_ahead<T>(&mut self, work: impl Future<Output = T>) -> T {
        let read = async {
            // A broken connection fails the next read too.
            while self.inbox.backlog() < READ_AHEAD && self.fill_lazily().await.is_ok() {}
            std::future::pending().await
        };
        tokio::select! {
            done = work => done,
            never = read => never,
        }
    }
}

/// Runs apart from the reader, since the server hangs up on a silent client however good its reason.
async fn answer(mut outbox: Outbox, received: Arc<AtomicI64>, mut confirmed: watch::Receiver<Lsn>) -> Result<()> {
    loop {
        // A heartbeat confirms nothing. The server then goes by what was received, and need not wait for us to
        // store it before it can shut down.
        let flushed = match tokio::time::timeout(HEARTBEAT, confirmed.changed()).await {
            Ok(Ok(())) => confirmed.borrow_and_update().0,
            Ok(Err(_)) => return outbox.send(terminate).await,
            Err(_) => 0,
        };
        let mut status = vec![b'r'];
        for field in [received.load(Ordering::Relaxed), flushed, flushed, now_micros() - EPOCH_MICROS] {
            status.put_i64(field);
        }
        // Asks for a reply, so that silence means a lost server.
        status.put_u8(1);
        outbox.send(|out| CopyData::new(&*status).map(|message| message.write(out))).await?;
    }
}

fn terminate(out: &mut BytesMut) -> std::io::Result<()> {
    frontend::terminate(out);
    Ok(())
}
