//! Applies a merge's changes to the rows of one file, and writes the leaves that replace it.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, ArrowNativeTypeOp, AsArray, PrimitiveArray, RecordBatch, UInt32Array};
use arrow::compute::{concat_batches, interleave, take, take_record_batch};
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type, Int64Type,
};
use arrow::error::ArrowError;
use swiftwater_engine::{Error, Result};

use super::changes::{Keys, Sorted, order_of};
use super::leaves::KeyRange;
use crate::delta::scan::Scan;
use crate::delta::{DataFile, DataFiles, Table, schema};

/// What one changed key costs at most, in rows written. Smaller leaves would make for too many files.
const LEAF_ROWS: usize = 16 << 10;

pub(super) struct Rewrite<'a> {
    pub table: &'a Table,
    pub scan: Scan,
    pub keys: &'a Keys,
    pub changes: &'a Sorted,
    /// Columns of the table.
    pub adding: Vec<usize>,
}

/// Where a row of the outcome comes from.
#[derive(Clone, Copy)]
struct Origin {
    old_row: Option<u32>,
    key: Option<usize>,
}

impl Rewrite<'_> {
    /// `inserts` are the numbers of keys that no file holds.
    pub fn run(&self, file: Option<&DataFile>, inserts: &[usize]) -> Result<Vec<(DataFile, Option<KeyRange>)>> {
        let batches = file.into_iter().flat_map(|file| self.scan.read(file)).collect::<Result<Vec<_>>>()?;
        let old = concat_batches(&schema::all_nullable(&self.table.schema()), &batches)?;
        let rows = self.apply(&old, inserts).map_err(|error| self.table.within(error))?;
        let order = order_of(&self.keys.of(&rows)?);
        let (mut writer, mut written) = (DataFiles::new(self.table), Vec::new());
        for leaf in order.chunks(order.len().div_ceil(order.len().div_ceil(LEAF_ROWS).max(1)).max(1)) {
            let leaf = take_record_batch(&rows, &UInt32Array::from(leaf.to_vec()))?;
            let range = KeyRange::of([&self.keys.of(&leaf)?]);
            writer.write(&leaf).map_err(|error| self.table.within(error))?;
            written.extend(writer.finish()?.into_iter().map(|file| (file, range.clone())));
        }
        Ok(written)
    }

    fn apply(&self, old: &RecordBatch, inserts: &[usize]) -> Result<RecordBatch> {
        let old_keys = self.keys.of(old)?;
        let kept = old_keys.iter().zip(0..).filter_map(|(key, row)| match self.changes.find(key) {
            None => Some(Origin { old_row: Some(row), key: None }),
            Some(key) => {
                let (rows, was_deleted) = self.changes.living_rows(key);
                (!rows.is_empty()).then_some(Origin { old_row: (!was_deleted).then_some(row), key: Some(key) })
            }
        });
        let origins: Vec<_> = kept.chain(inserts.iter().map(|&key| Origin { old_row: None, key: Some(key) })).collect();
        let old_rows: UInt32Array = origins.iter().map(|origin| origin.old_row).collect();
        let latest = |origin: &Origin| match origin.key {
            Some(key) => (1, self.changes.last_row(key)),
            None => (0, origin.old_row.unwrap_or_default() as usize),
        };
        let latest: Vec<_> = origins.iter().map(latest).collect();
        let mut columns = Vec::new();
        for (index, (field, values)) in old.schema_ref().fields().iter().zip(old.columns()).enumerate() {
            columns.push(match self.changes.rows.column_by_name(field.name()) {
                None => take(values, &old_rows, None)?,
                Some(new) if self.adding.contains(&index) => (self.add(values, new, &origins))
                    .map_err(|cause| Error::invalid(format!("column `{}`: {cause}", field.name())))?,
                Some(new) => interleave(&[values, new], &latest)?,
            });
        }
        Ok(RecordBatch::try_new(old.schema(), columns)?)
    }

    fn add(&self, old: &ArrayRef, new: &ArrayRef, origins: &[Origin]) -> Result<ArrayRef, ArrowError> {
        Ok(match old.data_type() {
            DataType::Int8 => Arc::new(self.sums::<Int8Type>(old, new, origins)?),
            DataType::Int16 => Arc::new(self.sums::<Int16Type>(old, new, origins)?),
            DataType::Int32 => Arc::new(self.sums::<Int32Type>(old, new, origins)?),
            DataType::Int64 => Arc::new(self.sums::<Int64Type>(old, new, origins)?),
            DataType::Float32 => Arc::new(self.sums::<Float32Type>(old, new, origins)?),
            DataType::Float64 => Arc::new(self.sums::<Float64Type>(old, new, origins)?),
            DataType::Decimal128(digits, _) => {
                let sums = self.sums::<Decimal128Type>(old, new, origins)?;
                sums.validate_decimal_precision(*digits)?;
                Arc::new(sums)
            }
            other => return Err(ArrowError::InvalidArgumentError(format!("{other} is not a number"))),
        })
    }

    fn sums<T: ArrowPrimitiveType>(
        &self,
        old: &ArrayRef,
        new: &ArrayRef,
        origins: &[Origin],
    ) -> Result<PrimitiveArray<T>, ArrowError> {
        let (old, new) = (old.as_primitive::<T>(), new.as_primitive::<T>());
        let value =
            |values: &PrimitiveArray<T>, row: u32| values.is_valid(row as usize).then(|| values.value(row as usize));
        let sum = |origin: &Origin| {
            let added = origin.key.into_iter().flat_map(|key| self.changes.living_rows(key).0);
            let start = origin.old_row.and_then(|row| value(old, row));
            let mut added = added.filter_map(|&row| value(new, row));
            added.try_fold(start, |sum, more| sum.map_or(Ok(more), |sum| sum.add_checked(more)).map(Some))
        };
        Ok(origins.iter().map(sum).collect::<Result<PrimitiveArray<T>, _>>()?.with_data_type(old.data_type().clone()))
    }
}
