//! Turns rows into one statement that has the effect of writing them one by one.

use std::sync::Arc;

use arrow::array::{Array, UInt32Array, make_comparator};
use arrow::compute::{SortOptions, take};
use arrow::datatypes::Schema;
use arrow::row::{RowConverter, SortField};
use swiftwater_engine::{Batch, Result};

use super::arrays;
use crate::formats::cells::in_column;
use crate::postgres::server::{Statement, StatementCall};
use crate::postgres::table::{self, Keys, Layout, TableName};

pub struct Encoder {
    layout: Layout,
    key_converter: RowConverter,
    insert: Arc<Statement>,
    delete_and_insert: Arc<Statement>,
}

impl Encoder {
    pub fn new(name: &TableName, layout: Layout, schema: &Schema, label: &str) -> Result<Self> {
        let labelled = |Statement { sql, types }| Arc::new(Statement { sql: format!("{label}{sql}"), types });
        Ok(Self {
            key_converter: key_converter(&layout.keys, schema)?,
            insert: labelled(table::insert(name, &layout)),
            delete_and_insert: labelled(table::delete_and_insert(name, &layout)),
            layout,
        })
    }

    /// Fails if a row holds a value that cannot be sent.
    pub fn encode(&self, batch: &Batch) -> Result<StatementCall> {
        let Changes { deleted, written } = Changes::of(batch, &self.layout.keys, &self.key_converter)?;
        let (deleted, written) = (UInt32Array::from(deleted), UInt32Array::from(written));
        let mut columns: Vec<_> = self.layout.columns.iter().map(|column| (column, &written)).collect();
        let mut statement = &self.insert;
        if !deleted.is_empty() {
            columns.extend(self.layout.delete_columns().map(|column| (column, &deleted)));
            statement = &self.delete_and_insert;
        }
        let parameters = columns.into_iter().map(|(column, rows)| {
            arrays::encode(&take(batch.rows.column(column.source), rows, None)?, column.wire)
                .map_err(in_column(batch.rows.schema_ref().field(column.source).name()))
        });
        Ok(StatementCall { statement: statement.clone(), parameters: parameters.collect::<Result<_>>()? })
    }
}

fn key_converter(keys: &Keys, schema: &Schema) -> Result<RowConverter> {
    let fields = keys.key.iter().flatten().map(|&index| SortField::new(schema.field(index).data_type().clone()));
    Ok(RowConverter::new(fields.collect())?)
}

/// The rows that matter: at most one of each list for a key, since Postgres refuses to upsert a row twice.
/// They are sorted by key, so that two writers take their locks in the same order.
#[derive(Default)]
struct Changes {
    deleted: Vec<u32>,
    /// Written after the deletes.
    written: Vec<u32>,
}

impl Changes {
    fn of(batch: &Batch, keys: &Keys, converter: &RowConverter) -> Result<Self> {
        let all = 0..batch.len() as u32;
        let Some(key) = &keys.key else { return Ok(Self { deleted: Vec::new(), written: all.collect() }) };
        let key_columns: Vec<_> = key.iter().map(|&index| batch.rows.column(index).clone()).collect();
        let key_rows = converter.convert_columns(&key_columns)?;
        let mut sorted: Vec<_> = key_rows.iter().zip(all).collect();
        sorted.sort_unstable();
        let versions = keys.version.map(|index| batch.rows.column(index));
        let by_version = versions.map(|column| make_comparator(column, column, SortOptions::default())).transpose()?;
        let unversioned = versions.and_then(|column| column.logical_nulls());
        let is_older =
            |a: u32, b: u32| by_version.as_ref().is_some_and(|compare| compare(a as usize, b as usize).is_lt());
        // A delete may hold nothing but its key, and then removes any version.
        let removes_any = |delete: u32| unversioned.as_ref().is_some_and(|nulls| nulls.is_null(delete as usize));
        let removes = |delete: u32, row: u32| removes_any(delete) || !is_older(delete, row);

        let mut changes = Self::default();
        for of_one_key in sorted.chunk_by(|a, b| a.0 == b.0) {
            let (mut deleted, mut written) = (None, None);
            for &(_, row) in of_one_key {
                if !batch.tags[row as usize].deleted {
                    written = written.filter(|&kept| is_older(row, kept)).or(Some(row));
                } else if written.is_none_or(|kept| removes(row, kept)) {
                    written = None;
                    // The one that reaches furthest decides what becomes of the row in the table.
                    deleted = deleted.filter(|&kept| removes_any(kept) || !removes(row, kept)).or(Some(row));
                }
            }
            changes.deleted.extend(deleted);
            changes.written.extend(written);
        }
        Ok(changes)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use arrow::array::{ArrayRef, Int64Array, RecordBatch};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use swiftwater_engine::{Partition, Tag};

    use super::*;

    /// A key, a version, and whether the row is a delete.
    type Row = (i64, Option<i64>, bool);

    /// Gives each key's version and the place of the row that wrote it. Keys 0 and 1 are there from the start.
    fn apply(rows: &[Row], order: impl Iterator<Item = u32>, versioned: bool) -> BTreeMap<i64, (Option<i64>, u32)> {
        let mut table = BTreeMap::from([(0, (Some(2), u32::MAX)), (1, (None, u32::MAX))]);
        for place in order {
            let (key, version, deleted) = rows[place as usize];
            let prevails = !versioned || table.get(&key).is_none_or(|stored| version >= stored.0);
            if deleted && (prevails || version.is_none()) {
                table.remove(&key);
            } else if prevails {
                table.insert(key, (version, place));
            }
        }
        table
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), ..ProptestConfig::default() })]

        #[test]
        fn a_batch_has_the_effect_of_its_rows_one_by_one(
            rows in prop::collection::vec((-2..3_i64, prop::option::of(0..4_i64), prop::bool::weighted(0.2)), 1..20),
            versioned: bool,
        ) {
            let column = |value: fn(&Row) -> Option<i64>| Arc::new(Int64Array::from_iter(rows.iter().map(value))) as ArrayRef;
            let tag = Tag::new(Partition::new("t", 0), 0, 0, 0);
            let batch = Batch {
                rows: RecordBatch::try_from_iter([("k", column(|row| Some(row.0))), ("v", column(|row| row.1))]).unwrap(),
                tags: rows.iter().map(|row| Tag { deleted: row.2, ..tag }).collect(),
            };
            let keys = Keys { key: Some(vec![0]), version: versioned.then_some(1) };
            let converter = key_converter(&keys, batch.rows.schema_ref()).unwrap();
            let Changes { deleted, written } = Changes::of(&batch, &keys, &converter).unwrap();

            prop_assert!(written.is_sorted_by(|&a, &b| rows[a as usize].0 < rows[b as usize].0));
            let at_once = apply(&rows, deleted.into_iter().chain(written), versioned);
            prop_assert_eq!(at_once, apply(&rows, 0..rows.len() as u32, versioned));
        }
    }
}
