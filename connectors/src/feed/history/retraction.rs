//! Cancels every row that a history still counts, which Postgres can no longer tell us of.
//!
//! A table may have no key, and the same row twice. So rows are told apart by a hash of all their values, and counted
//! with their signs. That takes two readings of the history, and memory for a hash of each row that is left.

use std::collections::hash_map::Entry;
use std::iter::repeat_n;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, NullArray, RecordBatch, UInt32Array};
use arrow::compute::take_arrays;
use arrow::row::{RowConverter, SortField};
use foldhash::HashMap;
use swiftwater_engine::Result;
use xxhash_rust::xxh3::xxh3_128;

use super::History;
use super::columns::convert;
use crate::postgres::changes::rows::{DELETE, INSERT, Rows, Stamp, sign, table_fields};

type Hash = [u8; 16];

impl History {
    pub fn retract(&mut self, out: &mut Rows, stamp: &Stamp) -> Result<()> {
        let Some(table) = self.table.clone() else { return Ok(()) };
        let width = table_fields(&self.schema).len();
        let mut counts = HashMap::<Hash, i32>::default();
        for rows in table.scan()? {
            let rows = convert(&rows?, &self.schema)?;
            for (hash, kind) in hashes(&rows, width)?.into_iter().zip(rows.column(width).as_string::<i32>()) {
                let sign = sign(kind);
                match counts.entry(hash) {
                    Entry::Occupied(count) if count.get() + sign == 0 => drop(count.remove_entry()),
                    count => *count.or_default() += sign,
                }
            }
        }
        for rows in table.scan()? {
            if counts.is_empty() {
                break;
            }
            let (rows, mut picked, mut kinds) = (convert(&rows?, &self.schema)?, Vec::new(), Vec::new());
            for (hash, row) in hashes(&rows, width)?.iter().zip(0_u32..) {
                let count = counts.remove(hash).unwrap_or(0);
                // A row is deleted more often than inserted if its text changed in between, as an enum's label can.
                kinds.extend(repeat_n(if count > 0 { DELETE } else { INSERT }, count.unsigned_abs() as usize));
                picked.resize(kinds.len(), row);
            }
            let columns = take_arrays(&rows.columns()[..width], &UInt32Array::from(picked), None)?;
            self.write(&out.restamp(columns, &kinds, stamp)?)?;
        }
        Ok(())
    }
}

/// Of the first `width` columns.
fn hashes(rows: &RecordBatch, width: usize) -> Result<Vec<Hash>> {
    // The converter needs a column, and a table does not.
    let columns = [&rows.columns()[..width], &[Arc::new(NullArray::new(rows.num_rows())) as ArrayRef]].concat();
    let converter =
        RowConverter::new(columns.iter().map(|column| SortField::new(column.data_type().clone())).collect())?;
    Ok(converter.convert_columns(&columns)?.iter().map(|row| xxh3_128(row.as_ref()).to_le_bytes()).collect())
}
