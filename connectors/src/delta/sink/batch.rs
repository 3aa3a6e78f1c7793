//! A Delta table as the destination of a batch write, which is one commit.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use futures::TryStreamExt;
use parking_lot::Mutex;
use swiftwater_engine::{BatchWrite, Destination, Error, Result, RowKind, RowStream, SaveMode, SinkInput, SinkTerms};

use super::{DeltaSink, Plan};
use crate::OptionReader;
use crate::delta::{Commit, DataFiles, Layout, Outcome, Table, off_the_runtime};

/// A property of a table that a batch write created. At version 0 that write has not committed, so the table does not
/// yet count as existing.
const CREATED_BY_WRITE: &str = "swiftwater.createdByBatchWrite";

pub fn destination(options: OptionReader) -> Result<Arc<dyn Destination>> {
    Ok(Arc::new(DeltaSink::read(options)?))
}

impl DeltaSink {
    /// Blocks.
    fn plan_write(self, schema: SchemaRef, mode: SaveMode) -> Result<Option<Plan>> {
        let properties = [(CREATED_BY_WRITE.to_owned(), true.to_string())].into();
        let layout = Layout { partition_by: self.partition_by.clone().unwrap_or_default(), properties };
        Table::define(&schema, &layout)?;
        let input = SinkInput { schema, kind: RowKind::Appends };
        let plan = Plan { sink: self, input, layout, terms: SinkTerms::default() };
        let place = &plan.sink.place;
        let Some(table) = Table::open(place)? else { return Table::check_vacant(place).map(|()| Some(plan)) };
        let exists = table.version() > 0 || table.property(CREATED_BY_WRITE).is_none();
        if exists && !mode.writes_to_existing(format!("Delta table {place}"))? {
            return Ok(None);
        }
        plan.check(&table).map(|()| Some(plan))
    }
}

#[async_trait]
impl Destination for DeltaSink {
    fn describe(&self) -> String {
        format!("delta {}", self.place)
    }

    async fn check(&self, schema: &SchemaRef, mode: SaveMode) -> Result<()> {
        let (sink, schema) = (self.clone(), schema.clone());
        off_the_runtime(move || sink.plan_write(schema, mode).map(drop)).await
    }

    async fn begin(&self, schema: &SchemaRef, mode: SaveMode) -> Result<Option<Box<dyn BatchWrite>>> {
        let (sink, schema) = (self.clone(), schema.clone());
        off_the_runtime(move || {
            let Some(plan) = sink.plan_write(schema, mode)? else { return Ok(None) };
            let table = plan.prepare()?;
            let work = Arc::new(Mutex::new((DataFiles::new(&table), table)));
            Ok(Some(Box::new(Write { work, mode }) as _))
        })
        .await
    }
}

struct Write {
    work: Arc<Mutex<(DataFiles, Table)>>,
    mode: SaveMode,
}

#[async_trait]
impl BatchWrite for Write {
    async fn write(&self, mut rows: RowStream) -> Result<()> {
        while let Some(batch) = rows.try_next().await? {
            let work = self.work.clone();
            off_the_runtime(move || work.lock().0.write(&batch)).await?;
        }
        Ok(())
    }

    async fn commit(&self) -> Result<()> {
        let (work, mode) = (self.work.clone(), self.mode);
        off_the_runtime(move || {
            let (files, table) = &mut *work.lock();
            let reads_table = mode != SaveMode::Append;
            let mut commit = Commit { added: files.finish()?, reads_table, ..Commit::new("WRITE") };
            loop {
                if mode == SaveMode::Overwrite {
                    commit.removed = table.files();
                }
                if table.commit(&commit)? != Outcome::Conflict {
                    return Ok(());
                }
                if !files.still_fit(table) || !matches!(mode, SaveMode::Append | SaveMode::Overwrite) {
                    return Err(table.within(Error::external("another writer changed it meanwhile")));
                }
            }
        })
        .await
    }

    /// Files that no commit names are no part of the table, and its upkeep deletes them.
    async fn abort(&self) -> Result<()> {
        Ok(())
    }
}
