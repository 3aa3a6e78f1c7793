//! Turns a snapshot and a stream into chunks of rows, each as much as has arrived.

use std::convert::Infallible;

use arrow::array::RecordBatch;
use swiftwater_engine::time::now_micros;
use swiftwater_engine::{Error, Result};
use tokio::sync::{mpsc, watch};

use super::follower::START_AGAIN;
use super::subject::Subject;
use crate::postgres::changes::Lsn;
use crate::postgres::changes::catalog::Description;
use crate::postgres::changes::rows::{Layout, Rows, Unfit};
use crate::postgres::changes::snapshot::Snapshot;
use crate::postgres::changes::stream::{Event, Stream};
use crate::postgres::changes::wire::garbled;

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
    Snapshot(Snapshot),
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
            Opened::Snapshot(snapshot) => self.copy(snapshot).await?,
            Opened::Stream(stream) => stream,
        };
        stream.confirm_from(self.confirmed.clone());
        let (mut layout, mut told) = (None, (stream.position(), true));
        loop {
            let has_more = self.take_arrived(&mut stream, &mut layout)?;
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
                return Stream::start(snapshot.into_wire(), &self.slot, &self.subject.publication(self.table.oid), lsn)
                    .await;
            }
        }
    }

    /// Says whether it stopped for a full batch.
    fn take_arrived(&mut self, stream: &mut Stream, layout: &mut Option<Layout>) -> Result<bool> {
        while !self.rows.is_full() {
            match stream.next()? {
                None => return Ok(false),
                Some(Event::Change(stamp, change)) => {
                    self.rows.push(&stamp, layout.as_ref().ok_or_else(garbled)?, &change)?;
                    self.commit_times.resize(self.rows.len(), stamp.commit_time);
                }
                Some(Event::Relation(relation)) => {
                    self.subject.check_sent(&self.table, &relation).map_err(|error| error.with_help(START_AGAIN))?;
                    *layout = Some(Layout::new(&self.sources, relation.names()));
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
        if self.chunks.send(Ok(Chunk { rows, commit_times, unfit, is_snapshot, reached, is_whole })).await.is_err() {
            // The reader goes first, and the last checkpoint is yet to be confirmed.
            std::future::pending::<()>().await;
        }
        Ok(())
    }
}
