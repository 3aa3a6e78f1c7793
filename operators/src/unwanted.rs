//! Takes rows out of a result, whichever operator has no use for them.

use arrow::array::BooleanArray;
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter_record_batch;
use swiftwater_engine::{Batch, Result};

/// What becomes of a row that fails a condition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unwanted {
    Drop,
    /// It goes on, marked as deleted, because an earlier row of its key may be in the sink's table.
    Delete,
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

/// A deleted row has already failed a filter, perhaps the very one that guards the expression. Only its key matters,
/// so it is never a bad row.
pub(crate) fn is_lone_delete(batch: &Batch) -> bool {
    matches!(batch.tags[..], [tag] if tag.deleted)
}
