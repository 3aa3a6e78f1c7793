//! One of the pipeline's tables, read whole.

use std::time::Duration;

use arrow::array::{RecordBatch, new_null_array};
use arrow::compute::cast;
use arrow::datatypes::{FieldRef, SchemaRef};
use async_trait::async_trait;
use swiftwater_connectors::delta::{self, Place, off_the_runtime};
use swiftwater_engine::{Result, Table};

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
impl Table for Stored {
    fn describe(&self) -> String {
        format!("delta {}", self.place)
    }

    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn refresh_interval(&self) -> Option<Duration> {
        Some(RELOAD)
    }

    async fn load(&self) -> Result<Vec<RecordBatch>> {
        let (place, schema) = (self.place.clone(), self.schema());
        off_the_runtime(move || {
            let Some(table) = delta::Table::open(&place)? else { return Ok(Vec::new()) };
            table.scan()?.map(|rows| in_columns(&rows?, &schema)).collect()
        })
        .await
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
    Ok(RecordBatch::try_new(schema.clone(), schema.fields().iter().map(column).collect::<Result<_, _>>()?)?)
}
