//! A static table that the program holds.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use parking_lot::Mutex;
use swiftwater_engine::{Error, Result, Table};

use crate::IntoTable;

/// Batches of one schema, as a table. Clones share the rows.
#[derive(Clone)]
pub struct MemoryTable {
    batches: Arc<Mutex<Vec<RecordBatch>>>,
    refresh_interval: Option<Duration>,
}

impl MemoryTable {
    /// The first batch gives the schema, so an empty table is one empty batch.
    pub fn new(batches: impl IntoIterator<Item = RecordBatch>) -> Self {
        Self { batches: Arc::new(Mutex::new(Vec::from_iter(batches))), refresh_interval: None }
    }

    /// How often running flows look for rows given to [`MemoryTable::replace`].
    pub fn refresh_interval(mut self, interval: Duration) -> Self {
        self.refresh_interval = Some(interval);
        self
    }

    pub fn replace(&self, batches: impl IntoIterator<Item = RecordBatch>) {
        *self.batches.lock() = Vec::from_iter(batches);
    }
}

#[async_trait]
impl IntoTable for MemoryTable {
    async fn into_table(self) -> Result<Arc<dyn Table>> {
        let schema = self.batches.lock().first().map(RecordBatch::schema);
        let schema = schema.ok_or_else(|| Error::invalid("a memory table needs a batch, even an empty one"))?;
        Ok(Arc::new(TypedTable { schema, table: self }))
    }
}

struct TypedTable {
    schema: SchemaRef,
    table: MemoryTable,
}

#[async_trait]
impl Table for TypedTable {
    fn describe(&self) -> String {
        "memory".to_owned()
    }

    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn refresh_interval(&self) -> Option<Duration> {
        self.table.refresh_interval
    }

    async fn load(&self) -> Result<Vec<RecordBatch>> {
        let conform = |batch: &RecordBatch| {
            RecordBatch::try_new(self.schema.clone(), batch.columns().to_vec())
                .map_err(|cause| Error::invalid(format!("a batch does not fit the memory table: {cause}")))
        };
        self.table.batches.lock().iter().map(conform).collect()
    }
}
