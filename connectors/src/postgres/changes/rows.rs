//! Batches of changes: a table's columns, and five more that say what happened and when.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, Int32Builder, Int64Array, Int64Builder, RecordBatch, StringBuilder, TimestampMicrosecondBuilder,
};
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef, TimeUnit};
use serde::{Deserialize, Serialize};
use swiftwater_engine::Result;

use super::Lsn;
use super::columns::ColumnBuilder;
use super::pgoutput::{Cell, Change, Tuple};
use super::wire::garbled;
use crate::postgres::fields::Fields;

pub const INSERT: &str = "insert";
const PREIMAGE: &str = "update_preimage";
const POSTIMAGE: &str = "update_postimage";
pub const DELETE: &str = "delete";

pub const SYSTEM_COLUMNS: [(&str, DataType); 5] = [
    ("_pg_change_type", DataType::Utf8),
    ("_pg_lsn", DataType::Int64),
    ("_pg_xid", DataType::Int32),
    ("_timestamp", DataType::Timestamp(TimeUnit::Microsecond, None)),
    ("_sort_by", DataType::Int64),
];

/// What an [`Unfit`] value can be, for messages.
pub const UNFIT: &str = "a numeric NaN, or a date or time that is infinite or outside the years 1 to 9999";

const BATCH_ROWS: usize = 8192;
const BATCH_BYTES: usize = 4 << 20;

/// What the rows of one transaction, or of one snapshot, share.
#[derive(Clone, Copy)]
pub struct Stamp {
    /// Of the commit. The rows' own places in the log neither rise nor differ.
    pub lsn: Lsn,
    pub xid: u32,
    pub commit_time: i64,
    pub read_time: i64,
}

/// A value that is NULL in its batch only because its column's type has nothing for it.
#[derive(Serialize, Deserialize)]
pub struct Unfit {
    pub row: usize,
    pub column: usize,
    /// As Postgres wrote it.
    pub text: String,
}

impl Unfit {
    pub fn reason(&self, rows: &RecordBatch) -> String {
        format!(
            "column `{}` holds {UNFIT}, which `schema` must declare STRING",
            rows.schema_ref().field(self.column).name()
        )
    }
}

/// Where the values of a row go.
pub struct Layout {
    /// For each value as it is sent, its column if it has one.
    targets: Vec<Option<usize>>,
    /// The columns that get no value.
    absent: Vec<usize>,
}

impl Layout {
    /// `columns` has each column's name in Postgres, unless it is no longer there.
    pub fn new<'a>(columns: &[Option<String>], sent: impl Iterator<Item = &'a str>) -> Self {
        let targets: Vec<_> =
            sent.map(|name| columns.iter().position(|column| column.as_deref() == Some(name))).collect();
        Self { absent: (0..columns.len()).filter(|&column| !targets.contains(&Some(column))).collect(), targets }
    }
}

/// Whether a row of this change type joins the table or leaves it.
pub fn sign(change_type: Option<&str>) -> i32 {
    if matches!(change_type, Some(INSERT | POSTIMAGE)) { 1 } else { -1 }
}

pub fn with_system_columns(fields: impl IntoIterator<Item = FieldRef>) -> SchemaRef {
    let system = SYSTEM_COLUMNS.map(|(name, data_type)| Arc::new(Field::new(name, data_type, true)));
    Arc::new(Schema::new(fields.into_iter().chain(system).collect::<Vec<_>>()))
}

/// The columns of a schema that [`with_system_columns`] began with.
pub fn table_fields(schema: &Schema) -> &[FieldRef] {
    &schema.fields()[..schema.fields().len().saturating_sub(SYSTEM_COLUMNS.len())]
}

pub struct Rows {
    schema: SchemaRef,
    columns: Vec<ColumnBuilder>,
    change_types: StringBuilder,
    lsns: Int64Builder,
    xids: Int32Builder,
    times: TimestampMicrosecondBuilder,
    sort_keys: Vec<i64>,
    bytes: usize,
    /// The `_sort_by` of the latest row. It counts rows, and jumps ahead to each commit's place in the log.
    pub sort_key: i64,
    /// Those of the batch that is being built, in the order of their rows.
    pub unfit: Vec<Unfit>,
    /// How many of them the feed has set aside, and not yet reported.
    pub nulled: u64,
}

impl Rows {
    /// `schema` ends with the system columns.
    pub fn new(schema: SchemaRef, sort_key: i64) -> Result<Self> {
        let columns = table_fields(&schema).iter().map(|field| ColumnBuilder::new(field.data_type()));
        let columns = columns.collect::<Result<_>>()?;
        let (change_types, lsns, xids, times, sort_keys, unfit) = Default::default();
        Ok(Self { schema, columns, change_types, lsns, xids, times, sort_keys, bytes: 0, sort_key, unfit, nulled: 0 })
    }

    pub fn len(&self) -> usize {
        self.sort_keys.len()
    }

    pub fn is_full(&self) -> bool {
        self.len() >= BATCH_ROWS || self.bytes >= BATCH_BYTES
    }

    /// An update makes two rows.
    #[inline]
    pub fn push(&mut self, stamp: &Stamp, layout: &Layout, change: &Change) -> Result<()> {
        let none = Tuple::default();
        let pushed = match (change.old, change.new) {
            (None, Some(new)) => self.push_tuple(INSERT, stamp, layout, new, none),
            (Some(old), None) => self.push_tuple(DELETE, stamp, layout, old, none),
            (Some(old), Some(new)) => self
                .push_tuple(PREIMAGE, stamp, layout, old, none)
                .and_then(|()| self.push_tuple(POSTIMAGE, stamp, layout, new, old)),
            (None, None) => None,
        };
        pushed.ok_or_else(garbled)
    }

    #[inline]
    fn push_tuple<'a>(
        &mut self,
        kind: &str,
        stamp: &Stamp,
        layout: &Layout,
        mut row: Tuple<'a>,
        mut old: Tuple<'a>,
    ) -> Option<()> {
        self.push_values(kind, stamp, layout, || match (row.next_cell()?, old.next_cell()) {
            (Cell::Value(value), _) | (Cell::Unchanged, Some(Cell::Value(value))) => Some(value),
            (Cell::Unchanged, _) => None,
        })
    }

    /// Takes a row of a query's answer as an insert.
    #[inline]
    pub(super) fn push_copied(&mut self, stamp: &Stamp, layout: &Layout, mut row: Fields) -> Result<()> {
        row.u16().and_then(|_| self.push_values(INSERT, stamp, layout, || row.value())).ok_or_else(garbled)
    }

    #[inline]
    fn push_values<'a>(
        &mut self,
        kind: &str,
        stamp: &Stamp,
        layout: &Layout,
        mut next_value: impl FnMut() -> Option<Option<&'a [u8]>>,
    ) -> Option<()> {
        for target in &layout.targets {
            let value = next_value()?;
            if let Some(column) = *target {
                self.bytes += value.map_or(0, <[u8]>::len);
                if self.columns[column].push(value) {
                    let text = String::from_utf8_lossy(value.unwrap_or_default()).into_owned();
                    self.unfit.push(Unfit { row: self.sort_keys.len(), column, text });
                }
            }
        }
        for &column in &layout.absent {
            self.columns[column].push(None);
        }
        self.push_system(kind, stamp);
        Some(())
    }

    #[inline]
    fn push_system(&mut self, kind: &str, stamp: &Stamp) {
        self.sort_key = (self.sort_key + 1).max(stamp.lsn.0);
        self.change_types.append_value(kind);
        self.lsns.append_value(stamp.lsn.0);
        self.xids.append_value(stamp.xid.cast_signed());
        self.times.append_value(stamp.read_time);
        self.sort_keys.push(self.sort_key);
    }

    pub fn finish(&mut self) -> Result<RecordBatch> {
        let columns = self.columns.iter_mut().map(ColumnBuilder::finish).collect::<Result<_>>()?;
        self.finish_with(columns)
    }

    /// Makes changes of rows that are already in columns, one for each of `kinds`. Nothing else may be waiting.
    pub fn restamp(&mut self, columns: Vec<ArrayRef>, kinds: &[&str], stamp: &Stamp) -> Result<RecordBatch> {
        kinds.iter().for_each(|kind| self.push_system(kind, stamp));
        self.finish_with(columns)
    }

    fn finish_with(&mut self, mut columns: Vec<ArrayRef>) -> Result<RecordBatch> {
        self.bytes = 0;
        columns.extend([
            Arc::new(self.change_types.finish()) as ArrayRef,
            Arc::new(self.lsns.finish()),
            Arc::new(self.xids.finish()),
            Arc::new(self.times.finish()),
            Arc::new(Int64Array::from(std::mem::take(&mut self.sort_keys))),
        ]);
        Ok(RecordBatch::try_new(self.schema.clone(), columns)?)
    }
}
