//! A replication connection, which tokio-postgres does not offer. It takes simple queries only.
//!
//! Messages are lent out of the receive buffer, so a row costs no allocation, and no task is woken for it.

mod login;

use std::io;
use std::time::Duration;

use bytes::BytesMut;
use postgres_protocol::message::frontend;
use swiftwater_engine::{Error, Result};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadHalf, WriteHalf};
use tokio::time::Instant;

use super::Origin;
use crate::postgres::fields::Fields;
use crate::postgres::server::Failure;

const READ_SIZE: usize = 256 << 10;

/// Values are written as `values` expects them, nothing times out, and no policy hides rows without a word.
const SETTINGS: &str = "
    SET DateStyle = ISO; SET TimeZone = UTC; SET IntervalStyle = postgres; SET bytea_output = hex;
    SET extra_float_digits = 3; SET search_path = pg_catalog; SET row_security = off; SET jit = off;
    SELECT set_config(name, '0', false) FROM pg_settings WHERE name IN ('statement_timeout', 'lock_timeout',
        'transaction_timeout', 'idle_session_timeout', 'idle_in_transaction_session_timeout')";

pub trait Transport: AsyncRead + AsyncWrite + Unpin + Send {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send> Transport for T {}

type Socket = Box<dyn Transport>;

pub struct Wire {
    pub inbox: Inbox,
    pub outbox: Outbox,
}

pub struct Outbox(WriteHalf<Socket>);

pub struct Inbox {
    socket: ReadHalf<Socket>,
    buffer: Vec<u8>,
    /// Where the first message starts that has not been lent out.
    unread: usize,
    /// How long the server may say nothing while it is waited for. `None` is for ever.
    pub patience: Option<Duration>,
    waiting_since: Option<Instant>,
}

impl Wire {
    pub async fn open(origin: &Origin) -> Result<Self> {
        let opened = async {
            let (config, tls) = origin.replication_login().await?;
            let mut wire = login::connect(&config, tls, origin.timeout()).await?;
            wire.query(SETTINGS).await?;
            // A server that skips a huge transaction answers only every half `wal_sender_timeout`.
            wire.inbox.patience = Some(origin.timeout() * 4);
            Ok(wire)
        };
        opened.await.map_err(|error: Error| error.context(format!("replicating {}", origin.describe())))
    }

    fn new(socket: Socket) -> Self {
        let (socket, outbox) = tokio::io::split(socket);
        let inbox = Inbox { socket, buffer: Vec::new(), unread: 0, patience: None, waiting_since: None };
        Self { inbox, outbox: Outbox(outbox) }
    }

    /// Leaves the answer in the inbox.
    pub async fn ask(&mut self, sql: &str) -> Result<()> {
        self.outbox.send(|out| frontend::query(sql, out)).await
    }

    /// Gives the last row of the answer, in which NULL is empty.
    pub async fn query(&mut self, sql: &str) -> Result<Vec<String>> {
        self.ask(sql).await?;
        let mut row = Vec::new();
        loop {
            match self.inbox.receive().await? {
                (b'Z', _) => return Ok(row),
                (b'D', body) => row = parse_row(Fields(body)).ok_or_else(garbled)?,
                _ => {}
            }
        }
    }
}

impl Outbox {
    pub async fn send(&mut self, write: impl FnOnce(&mut BytesMut) -> io::Result<()>) -> Result<()> {
        let mut message = BytesMut::new();
        write(&mut message).map_err(Error::invalid)?;
        self.0.write_all(&message).await.map_err(broken)?;
        self.0.flush().await.map_err(broken)
    }
}

impl Inbox {
    /// The length of the next message, if all of it has arrived.
    #[inline]
    fn arrived(&self) -> Option<usize> {
        let mut unread = Fields(self.buffer.get(self.unread + 1..)?);
        let length = (unread.u32()? as usize).max(4);
        (unread.0.len() >= length - 4).then_some(1 + length)
    }

    /// How many bytes have arrived and not been lent out.
    pub fn backlog(&self) -> usize {
        self.buffer.len() - self.unread
    }

    /// The tag and body of the next message that has arrived. The server's errors become ours.
    #[inline]
    pub fn next(&mut self) -> Result<Option<(u8, &[u8])>> {
        let Some(length) = self.arrived() else { return Ok(None) };
        let message = &self.buffer[self.unread..][..length];
        self.unread += length;
        if message[0] == b'E' {
            return Err(parse_error(&message[5..]));
        }
        Ok(Some((message[0], &message[5..])))
    }

    /// Waits for more bytes, and says how many came. Cancelling it loses nothing, and does not renew the patience.
    pub async fn fill(&mut self) -> Result<usize> {
        self.buffer.drain(..std::mem::take(&mut self.unread));
        if self.buffer.len() < READ_SIZE {
            // One huge row must not keep its memory.
            self.buffer.shrink_to(4 * READ_SIZE);
        }
        self.buffer.reserve(READ_SIZE);
        let since = *self.waiting_since.get_or_insert_with(Instant::now);
        let read = self.socket.read_buf(&mut self.buffer);
        let count = match self.patience {
            Some(patience) => {
                tokio::time::timeout_at(since + patience, read).await.map_err(|_| Failure::timed_out(patience).error)?
            }
            None => read.await,
        };
        self.waiting_since = None;
        match count.map_err(broken)? {
            0 => Err(Error::unavailable("the server closed the replication connection")),
            count => Ok(count),
        }
    }

    pub async fn receive(&mut self) -> Result<(u8, &[u8])> {
        while self.arrived().is_none() {
            self.fill().await?;
        }
        self.next()?.ok_or_else(garbled)
    }
}

fn parse_row(mut body: Fields) -> Option<Vec<String>> {
    (0..body.u16()?).map(|_| Some(String::from_utf8_lossy(body.value()?.unwrap_or_default()).into_owned())).collect()
}

fn parse_error(body: &[u8]) -> Error {
    let field = |code| body.split(|&byte| byte == 0).find_map(|field| field.strip_prefix(&[code]));
    let text = |code| field(code).map(String::from_utf8_lossy);
    let (sqlstate, message) = (text(b'C').unwrap_or_default(), text(b'M').unwrap_or_default());
    let error = Failure::answered(&sqlstate, &message, text(b'D').as_deref()).error;
    match &*sqlstate {
        // The slot may still be held by a reader that has gone.
        "55006" => Error::unavailable(error.message()).with_help("if another process is reading it, stop that one"),
        "53400" => error.with_help("drop a slot that is no longer used, or raise `max_replication_slots`"),
        _ => error,
    }
}

pub fn garbled() -> Error {
    Error::external("the server sent a message that is not in the replication protocol")
}

fn broken(cause: io::Error) -> Error {
    Failure::of_transport(&cause, true).error
}
