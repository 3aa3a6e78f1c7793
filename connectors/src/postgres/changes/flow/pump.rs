//! Turns a snapshot and a stream into chunks of rows, each as much as has arrived.

use std::convert::Infallible;

use arrow::array::RecordBatch;
use foldhash::HashMap;
use swiftwater_engine::time::now_micros;
use swiftwater_engine::{Error, Result};
use tokio::sync::{mpsc, watch};

use super::follower::START_AGAIN;
use super::spool::{Contents, Spool};
use super::subject::Subject;
use crate::postgres::changes::catalog::Description;
use crate::postgres::changes::rows::{Layout, Rows, Unfit};
use crate::postgres::changes::snapshot::Snapshot;
use crate::postgres::changes::stream::{Event, Stream};
use crate::postgres::changes::wire::garbled;
use crate::postgres::changes::{Lsn, Wire};

pub struct Chunk {
    pub rows: RecordBatch,
    pub commit_times: Vec<i64>,
    pub unfit: Vec<Unfit>,
    pub is_snapshot: bool,
    /// With this chunk, everything below has been given. It stays 0 until a snapshot's last.
    pub reached: Lsn,
    /// It does not end inside a transaction or a snapshot.
    pub is_whole: bool,
}

pub enum Opened {
    /// With the place where it is kept first, if a later run may have to go on from the middle of it.
    Snapshot(Snapshot, Option<Spool>),
    Spooled(Wire, Spool, Contents),
    Stream(Stream),
}

pub struct Pump {
    pub subject: Subject,
    pub table: Description,
    pub slot: String,
    pub sources: Vec<Option<String>>,
    pub rows: Rows,
    pub commit_times: Vec<i64>,
    pub chunks: mpsc::Sender<Result<Chunk>>,
    pub confirmed: watch::Receiver<Lsn>,
}

impl Pump {
    pub async fn run(&mut self, opened: Opened) -> Result<Infallible> {
        let mut stream = match opened {
            Opened::Snapshot(snapshot, None) => self.copy(snapshot).await?,
            Opened::Snapshot(mut snapshot, Some(spool)) => {
                let layout = Layout::new(&self.sources, snapshot.names());
                let contents = spool.fill(&mut snapshot, &mut self.rows, &layout).await?;
                self.replay(snapshot.into_wire(), &spool, &contents).await?
            }
            Opened::Spooled(wire, spool, contents) => self.replay(wire, &spool, &contents).await?,
            Opened::Stream(stream) => stream,
        };
        stream.confirm_from(self.confirmed.clone());
        let (mut layouts, mut told) = (HashMap::default(), (stream.position(), true));
        loop {
            let has_more = self.take_arrived(&mut stream, &mut layouts)?;
            let now = (stream.position(), !stream.is_in_transaction());
            if self.rows.len() > 0 || now != told {
                self.send(false, now.0, now.1).await?;
                told = now;
            }
            if !has_more {
                stream.fill().await?;
            }
        }
    }

    async fn copy(&mut self, mut snapshot: Snapshot) -> Result<Stream> {
        let (layout, lsn) = (Layout::new(&self.sources, snapshot.names()), snapshot.lsn);
        loop {
            let has_more = snapshot.read(&mut self.rows, &layout).await?;
            self.commit_times.resize(self.rows.len(), now_micros());
            self.send(true, if has_more { Lsn::default() } else { lsn }, !has_more).await?;
            if !has_more {
                return self.stream_from(snapshot.into_wire(), lsn).await;
            }
        }
    }

    /// Gives every row. The reader passes over those that its checkpoint has.
    async fn replay(&mut self, wire: Wire, spool: &Spool, contents: &Contents) -> Result<Stream> {
        for nth in 0..contents.files {
            let ((rows, unfit), is_whole) = (spool.read(contents, nth).await?, nth + 1 == contents.files);
            let commit_times = vec![now_micros(); rows.num_rows()];
            let reached = if is_whole { contents.lsn } else { Lsn::default() };
            pass_on(&self.chunks, Chunk { rows, commit_times, unfit, is_snapshot: true, reached, is_whole }).await;
        }
        self.stream_from(wire, contents.lsn).await
    }

    async fn stream_from(&mut self, wire: Wire, lsn: Lsn) -> Result<Stream> {
        Stream::start(wire, &self.slot, &self.subject.publication(self.table.oid), lsn).await
    }

    /// Says whether it stopped for a full batch. Each partition has a layout of its own.
    fn take_arrived(&mut self, stream: &mut Stream, layouts: &mut HashMap<u32, Layout>) -> Result<bool> {
        while !self.rows.is_full() {
            match stream.next()? {
                None => return Ok(false),
                Some(Event::Change(stamp, change)) => {
                    self.rows.push(&stamp, layouts.get(&change.relation).ok_or_else(garbled)?, &change)?;
                    self.commit_times.resize(self.rows.len(), stamp.commit_time);
                }
                Some(Event::Relation(relation)) => {
                    self.subject.check_sent(&self.table, &relation).map_err(|error| error.with_help(START_AGAIN))?;
                    layouts.insert(relation.oid, Layout::new(&self.sources, relation.names()));
                }
                Some(Event::Truncate(..)) => {
                    let message =
                        format!("{} was truncated, and the log does not say which rows went", self.subject.name);
                    return Err(Error::external(message).with_help(START_AGAIN));
                }
                Some(Event::Boundary | Event::Other) => {}
            }
        }
        Ok(true)
    }

    async fn send(&mut self, is_snapshot: bool, reached: Lsn, is_whole: bool) -> Result<()> {
        let unfit = std::mem::take(&mut self.rows.unfit);
        let (rows, commit_times) = (self.rows.finish()?, std::mem::take(&mut self.commit_times));
        pass_on(&self.chunks, Chunk { rows, commit_times, unfit, is_snapshot, reached, is_whole }).await;
        Ok(())
    }
}

async fn pass_on(chunks: &mpsc::Sender<Result<Chunk>>, chunk: Chunk) {
    if chunks.send(Ok(chunk)).await.is_err() {
        // The reader goes first, and the last checkpoint is yet to be confirmed.
        std::future::pending::<()>().await;
    }
}
