//! Upserts, deletes and additions by key.
//!
//! The table's files are kept like the leaves of a B-tree: small, sorted, and each with a range of keys of its own.
//! A merge rewrites only the leaves that its keys fall in, and splits those that grow too large.

mod changes;
mod leaves;
mod merger;
mod rewrite;

use std::path::Path;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
pub(super) use changes::Changes;
pub(super) use merger::Merger;
use parking_lot::Mutex;
use swiftwater_engine::{Error, Result};

use super::upkeep::RETENTIONS;
use super::{Commit, Layout, Outcome, Place, Table, off_the_runtime, schema};

/// Every merge leaves old files behind, so their days would soon outweigh the table.
pub(super) fn layout() -> Layout {
    let properties = RETENTIONS.map(|name| (name.to_owned(), "interval 1 hours".to_owned())).into();
    Layout { properties, ..Layout::default() }
}

/// Merges batches of rows into a Delta table by key, each batch once. It creates the table if there is none.
///
/// A row replaces the values of the table's row with its key, or else is inserted. Rows of one key take effect in
/// order, and a null in a key equals a null. Keep it between batches: it remembers where the keys lie. Clones share that.
#[derive(Clone)]
pub struct DeltaMerge {
    place: Place,
    key: Vec<String>,
    adding: Vec<String>,
    delete_when: Option<String>,
    open: Arc<Mutex<Option<(Table, Merger)>>>,
}

impl DeltaMerge {
    pub fn new(path: impl AsRef<Path>, key: impl IntoIterator<Item = impl Into<String>>) -> Result<Self> {
        let (place, key) = (Place::parse("path", path)?, key.into_iter().map(Into::into).collect());
        Ok(Self { place, key, adding: Vec::new(), delete_when: None, open: Arc::default() })
    }

    /// These columns are added to the table's values instead of replacing them. A null adds nothing.
    pub fn adding(self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { adding: columns.into_iter().map(Into::into).collect(), open: Arc::default(), ..self }
    }

    /// A row in which this BOOLEAN column is true deletes its key. The column is not stored.
    pub fn delete_when(self, column: impl Into<String>) -> Self {
        Self { delete_when: Some(column.into()), ..self }
    }

    /// Merges `batches` in one commit, which also records `batch_id` under `app_id`. Returns false and changes
    /// nothing if the table has that batch or a later one, so that a replay is not applied twice.
    pub async fn apply(&self, batches: &[RecordBatch], app_id: &str, batch_id: u64) -> Result<bool> {
        let (merge, batches) = (self.clone(), batches.to_vec());
        let transaction = (app_id.to_owned(), i64::try_from(batch_id).map_err(Error::invalid)?);
        off_the_runtime(move || merge.apply_now(batches, transaction)).await
    }

    fn apply_now(&self, batches: Vec<RecordBatch>, transaction: (String, i64)) -> Result<bool> {
        let mut changes = Changes::default();
        for mut rows in batches {
            let deleted = self.take_deletions(&mut rows)?;
            changes.push(rows, deleted);
        }
        let mut open = self.open.lock();
        if open.is_none() {
            let Some(columns) = changes.schema() else { return Ok(true) };
            let merger = Merger::new(self.key.clone(), self.adding.clone());
            merger.check(&columns)?;
            *open = Some((Table::create(&self.place, &columns, &layout())?, merger));
        }
        let (table, merger) = open.as_mut().expect("it was just opened");
        let bare = |_: &Table| Ok(Commit { transaction: Some(transaction.clone()), ..Commit::new("MERGE") });
        Ok(merger.commit(table, changes, bare)? == Outcome::Committed)
    }

    fn take_deletions(&self, rows: &mut RecordBatch) -> Result<Vec<bool>> {
        let Some(name) = &self.delete_when else { return Ok(vec![false; rows.num_rows()]) };
        let column = schema::find(rows.schema_ref(), name).map(|index| rows.remove_column(index));
        let flags = column.as_ref().and_then(|column| column.as_boolean_opt());
        let flags = flags.ok_or_else(|| Error::invalid(format!("the rows have no BOOLEAN column `{name}`")))?;
        Ok(flags.iter().map(|flag| flag == Some(true)).collect())
    }
}
