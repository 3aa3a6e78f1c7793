//! A sink that the program reads back, for tests and experiments.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::row::{RowConverter, SortField};
use async_trait::async_trait;
use parking_lot::Mutex;
use swiftwater_engine::{Batch, Error, Parcel, Result, Sink, SinkInput, SinkPlan, SinkTerms};

use super::blocking::BlockingSink;
use crate::formats::JsonEncoder;
use crate::suggest;

/// Keeps every row that it is sent, at least once. Clones share the rows.
#[derive(Clone, Default)]
pub struct MemorySink {
    key: Option<Vec<String>>,
    contents: Arc<Mutex<Contents>>,
}

#[derive(Default)]
struct Contents {
    appended: Vec<RecordBatch>,
    by_key: BTreeMap<Vec<u8>, RecordBatch>,
}

impl MemorySink {
    pub fn new() -> Self {
        Self::default()
    }

    /// Keeps only the last row of each key and obeys deletes, as a table does.
    pub fn keyed(mut self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.key = Some(columns.into_iter().map(Into::into).collect());
        self
    }

    /// The rows so far: in the order of their keys if keyed, and otherwise as they arrived.
    pub fn batches(&self) -> Vec<RecordBatch> {
        let contents = self.contents.lock();
        contents.appended.iter().chain(contents.by_key.values()).cloned().collect()
    }

    /// The same rows as JSON objects, null fields included.
    pub fn json_rows(&self) -> Vec<serde_json::Value> {
        let objects = |batch| objects_of(batch).expect("planning checked that the columns can be written as JSON");
        self.batches().iter().flat_map(objects).collect()
    }
}

fn objects_of(batch: &RecordBatch) -> Result<Vec<serde_json::Value>> {
    let encoder = JsonEncoder::new(batch.schema_ref().fields(), false)?;
    let rows = encoder.bind(batch.columns())?;
    let object = |row| {
        let mut json = Vec::new();
        rows.write(row, &mut json);
        serde_json::from_slice(&json).map_err(Error::internal)
    };
    (0..batch.num_rows()).map(object).collect()
}

#[async_trait]
impl Sink for MemorySink {
    async fn plan(&self, input: &SinkInput) -> Result<Box<dyn SinkPlan>> {
        JsonEncoder::new(input.schema.fields(), false)?;
        let index_of = |name: &String| {
            input.schema.index_of(name).map_err(|_| {
                let columns = input.schema.fields().iter().map(|field| field.name().as_str());
                Error::invalid(format!("the key column `{name}` is not in the output"))
                    .with_help(suggest(name, columns))
            })
        };
        let key: Option<Vec<_>> = self.key.as_ref().map(|key| key.iter().map(index_of).collect()).transpose()?;
        let terms = SinkTerms { key: key.clone(), ..SinkTerms::default() };
        let contents = self.contents.clone();
        let store = Arc::new(move |parcel: &mut Parcel| contents.lock().store(parcel.batch(), key.as_deref()));
        Ok(Box::new(BlockingSink { name: "memory", terms, store }))
    }
}

impl Contents {
    fn store(&mut self, batch: &Batch, key: Option<&[usize]>) -> Result<()> {
        let Some(key) = key else {
            self.appended.push(batch.rows.clone());
            return Ok(());
        };
        let columns = batch.rows.project(key)?;
        let types = columns.columns().iter().map(|column| SortField::new(column.data_type().clone()));
        let keys = RowConverter::new(types.collect())?.convert_columns(columns.columns())?;
        let mut keys = keys.iter().map(|key| key.data().to_vec());
        for (row, tag) in batch.tags.iter().enumerate() {
            // A key of no columns converts to no rows, and means that there is only one.
            let key = keys.next().unwrap_or_default();
            if tag.deleted {
                self.by_key.remove(&key);
            } else {
                self.by_key.insert(key, batch.rows.slice(row, 1));
            }
        }
        Ok(())
    }
}
