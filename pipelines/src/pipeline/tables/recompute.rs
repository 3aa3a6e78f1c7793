//! The source of a materialized view that is computed again: the whole result, whenever what it reads has changed.
//!
//! Its offset counts the changes that it has seen. One read gives all of a result, so no epoch ends within one. A
//! deleted row comes first and stands for all earlier rows, so an empty result reaches the table too.

use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use arrow::array::{RecordBatch, new_null_array};
use arrow::compute::cast;
use arrow::datatypes::{FieldRef, Schema, SchemaRef};
use async_trait::async_trait;
use futures::FutureExt;
use futures::future::RemoteHandle;
use parking_lot::Mutex;
use swiftwater_connectors::delta::{self, Place, off_the_runtime};
use swiftwater_engine::time::now_micros;
use swiftwater_engine::{
    Batch, FlowContext, OpenSource, Output, Partition, Positions, Read, ReadRequest, Reader, Result, Source, Table,
    Tag, Tracker,
};
use tokio::runtime::Handle;
use tokio::sync::watch;

use crate::StaticTable;

const POLL: Duration = Duration::from_millis(250);

pub struct Recompute {
    pub query: StaticTable,
    pub reason: String,
    /// Of the pipeline's own tables that the query reads.
    pub places: Vec<Place>,
    pub others: Vec<Arc<dyn Table>>,
}

#[async_trait]
impl Source for Recompute {
    fn describe(&self) -> String {
        format!("recomputed, since {}", self.reason)
    }

    fn schema(&self) -> SchemaRef {
        let nullable = |field: &FieldRef| field.as_ref().clone().with_nullable(true);
        Arc::new(Schema::new(self.query.schema().fields().iter().map(nullable).collect::<Vec<_>>()))
    }

    async fn open(&self, flow: &FlowContext, request: ReadRequest) -> Result<OpenSource> {
        let ReadRequest { name, columns, resume, .. } = request;
        let offset = resume.and_then(|resume| resume.get(&name, 0)).unwrap_or(0);
        let inputs = Inputs {
            changes: offset,
            tables: self.places.iter().map(|place| (place.clone(), None)).collect(),
            signals: self.others.iter().filter_map(|table| table.changes()).collect(),
            reload_every: self.others.iter().filter_map(|table| table.refresh_interval()).min(),
            reloaded: None,
        };
        let changes = Arc::new(Changes { name, inputs: Arc::new(Mutex::new(inputs)) });
        let reader = Results {
            query: self.query.clone(),
            schema: Arc::new(self.schema().project(&columns)?),
            columns,
            // A preview keeps nothing, and shows only real rows.
            clears_table: flow.storage.is_some(),
            changes: changes.clone(),
            runtime: Handle::current(),
            coming: None,
            offset,
            end: offset,
        };
        Ok(OpenSource { readers: vec![Box::new(reader)], tracker: changes })
    }
}

struct Inputs {
    changes: i64,
    tables: Vec<(Place, Option<delta::Table>)>,
    signals: Vec<watch::Receiver<()>>,
    reload_every: Option<Duration>,
    /// `None` at a start, when anything may have changed, even the query.
    reloaded: Option<Instant>,
}

impl Inputs {
    /// Blocks.
    fn count_changes(&mut self) -> Result<i64> {
        if self.reloaded.is_none_or(|then| self.reload_every.is_some_and(|every| then.elapsed() >= every)) {
            (self.changes, self.reloaded) = (self.changes + 1, Some(Instant::now()));
        }
        for signal in &mut self.signals {
            self.changes += i64::from(signal.borrow_and_update().has_changed());
        }
        for (place, table) in &mut self.tables {
            let before = table.as_ref().map(delta::Table::version);
            let outcome = match table.as_mut() {
                Some(table) => table.refresh(),
                None => delta::Table::open(place).map(|opened| *table = opened),
            };
            self.changes += i64::from(table.as_ref().map(delta::Table::version) != before);
            outcome?;
        }
        Ok(self.changes)
    }
}

struct Changes {
    name: String,
    inputs: Arc<Mutex<Inputs>>,
}

impl Changes {
    async fn count(&self) -> Result<i64> {
        let inputs = self.inputs.clone();
        off_the_runtime(move || inputs.lock().count_changes()).await
    }

    /// Waits for more changes than `seen`, and gives their count with a result that includes them.
    async fn next_result(self: Arc<Self>, seen: i64, query: StaticTable) -> Result<(i64, Vec<RecordBatch>)> {
        loop {
            let count = self.count().await?;
            if count > seen {
                return Ok((count, query.collect().await?));
            }
            tokio::time::sleep(POLL).await;
        }
    }
}

#[async_trait]
impl Tracker for Changes {
    async fn latest(&self) -> Result<Positions> {
        Ok(Positions::from_iter([(&self.name, 0, self.count().await?)]))
    }
}

type Coming = RemoteHandle<Result<(i64, Vec<RecordBatch>)>>;

struct Results {
    query: StaticTable,
    schema: SchemaRef,
    columns: Vec<usize>,
    clears_table: bool,
    changes: Arc<Changes>,
    runtime: Handle,
    coming: Option<Coming>,
    offset: i64,
    end: i64,
}

impl Reader for Results {
    fn read_until(&mut self, end: Option<Positions>) -> Result<()> {
        self.end = end.map_or(i64::MAX, |end| end.get(&self.changes.name, 0).unwrap_or(0));
        Ok(())
    }

    fn poll_read(&mut self, cx: &mut Context<'_>, _: usize, output: &mut Output) -> Poll<Result<Read>> {
        if self.offset >= self.end {
            return Poll::Ready(Ok(Read::ReachedEnd));
        }
        let coming = self.coming.get_or_insert_with(|| {
            let (work, result) = self.changes.clone().next_result(self.offset, self.query.clone()).remote_handle();
            self.runtime.spawn(work);
            result
        });
        let (offset, result) = ready!(coming.poll_unpin(cx))?;
        (self.offset, self.coming) = (offset, None);
        Poll::Ready(self.emit(&result, output).map(|()| Read::More))
    }

    fn positions(&self) -> Positions {
        Positions::from_iter([(&self.changes.name, 0, self.offset)])
    }
}

impl Results {
    fn emit(&self, result: &[RecordBatch], output: &mut Output) -> Result<()> {
        let (fields, now) = (self.schema.fields(), now_micros());
        let tag = Tag::new(Partition::new(&self.changes.name, 0), self.offset, now, now);
        if self.clears_table {
            let nulls = fields.iter().map(|field| new_null_array(field.data_type(), 1)).collect();
            output.emit(Batch::new(self.schema.clone(), nulls, vec![Tag { deleted: true, ..tag }])?);
        }
        for rows in result {
            let columns = self.columns.iter().zip(fields);
            let columns = columns.map(|(&column, field)| cast(rows.column(column), field.data_type()));
            let columns = columns.collect::<Result<_, _>>()?;
            output.emit(Batch::new(self.schema.clone(), columns, vec![tag; rows.num_rows()])?);
        }
        Ok(())
    }
}
