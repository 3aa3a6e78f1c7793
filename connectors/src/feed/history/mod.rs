//! One table's history in Delta. Its calls block, so the feed reaches it through a [`Writer`].

mod columns;
mod nulled;
mod retraction;
mod writer;

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
pub use columns::Columns;
pub use nulled::{NULLED, finish_whole};
use swiftwater_engine::{Error, Result};
pub use writer::Writer;

use super::Lsn;
use crate::delta::{Commit, DataFile, DataFiles, Layout, Outcome, Place, Table};
use crate::postgres::changes::catalog::Description;

/// The table property that names the feed and the source table.
const OWNER: &str = "swiftwater.feed.source";
/// The application id under which the last `_sort_by` is kept.
const SORT_KEY: &str = "swiftwater_feed_sort_by";

pub struct History {
    place: Place,
    owner: String,
    /// The application id of its position. A new slot starts afresh, as a restored database may have an earlier log.
    slot: String,
    /// It is created with its first row.
    table: Option<Table>,
    schema: SchemaRef,
    files: Option<DataFiles>,
    /// Written since the last commit.
    added: Vec<DataFile>,
}

impl History {
    /// `None` if the place holds someone else's table.
    fn open(place: Place, owner: String, slot: String) -> Result<Option<Self>> {
        let table = Table::open(&place)?;
        let schema = Arc::new(Schema::empty());
        let history = Self { place, owner, slot, table, schema, files: None, added: Vec::new() };
        Ok(history.table.as_ref().is_none_or(|table| history.owns(table)).then_some(history))
    }

    fn owns(&self, table: &Table) -> bool {
        table.property(OWNER) == Some(&*self.owner)
    }

    pub fn exists(&self) -> bool {
        self.table.is_some()
    }

    pub fn position(&self) -> Option<Lsn> {
        self.table.as_ref()?.txn_version(&self.slot).map(Lsn)
    }

    pub fn sort_key(&self) -> i64 {
        self.table.as_ref().and_then(|table| table.txn_version(SORT_KEY)).unwrap_or(0)
    }

    /// Makes room for the rows of `source`. Comes before the first write.
    pub fn adapt_to(&mut self, source: &Description) -> Result<Columns> {
        let columns = Columns::fit(self.table.as_ref().map(Table::schema).as_deref(), source);
        if let Some(table) = &mut self.table {
            widen(table, &columns)?;
        }
        self.schema = columns.schema.clone();
        Ok(columns)
    }

    fn write(&mut self, rows: &RecordBatch) -> Result<()> {
        if rows.num_rows() == 0 {
            return Ok(());
        }
        // It has gained the column for nulled values.
        if rows.num_columns() > self.schema.fields().len() {
            self.close_files()?;
            (self.schema, self.files) = (rows.schema(), None);
        }
        let table = match self.table.take() {
            Some(table) => table,
            None => self.create()?,
        };
        let table = self.table.insert(table);
        let files = match &mut self.files {
            Some(files) => files,
            None => self.files.insert(DataFiles::with_schema(table, table.schema_with(&self.schema)?)),
        };
        files.write(rows)
    }

    fn close_files(&mut self) -> Result<()> {
        self.added.extend(self.files.as_mut().map_or(Ok(Vec::new()), DataFiles::finish)?);
        Ok(())
    }

    fn create(&self) -> Result<Table> {
        let layout = Layout { properties: [(OWNER.to_owned(), self.owner.clone())].into(), ..Layout::default() };
        let table = Table::create(&self.place, &self.schema, &layout)?;
        if self.owns(&table) { Ok(table) } else { Err(raced(&table)) }
    }

    /// Says whether there was a table to commit to.
    pub fn commit(&mut self, operation: &'static str, position: Lsn, sort_key: i64) -> Result<bool> {
        self.close_files()?;
        let Some(table) = &mut self.table else { return Ok(false) };
        let commit = Commit {
            added: std::mem::take(&mut self.added),
            transaction: Some((self.slot.clone(), position.0)),
            marks: vec![(SORT_KEY.to_owned(), sort_key)],
            schema: Some(self.schema.clone()),
            ..Commit::new(operation)
        };
        apply(table, &commit).map(|()| true)
    }
}

/// Writes the whole history again if a column needs a wider type, which Delta's readers cannot give an old file.
fn widen(table: &mut Table, columns: &Columns) -> Result<()> {
    let schema = columns.widened(&table.schema());
    if schema == table.schema() {
        return Ok(());
    }
    let mut files = DataFiles::with_schema(table, schema.clone());
    for rows in table.scan()? {
        files.write(&columns::convert(&rows?, &schema)?)?;
    }
    let commit = Commit {
        added: files.finish()?,
        removed: table.files(),
        schema: Some(schema),
        retypes: true,
        changes_data: false,
        reads_table: true,
        ..Commit::new("CHANGE COLUMN")
    };
    apply(table, &commit)
}

fn apply(table: &mut Table, commit: &Commit) -> Result<()> {
    if table.commit(commit)? == Outcome::Committed { Ok(()) } else { Err(raced(table)) }
}

/// The feed starts again from what the table now holds.
fn raced(table: &Table) -> Error {
    Error::unavailable(format!("another writer changed {}", table.place()))
}
