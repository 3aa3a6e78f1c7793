//! `WHERE` and `HAVING`.

use std::sync::Arc;

use arrow::array::BooleanArray;
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter_record_batch;
use datafusion::physical_expr::PhysicalExpr;
use swiftwater_engine::{Batch, Output, Result};

use crate::Transform;
use crate::project::is_lone_delete;
use crate::stateless::{holds, is_immutable};

pub struct Filter {
    pub condition: Arc<dyn PhysicalExpr>,
    pub unwanted: Unwanted,
}

/// What becomes of a row that fails a condition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unwanted {
    Drop,
    /// It goes on, marked as deleted, because an earlier row of its key may be in the sink's table.
    Delete,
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

impl Unwanted {
    /// Takes out of the result every row that is not `wanted`.
    pub(crate) fn remove(self, batch: &Batch, wanted: BooleanBuffer) -> Result<Batch> {
        let count = wanted.count_set_bits();
        if count == batch.len() {
            return Ok(batch.clone());
        }
        if self == Unwanted::Delete {
            let mut batch = batch.clone();
            batch.tags.iter_mut().zip(&wanted).for_each(|(tag, wanted)| tag.deleted |= !wanted);
            return Ok(batch);
        }
        let mut tags = Vec::with_capacity(count);
        tags.extend(wanted.set_indices().map(|row| batch.tags[row]));
        Ok(Batch { rows: filter_record_batch(&batch.rows, &BooleanArray::new(wanted, None))?, tags })
    }
}
