//! The `SELECT` list.

use std::sync::Arc;

use arrow::array::new_null_array;
use arrow::datatypes::SchemaRef;
use datafusion::physical_expr::PhysicalExpr;
use swiftwater_engine::{Batch, Output, Result};

use crate::Transform;
use crate::stateless::{conform, evaluate, is_immutable};
use crate::unwanted::is_lone_delete;

pub struct Project {
    /// One for each field of `schema`.
    pub columns: Vec<Arc<dyn PhysicalExpr>>,
    pub schema: SchemaRef,
}

impl Transform for Project {
    fn is_repeatable(&self) -> bool {
        self.columns.iter().all(is_immutable)
    }

    fn apply(&self, batch: &Batch, output: &mut Output) -> Result<()> {
        let columns = self.columns.iter().zip(self.schema.fields()).map(|(column, field)| {
            match evaluate(&**column, &batch.rows) {
                Ok(values) => conform(values, field.data_type()),
                Err(_) if is_lone_delete(batch) => Ok(new_null_array(field.data_type(), 1)),
                Err(error) => Err(error.context(format!("computing `{}`", field.name()))),
            }
        });
        output.emit(Batch::new(self.schema.clone(), columns.collect::<Result<_>>()?, batch.tags.clone())?);
        Ok(())
    }
}
