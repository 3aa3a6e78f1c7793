//! The rows that a merge brings, and what they come to for each key.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch, UInt32Array};
use arrow::compute::{concat_batches, take_record_batch};
use arrow::datatypes::{Schema, SchemaRef};
use arrow::row::{Row, RowConverter, Rows, SortField};
use swiftwater_engine::{Error, Result};

use crate::delta::schema;

const FEWEST_ROWS_TO_THIN: usize = 64 << 10;

/// Rows in the order of their arrival.
#[derive(Default)]
pub(in crate::delta) struct Changes {
    batches: Vec<RecordBatch>,
    deleted: Vec<bool>,
    rows_when_thinned: usize,
}

/// The changes in the order of their keys.
pub(super) struct Sorted {
    pub rows: RecordBatch,
    deleted: Vec<bool>,
    keys: Rows,
    order: Vec<u32>,
    /// Where each key's rows start in `order`, and then where the last key's end.
    starts: Vec<usize>,
}

/// Turns a key into bytes that compare as it does. Nulls come first.
pub(super) struct Keys {
    pub columns: SchemaRef,
    converter: RowConverter,
}

impl Changes {
    pub fn push(&mut self, rows: RecordBatch, deleted: impl IntoIterator<Item = bool>) {
        self.batches.push(rows);
        self.deleted.extend(deleted);
    }

    pub fn schema(&self) -> Option<SchemaRef> {
        self.batches.first().map(RecordBatch::schema)
    }

    /// Now and then keeps only the last row of each key, so that memory follows the keys and not their updates.
    pub fn drop_replaced(&mut self, key: &[String]) -> Result<()> {
        if self.deleted.len() >= FEWEST_ROWS_TO_THIN.max(2 * self.rows_when_thinned)
            && let Some(schema) = self.schema()
        {
            let sorted = self.sort(&schema, &Keys::new(&schema, key)?)?;
            let last: UInt32Array = (0..sorted.len()).map(|key| sorted.last_row(key) as u32).collect();
            let deleted = last.values().iter().map(|&row| sorted.deleted[row as usize]).collect();
            let batches = vec![take_record_batch(&sorted.rows, &last)?];
            *self = Self { batches, deleted, rows_when_thinned: last.len() };
        }
        Ok(())
    }

    /// Also casts the rows to `columns`.
    pub(super) fn sort(&self, columns: &SchemaRef, keys: &Keys) -> Result<Sorted> {
        let batches = self.batches.iter().map(|rows| schema::conform(rows, columns)).collect::<Result<Vec<_>>>()?;
        let rows = concat_batches(columns, &batches)?;
        let keys = keys.of(&rows)?;
        let order = order_of(&keys);
        let is_first = |&at: &usize| at == 0 || keys.row(order[at - 1] as usize) != keys.row(order[at] as usize);
        let starts = (0..order.len()).filter(is_first).chain([order.len()]).collect();
        Ok(Sorted { rows, deleted: self.deleted.clone(), keys, order, starts })
    }
}

/// Equal keys keep their order.
pub(super) fn order_of(keys: &Rows) -> Vec<u32> {
    let mut order: Vec<_> = (0..keys.num_rows() as u32).collect();
    order.sort_by_key(|&row| keys.row(row as usize));
    order
}

/// Keys are numbered in their order.
impl Sorted {
    pub fn len(&self) -> usize {
        self.starts.len() - 1
    }

    pub fn key(&self, key: usize) -> Row<'_> {
        self.keys.row(self.last_row(key))
    }

    /// The number of the first key that is not below `bound`.
    pub fn first_from(&self, bound: Row) -> usize {
        self.starts[..self.len()].partition_point(|&start| self.keys.row(self.order[start] as usize) < bound)
    }

    pub fn find(&self, wanted: Row) -> Option<usize> {
        Some(self.first_from(wanted)).filter(|&key| key < self.len() && self.key(key) == wanted)
    }

    pub fn last_row(&self, key: usize) -> usize {
        self.order[self.starts[key + 1] - 1] as usize
    }

    /// The key's rows since it was last deleted, and whether it was.
    pub fn living_rows(&self, key: usize) -> (&[u32], bool) {
        let rows = &self.order[self.starts[key]..self.starts[key + 1]];
        let deletion = rows.iter().rposition(|&row| self.deleted[row as usize]);
        deletion.map_or((rows, false), |at| (&rows[at + 1..], true))
    }
}

impl Keys {
    pub fn new(schema: &Schema, names: &[String]) -> Result<Self> {
        let columns = Arc::new(schema.project(&positions(schema, names)?)?);
        let mut fields: Vec<_> =
            columns.fields().iter().map(|field| SortField::new(field.data_type().clone())).collect();
        if fields.is_empty() {
            fields.push(SortField::new(arrow::datatypes::DataType::Boolean));
        }
        let converter = RowConverter::new(fields).map_err(|cause| Error::invalid(format!("unusable key: {cause}")))?;
        Ok(Self { columns, converter })
    }

    pub fn of(&self, rows: &RecordBatch) -> Result<Rows> {
        let mut columns: Vec<ArrayRef> = self.columns.fields().iter().map(|field| rows[field.name()].clone()).collect();
        // An aggregate with no groups has one row, and so all its updates have the same key.
        if columns.is_empty() {
            columns.push(Arc::new(BooleanArray::new_null(rows.num_rows())));
        }
        Ok(self.converter.convert_columns(&columns)?)
    }
}

pub(super) fn positions(schema: &Schema, names: &[String]) -> Result<Vec<usize>> {
    let missing = |name| Error::invalid(format!("the rows have no column `{name}`"));
    names.iter().map(|name| schema::find(schema, name).ok_or_else(|| missing(name))).collect()
}
