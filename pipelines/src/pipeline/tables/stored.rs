//! One of the pipeline's tables, as a static table.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::{RecordBatch, RecordBatchOptions, new_null_array};
use arrow::compute::cast;
use arrow::datatypes::{FieldRef, SchemaRef};
use async_trait::async_trait;
use swiftwater_connectors::delta::{self, Place, off_the_runtime};
use swiftwater_connectors::files::blocking_part;
use swiftwater_engine::{Part, PartitionedTable, Result, Scan};

/// How often a flow that joins the table reads it again.
const RELOAD: Duration = Duration::from_secs(10);

/// Its columns are known before it exists, and until then it has no rows.
pub struct Stored {
    pub place: Place,
    pub schema: SchemaRef,
}

impl Stored {
    /// Whether each column in storage is still defined, with the same type. Blocks.
    pub fn has_no_old_columns(&self) -> Result<bool> {
        let is_defined = |old: &FieldRef| {
            self.schema.field_with_name(old.name()).is_ok_and(|field| field.data_type() == old.data_type())
        };
        Ok(delta::Table::open(&self.place)?.is_none_or(|table| table.schema().fields().iter().all(is_defined)))
    }
}

#[async_trait]
impl PartitionedTable for Stored {
    fn describe(&self) -> String {
        format!("delta {}", self.place)
    }

    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn refresh_interval(&self) -> Option<Duration> {
        Some(RELOAD)
    }

    async fn stored_bytes(&self) -> Result<Option<u64>> {
        let place = self.place.clone();
        off_the_runtime(move || Ok(Some(delta::Table::open(&place)?.map_or(0, |table| table.stored_bytes())))).await
    }

    async fn parts(&self, scan: &Scan) -> Result<Vec<Part>> {
        let (place, schema) = (self.place.clone(), Arc::new(self.schema.project(&scan.columns)?));
        let Some(table) = off_the_runtime(move || delta::Table::open(&place)).await? else { return Ok(Vec::new()) };
        Ok(vec![blocking_part(move |emit| table.scan()?.try_for_each(|rows| emit(in_columns(&rows?, &schema)?)))])
    }
}

/// The table keeps the columns of earlier definitions, and gains new ones only when its flow starts.
fn in_columns(rows: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let column = |field: &FieldRef| {
        let mut stored = rows.schema_ref().fields().iter();
        match stored.position(|stored| stored.name().to_lowercase() == field.name().to_lowercase()) {
            Some(index) => cast(rows.column(index), field.data_type()),
            None => Ok(new_null_array(field.data_type(), rows.num_rows())),
        }
    };
    let columns = schema.fields().iter().map(column).collect::<Result<_, _>>()?;
    let options = RecordBatchOptions::new().with_row_count(Some(rows.num_rows()));
    Ok(RecordBatch::try_new_with_options(schema.clone(), columns, &options)?)
}
