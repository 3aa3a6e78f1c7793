//! Rows that are all there: a table that is read whole, or one that streams in parts.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use futures::TryStreamExt;
use futures::future::try_join_all;
use futures::stream::BoxStream;
use tokio::sync::{mpsc, watch};

use crate::{Predicate, Result};

/// A static table, read whole. One that may not fit in memory implements [`PartitionedTable`] instead.
#[async_trait]
pub trait Table: Send + Sync {
    fn describe(&self) -> String;

    fn schema(&self) -> SchemaRef;

    /// How often flows load the table again while they run.
    fn refresh_interval(&self) -> Option<Duration> {
        None
    }

    /// For a table that knows when its rows change. Flows load it again at each signal.
    fn changes(&self) -> Option<watch::Receiver<()>> {
        None
    }

    /// For a table that also knows which rows change, so that a join need not load it again. The first change adds all
    /// of its rows. They end if the table loses track, and are then asked for again.
    async fn follow(&self) -> Result<Option<mpsc::UnboundedReceiver<TableChange>>> {
        Ok(None)
    }

    /// The table's present rows.
    async fn load(&self) -> Result<Vec<RecordBatch>>;

    /// Queries read the table through this, if it is there.
    fn partitioned(&self) -> Option<&dyn PartitionedTable> {
        None
    }
}

/// Batches that are made as they are asked for. The first error ends them.
pub type RowStream = BoxStream<'static, Result<RecordBatch>>;

/// Starts to read one part of a table. A query may call it never, once or, if it is recursive, several times.
pub type Part = Arc<dyn Fn() -> RowStream + Send + Sync>;

/// What a query needs of a table.
#[derive(Clone, Debug, Default)]
pub struct Scan {
    /// The columns of the schema to produce, in this order. If it is empty, batches hold only their number of rows.
    pub columns: Vec<usize>,
    /// Rows that fail any of these may be left out. The query checks each again, so a table may ignore them.
    pub filters: Vec<Predicate>,
    /// Each part may stop after this many rows. Never set together with filters.
    pub limit: Option<usize>,
}

impl Scan {
    /// Every row and column.
    pub fn all(schema: &SchemaRef) -> Self {
        Self { columns: (0..schema.fields().len()).collect(), ..Self::default() }
    }
}

/// A static table whose rows stream in bounded memory. It is a [`Table`] too.
#[async_trait]
pub trait PartitionedTable: Send + Sync {
    /// A few words for plans and messages. Never a secret.
    fn describe(&self) -> String;

    fn schema(&self) -> SchemaRef;

    /// How often flows that look rows up in the table load it again.
    fn refresh_interval(&self) -> Option<Duration> {
        None
    }

    /// About how much room it takes, if that is cheap to learn. A query loads a small table whole.
    async fn stored_bytes(&self) -> Result<Option<u64>> {
        Ok(None)
    }

    /// Splits the table's present rows into parts, which may be read at once. Each row is in exactly one.
    async fn parts(&self, scan: &Scan) -> Result<Vec<Part>>;
}

#[async_trait]
impl<T: PartitionedTable> Table for T {
    fn describe(&self) -> String {
        PartitionedTable::describe(self)
    }

    fn schema(&self) -> SchemaRef {
        PartitionedTable::schema(self)
    }

    fn refresh_interval(&self) -> Option<Duration> {
        PartitionedTable::refresh_interval(self)
    }

    async fn load(&self) -> Result<Vec<RecordBatch>> {
        let parts = self.parts(&Scan::all(&PartitionedTable::schema(self))).await?;
        let reads: Vec<_> = parts.iter().map(|part| part().try_collect::<Vec<_>>()).collect();
        Ok(try_join_all(reads).await?.concat())
    }

    fn partitioned(&self) -> Option<&dyn PartitionedTable> {
        Some(self)
    }
}

/// What happens to a table at one instant. An update removes the old row and adds the new one.
#[derive(Clone, Debug, Default)]
pub struct TableChange {
    pub added: Vec<RecordBatch>,
    /// Each is in the table, or among those added.
    pub removed: Vec<RecordBatch>,
}
