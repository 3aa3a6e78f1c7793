//! `WHERE` and `HAVING`.

use std::sync::Arc;

use arrow::buffer::BooleanBuffer;
use datafusion::physical_expr::PhysicalExpr;
use swiftwater_engine::{Batch, Output, Result};

use crate::stateless::{holds, is_immutable};
use crate::unwanted::is_lone_delete;
use crate::{Transform, Unwanted};

pub struct Filter {
    pub condition: Arc<dyn PhysicalExpr>,
    pub unwanted: Unwanted,
}

impl Transform for Filter {
    fn is_repeatable(&self) -> bool {
        is_immutable(&self.condition)
    }

    fn apply(&self, batch: &Batch, output: &mut Output) -> Result<()> {
        let wanted = match holds(&*self.condition, &batch.rows) {
            Ok(wanted) => wanted,
            Err(_) if is_lone_delete(batch) => BooleanBuffer::new_unset(1),
            Err(error) => return Err(error.context("in a filter")),
        };
        output.emit(self.unwanted.remove(batch, wanted)?);
        Ok(())
    }
}
