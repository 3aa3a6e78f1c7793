//! A table's changes as a stream. The checkpoint holds the position, and the slot only keeps the log for it.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use swiftwater_engine::{Error, FlowContext, OpenSource, Positions, ReadRequest, Result, Source, Tracker};
use tokio::sync::{Mutex, OnceCell};
use xxhash_rust::xxh3::xxh3_64;

use super::follower::{Follower, START_AGAIN, Start};
use super::reader::{ChangeReader, Position};
use super::spool::Spool;
use super::subject::Subject;
use crate::Options;
use crate::postgres::changes::rows::{Rows, with_system_columns};
use crate::postgres::changes::{Control, Lsn};

pub struct ChangeSource {
    subject: Subject,
    wants_snapshot: bool,
    slot: Option<String>,
}

impl ChangeSource {
    pub fn new(options: &Options) -> Result<Self> {
        let mut reader = options.reader();
        let (wants_snapshot, slot) = (reader.flag("snapshot").unwrap_or(true), reader.parsed("slot", parse_slot));
        if options.get("schema").is_none() {
            reader.required("schema");
        }
        let source = Self { subject: Subject::read(options, reader)?, wants_snapshot, slot };
        Rows::new(source.schema(), 0).map_err(|error| error.for_option("schema"))?;
        Ok(source)
    }

    /// Where to read from, and the reader's place unless it starts afresh.
    async fn start(&self, saved: Option<Positions>, spool: Option<Spool>) -> Result<(Start, Option<Position>)> {
        let afresh = |spool| Ok((if self.wants_snapshot { Start::Snapshot(spool) } else { Start::Now }, None));
        let Some(saved) = saved else { return afresh(spool) };
        let refuse = |why: &str| Err(Error::checkpoint(format!("the checkpoint {why}")).with_help(START_AGAIN));
        let Some(position @ Position { lsn, rows, sort_key }) = Position::read(&saved, &self.subject.name.to_string())
        else {
            return refuse(&format!("is not of the table {}", self.subject.name));
        };
        if lsn != Lsn::default() {
            // The transaction that was cut is read again from its first row.
            return Ok((Start::Resume { lsn, sort_key: sort_key - rows, saved }, Some(position)));
        }
        if let Some(spool) = spool.clone()
            && let Some(contents) = spool.contents().await?
        {
            return Ok((Start::Spooled { spool, contents, saved }, Some(position)));
        }
        if rows == 0 {
            afresh(spool)
        } else {
            refuse("holds a part of a snapshot, and the rest was not kept with these columns")
        }
    }
}

fn parse_slot(name: &str) -> Result<String> {
    let is_plain = name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'));
    if is_plain && name.len() <= 40 {
        return Ok(format!("swiftwater_flow_{name}"));
    }
    Err(Error::invalid("it takes up to 40 lowercase letters, digits and underscores"))
}

#[async_trait]
impl Source for ChangeSource {
    fn describe(&self) -> String {
        self.subject.describe()
    }

    fn schema(&self) -> SchemaRef {
        with_system_columns(self.subject.fields.clone())
    }

    async fn check(&self) -> Result<()> {
        let control = &mut self.subject.origin.control();
        self.subject.origin.check(control).await?;
        self.subject.inspect(control).await.map(drop)
    }

    async fn open(&self, flow: &FlowContext, request: ReadRequest) -> Result<OpenSource> {
        let mut control = self.subject.origin.control();
        // The name outlasts a full refresh, which would otherwise leave a slot behind to fill the server's disk.
        let database: String = control.one("SELECT to_json(current_database())::text", &[]).await?;
        let reader = xxh3_64([&*database, &flow.pipeline, &flow.flow, &request.name].join("\0").as_bytes());
        let slot = self.slot.clone().unwrap_or_else(|| format!("swiftwater_flow_{reader:016x}"));
        let spool = Spool::of(flow, &slot, &self.schema(), &request.columns)?;
        let (start, resumed) = self.start(request.resume, spool.clone()).await?;
        let slot = flow.storage.is_some().then_some(slot);
        slot.iter()
            .for_each(|slot| tracing::info!("{}: `{}` reads the replication slot `{slot}`", flow.flow, request.name));
        let (follower, chunks) =
            Follower::open(&self.subject, slot, start, |index| request.columns.contains(&index)).await?;

        let topic = self.subject.name.to_string();
        let position = resumed.unwrap_or(Position { lsn: follower.start, rows: 0, sort_key: 0 });
        let reader = ChangeReader::new(topic.clone(), request.columns, chunks, position, follower.table.clone());
        let tracker =
            Arc::new(ChangeTracker { topic, control: Mutex::new(control), follower, spool, cleared: OnceCell::new() });
        Ok(OpenSource { readers: vec![Box::new(reader)], tracker })
    }
}

struct ChangeTracker {
    topic: String,
    control: Mutex<Control>,
    follower: Follower,
    spool: Option<Spool>,
    cleared: OnceCell<()>,
}

#[async_trait]
impl Tracker for ChangeTracker {
    async fn latest(&self) -> Result<Positions> {
        let end = self.control.lock().await.end_of_log().await?;
        Ok(Positions::from_iter([(&self.topic, 0, end.0)]))
    }

    async fn committed(&self, positions: &Positions) -> Result<()> {
        let lsn = Lsn(positions.get(&self.topic, 0).unwrap_or(0));
        self.follower.confirmed.send_replace(lsn);
        if let Some(spool) = self.spool.as_ref().filter(|_| lsn != Lsn::default()) {
            self.cleared.get_or_try_init(|| spool.clear()).await?;
        }
        Ok(())
    }
}
