//! A table's changes as a stream. The checkpoint holds the position, and the slot only keeps the log for it.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use swiftwater_engine::{Error, FlowContext, OpenSource, Positions, ReadRequest, Result, Source, Tracker};
use tokio::sync::Mutex;
use xxhash_rust::xxh3::xxh3_64;

use super::follower::{Follower, START_AGAIN, Start};
use super::reader::{ChangeReader, Position};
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

    fn resume_from(&self, saved: Option<&Positions>) -> Result<Option<Position>> {
        let Some(saved) = saved else { return Ok(None) };
        let refuse = |why: &str| Err(Error::checkpoint(format!("the checkpoint {why}")).with_help(START_AGAIN));
        match Position::read(saved, &self.subject.name.to_string()) {
            None => refuse(&format!("is not of the table {}", self.subject.name)),
            Some(position) if position.lsn != Lsn::default() => Ok(Some(position)),
            Some(Position { rows: 0, .. }) => Ok(None),
            Some(_) => refuse("holds a part of a snapshot, and Postgres cannot give the rest of that one"),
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
        let (resumed, mut control) = (self.resume_from(request.resume.as_ref())?, self.subject.origin.control());
        let start = match resumed.zip(request.resume) {
            // The transaction that was cut is read again from its first row.
            Some((Position { lsn, rows, sort_key }, saved)) => Start::Resume { lsn, sort_key: sort_key - rows, saved },
            None if self.wants_snapshot => Start::Snapshot,
            None => Start::Now,
        };
        // The name outlasts a full refresh, which would otherwise leave a slot behind to fill the server's disk.
        let database: String = control.one("SELECT to_json(current_database())::text", &[]).await?;
        let reader = xxh3_64([&*database, &flow.pipeline, &flow.flow, &request.name].join("\0").as_bytes());
        let slot = self.slot.clone().unwrap_or_else(|| format!("swiftwater_flow_{reader:016x}"));
        let slot = flow.storage.is_some().then_some(slot);
        slot.iter()
            .for_each(|slot| tracing::info!("{}: `{}` reads the replication slot `{slot}`", flow.flow, request.name));
        let (follower, chunks) =
            Follower::open(&self.subject, slot, start, |index| request.columns.contains(&index)).await?;

        let topic = self.subject.name.to_string();
        let position = resumed.unwrap_or(Position { lsn: follower.start, rows: 0, sort_key: 0 });
        let reader = ChangeReader::new(topic.clone(), request.columns, chunks, position, follower.table.clone());
        let tracker = Arc::new(ChangeTracker { topic, control: Mutex::new(control), follower });
        Ok(OpenSource { readers: vec![Box::new(reader)], tracker })
    }
}

struct ChangeTracker {
    topic: String,
    control: Mutex<Control>,
    follower: Follower,
}

#[async_trait]
impl Tracker for ChangeTracker {
    async fn latest(&self) -> Result<Positions> {
        let end = self.control.lock().await.end_of_log().await?;
        Ok(Positions::from_iter([(&self.topic, 0, end.0)]))
    }

    async fn committed(&self, positions: &Positions) -> Result<()> {
        self.follower.confirmed.send_replace(Lsn(positions.get(&self.topic, 0).unwrap_or(0)));
        Ok(())
    }
}
