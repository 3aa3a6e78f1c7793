//! Keeps a join's hash table in step with a table's changes, at a cost that follows the changes and not the table.
//!
//! Each burst becomes a layer, and is merged with the last ones until every layer is over twice as large as the next.
//! So there are few layers, and a row is rebuilt only a few times in its life.

use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch, RecordBatchOptions};
use arrow::compute::{concat_batches, filter_record_batch};
use arrow::datatypes::SchemaRef;
use arrow::row::{RowConverter, SortField};
use datafusion::physical_expr::PhysicalExpr;
use foldhash::HashMap;
use swiftwater_engine::{Error, Result, Table, TableChange};
use xxhash_rust::xxh3::xxh3_128;

use super::TableSide;
use super::lookup::{Lookup, NONE};
use crate::stateless::{conform, evaluate, holds};

/// A join's side that only filters and computes each row of one table, with the same outcome at any time.
pub struct RowByRow {
    pub table: Arc<dyn Table>,
    /// Those of the table that the first step takes.
    pub columns: Vec<usize>,
    pub steps: Vec<RowStep>,
}

pub enum RowStep {
    Filter(Arc<dyn PhysicalExpr>),
    Project(Vec<Arc<dyn PhysicalExpr>>, SchemaRef),
}

impl RowByRow {
    /// `None` if there are no batches.
    fn apply(&self, batches: &[RecordBatch]) -> Result<Option<RecordBatch>> {
        let batches = batches.iter().map(|rows| rows.project(&self.columns)).collect::<Result<Vec<_>, _>>()?;
        let Some(first) = batches.first() else { return Ok(None) };
        self.steps
            .iter()
            .try_fold(concat_batches(first.schema_ref(), &batches)?, |rows, step| step.apply(&rows))
            .map(Some)
    }
}

impl RowStep {
    fn apply(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        Ok(match self {
            Self::Filter(condition) => filter_record_batch(rows, &BooleanArray::new(holds(&**condition, rows)?, None))?,
            Self::Project(exprs, schema) => {
                let columns = exprs.iter().zip(schema.fields());
                let columns = columns.map(|(expr, field)| conform(evaluate(&**expr, rows)?, field.data_type()));
                let options = RecordBatchOptions::new().with_row_count(Some(rows.num_rows()));
                RecordBatch::try_new_with_options(schema.clone(), columns.collect::<Result<_>>()?, &options)?
            }
        })
    }
}

/// Of all of a row's values. A table need have no key, so this is all that says which row a change removes.
type Hash = [u8; 16];

/// Makes each version of a [`Lookup`] from the one before. It is of no more use after an error.
#[derive(Default)]
pub struct LiveLookup {
    lookup: Lookup,
    /// The last row of each hash, and for each row the one before it with the same hash.
    latest: HashMap<Hash, u32>,
    earlier: Vec<u32>,
}

impl LiveLookup {
    /// Blocks.
    pub fn apply(&mut self, side: &TableSide, steps: &RowByRow, change: &TableChange) -> Result<Arc<Lookup>> {
        self.lookup.version += 1;
        if let Some(added) =
            steps.apply(&change.added)?.filter(|rows| rows.num_rows() > 0 || self.lookup.layers.is_empty())
        {
            self.push(side, added)?;
        }
        if let Some(removed) = steps.apply(&change.removed)? {
            for hash in hashes(&removed)? {
                let row = self.forget(hash)?;
                self.lookup.remove(row);
            }
        }
        self.merge(side)?;
        Ok(Arc::new(self.lookup.clone()))
    }

    fn push(&mut self, side: &TableSide, rows: RecordBatch) -> Result<()> {
        let (hashes, start) = (hashes(&rows)?, self.lookup.end());
        side.add_layer(&mut self.lookup, rows, true)?;
        self.earlier.truncate(start as usize);
        self.earlier
            .extend(hashes.into_iter().zip(start..).map(|(hash, row)| self.latest.insert(hash, row).unwrap_or(NONE)));
        Ok(())
    }

    /// Gives the last row that has this hash.
    fn forget(&mut self, hash: Hash) -> Result<u32> {
        let row =
            self.latest.remove(&hash).ok_or_else(|| Error::internal("a table removed a row that it never had"))?;
        self.latest
            .extend(Some(self.earlier[row as usize]).filter(|&earlier| earlier != NONE).map(|earlier| (hash, earlier)));
        Ok(row)
    }

    fn merge(&mut self, side: &TableSide) -> Result<()> {
        let is_mostly_removed = self.lookup.end() as usize > 2 * self.lookup.rows;
        let (mut count, mut rows) = (0, 0);
        for size in self.lookup.layers.iter().rev().map(|layer| layer.rows.num_rows()) {
            if count > 0 && size > 2 * rows && !is_mostly_removed {
                break;
            }
            (count, rows) = (count + 1, rows + size);
        }
        if count < 2 && !is_mostly_removed {
            return Ok(());
        }
        let left = self.lookup.pop_from(self.lookup.layers.len() - count)?;
        let rows = concat_batches(left[0].schema_ref(), &left)?;
        // They are the last rows of their hashes, and are about to get new numbers.
        hashes(&rows)?.into_iter().try_for_each(|hash| self.forget(hash).map(drop))?;
        self.push(side, rows)
    }
}

fn hashes(rows: &RecordBatch) -> Result<Vec<Hash>> {
    if rows.num_columns() == 0 {
        return Ok(vec![Hash::default(); rows.num_rows()]);
    }
    let fields = rows.columns().iter().map(|column| SortField::new(column.data_type().clone()));
    let encoded = RowConverter::new(fields.collect())?.convert_columns(rows.columns())?;
    Ok(encoded.iter().map(|row| xxh3_128(row.as_ref()).to_le_bytes()).collect())
}
