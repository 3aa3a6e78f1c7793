//! The user's own code as a sink of numbered batches, each of which has the same rows whenever it comes.
//!
//! A replay would not read the same rows into an epoch, so none is relied on. An epoch's rows are committed exactly
//! once to a file beside the checkpoint. The closure gets what is in that file, which is removed when it has succeeded.

use std::convert::Infallible;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use async_trait::async_trait;
use futures::FutureExt;
use futures::future::BoxFuture;
use swiftwater_engine::{
    AcceptMarker, Batch, Delivery, Error, FlowContext, Marker, Result, RowKind, Sink, SinkInput, SinkPlan, SinkQueue,
    SinkTerms, Writer,
};
use tokio::runtime::Handle;

use super::ForeachResult;
use crate::delta::{Place, off_the_runtime};
use crate::files::epochs::{self, EpochWriter, Target};
use crate::files::sink::journal::Journal;

const FOLDER: &str = "batches";
const EXTENSION: &str = ".arrows";

/// The rows of one epoch.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct MicroBatch {
    /// Rises from each batch to the next, not always by one.
    pub id: u64,
    /// What the ids count within. It lasts as long as the checkpoint, so a full refresh gets a new one.
    pub flow_id: String,
    /// At least one row.
    pub rows: Vec<RecordBatch>,
}

type Call = Arc<dyn Fn(MicroBatch) -> BoxFuture<'static, ForeachResult> + Send + Sync>;

/// Calls an async closure with each epoch's rows, in order. After a failure or a crash the last batch may come
/// again, with the same id and the same rows.
#[derive(Clone)]
pub struct ForeachBatch {
    call: Call,
}

impl ForeachBatch {
    /// `handle` runs on the tokio runtime that starts the flow. An error stops the flow.
    pub fn new<Work>(handle: impl Fn(MicroBatch) -> Work + Send + Sync + 'static) -> Self
    where
        Work: Future<Output = ForeachResult> + Send + 'static,
    {
        Self { call: Arc::new(move |batch| handle(batch).boxed()) }
    }
}

#[async_trait]
impl Sink for ForeachBatch {
    async fn plan(&self, input: &SinkInput) -> Result<Box<dyn SinkPlan>> {
        if input.kind == RowKind::DeadLetters {
            return Err(Error::invalid("dead letters do not come in numbered batches").with_help("use `Foreach`"));
        }
        Ok(Box::new(Plan { call: self.call.clone(), terms: epochs::terms(None, input, None)? }))
    }
}

struct Plan {
    call: Call,
    terms: SinkTerms,
}

#[async_trait]
impl SinkPlan for Plan {
    fn describe(&self) -> String {
        "foreach_batch".to_owned()
    }

    fn terms(&self) -> SinkTerms {
        self.terms.clone()
    }

    async fn take_over(&self, flow: &FlowContext, accept: AcceptMarker<'_>) -> Result<Option<Marker>> {
        Journal::claim(&place_of(flow)?, flow, accept).await
    }

    async fn open(&self, flow: &FlowContext, _: usize) -> Result<Vec<Box<dyn Writer>>> {
        let place = place_of(flow)?;
        let journal = Journal::open(&place, flow).await?;
        let (call, runtime, flow_id) = (self.call.clone(), Handle::current(), flow.id.to_string());
        Ok(vec![Box::new(Outbox { place, journal, flow_id, call, runtime, rows: Vec::new() })])
    }
}

fn place_of(flow: &FlowContext) -> Result<Place> {
    let storage = flow.storage.as_ref().ok_or_else(|| Error::invalid("`foreach_batch` needs `storage`"))?;
    Place::new(storage.join(FOLDER))
}

struct Outbox {
    place: Place,
    journal: Journal,
    flow_id: String,
    call: Call,
    runtime: Handle,
    rows: Vec<RecordBatch>,
}

#[async_trait(?Send)]
impl Writer for Outbox {
    async fn run(self: Box<Self>, queue: SinkQueue) -> Result<Infallible> {
        let target = off_the_runtime(move || self.repeat_unfinished().map(|()| *self)).await?;
        Box::new(EpochWriter { target, delivery: Delivery::ExactlyOnce, required: Vec::new() }).run(queue).await
    }
}

impl Target for Outbox {
    fn write(&mut self, batch: Batch) -> Result<()> {
        self.rows.push(batch.rows);
        Ok(())
    }

    fn commit(&mut self, marker: Option<Marker>) -> Result<()> {
        let (id, rows) = (marker.expect("delivery is exactly once").epoch, std::mem::take(&mut self.rows));
        let mut file = StreamWriter::try_new(Vec::new(), rows[0].schema_ref())?;
        rows.iter().try_for_each(|rows| file.write(rows))?;
        let name = self.file_name(id);
        if !self.journal.folder().create(&name, file.into_inner()?.into())? {
            return Err(Error::unavailable(format!("an earlier run has left other rows for batch {id}")));
        }
        self.journal.commit(marker, vec![name])?;
        self.deliver(id, rows)
    }
}

impl Outbox {
    /// There is one at most, since no batch is committed before the last has been delivered. A batch from before a
    /// full refresh is left out.
    fn repeat_unfinished(&self) -> Result<()> {
        for file in self.place.files()? {
            let name = file.location.filename().unwrap_or_default();
            let id = name.strip_prefix(&format!("{}.", self.flow_id)).and_then(|rest| rest.strip_suffix(EXTENSION));
            let Some(id) = id.and_then(|id| id.parse().ok()) else { continue };
            let Some(bytes) = self.place.read(name)? else { continue };
            let rows = StreamReader::try_new(&bytes[..], None).and_then(Iterator::collect);
            let damaged = |cause| Error::checkpoint(format!("{}/{name} is damaged: {cause}", self.place));
            self.deliver(id, rows.map_err(damaged)?)?;
        }
        Ok(())
    }

    fn deliver(&self, id: u64, rows: Vec<RecordBatch>) -> Result<()> {
        let batch = MicroBatch { id, flow_id: self.flow_id.clone(), rows };
        let outcome = self.runtime.block_on(async { (self.call)(batch).await });
        // One of our own errors keeps its kind, so that an outage restarts the flow.
        let failure = |cause: Box<dyn std::error::Error + Send + Sync>| {
            cause.downcast::<Error>().map_or_else(Error::external, |ours| *ours)
        };
        outcome.map_err(|cause| failure(cause).context(format!("foreach_batch failed at batch {id}")))?;
        self.place.remove([self.file_name(id)])
    }

    fn file_name(&self, id: u64) -> String {
        format!("{}.{id}{EXTENSION}", self.flow_id)
    }
}
