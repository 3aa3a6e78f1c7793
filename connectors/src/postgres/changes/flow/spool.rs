//! A snapshot, kept beside the checkpoint until a checkpoint has passed it.
//!
//! Postgres cannot give the rest of a snapshot to a later connection. So all of it is stored before its first row is
//! passed on, and a flow that stops in the middle goes on from these files.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{FieldRef, Schema};
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use serde::{Deserialize, Serialize};
use swiftwater_engine::{Error, FlowContext, Result};

use super::follower::START_AGAIN;
use crate::delta::{Place, off_the_runtime};
use crate::postgres::changes::Lsn;
use crate::postgres::changes::rows::{Layout, Rows, Unfit};
use crate::postgres::changes::snapshot::Snapshot;

const FOLDER: &str = "snapshots";
/// In a file's metadata.
const UNFIT: &str = "unfit";

#[derive(Clone)]
pub struct Spool {
    place: Place,
    /// The name of the file with the [`Contents`], which is written last. A full refresh looks for another.
    index: String,
    /// Those declared, and whether each is used. Rows that were kept with others do not fit.
    columns: String,
}

#[derive(Serialize, Deserialize)]
pub struct Contents {
    pub lsn: Lsn,
    pub files: usize,
    /// The `_sort_by` of the last row.
    pub sort_key: i64,
    columns: String,
}

impl Spool {
    /// `None` for a flow that keeps no checkpoint. Only the `used` columns of `schema` have values.
    pub fn of(flow: &FlowContext, slot: &str, schema: &Schema, used: &[usize]) -> Result<Option<Self>> {
        let Some(storage) = &flow.storage else { return Ok(None) };
        let spell = |(nth, field): (usize, &FieldRef)| {
            format!("{} {} {}, ", field.name(), field.data_type(), used.contains(&nth))
        };
        let columns = schema.fields().iter().enumerate().map(spell).collect();
        Ok(Some(Self {
            place: Place::new(storage.join(FOLDER).join(slot))?,
            index: format!("{}.json", flow.id),
            columns,
        }))
    }

    /// `None` unless it has a whole snapshot of these columns.
    pub async fn contents(&self) -> Result<Option<Contents>> {
        let Some(text) = self.fetch(self.index.clone()).await? else { return Ok(None) };
        let contents: Contents = serde_json::from_slice(&text).map_err(|cause| self.damaged(cause))?;
        Ok((contents.columns == self.columns).then_some(contents))
    }

    pub async fn fill(&self, snapshot: &mut Snapshot, rows: &mut Rows, layout: &Layout) -> Result<Contents> {
        self.clear().await?;
        let (lsn, mut files, mut has_more) = (snapshot.lsn, 0, true);
        while has_more {
            has_more = snapshot.read(rows, layout).await?;
            let unfit = serde_json::to_string(&std::mem::take(&mut rows.unfit)).map_err(Error::internal)?;
            let batch = rows.finish()?;
            let schema =
                Schema::new_with_metadata(batch.schema_ref().fields().clone(), HashMap::from([(UNFIT.into(), unfit)]));
            let mut file = StreamWriter::try_new(Vec::new(), &schema)?;
            file.write(&batch)?;
            self.store(file_name(lsn, files), file.into_inner()?).await?;
            files += 1;
        }
        let contents = Contents { lsn, files, sort_key: rows.sort_key, columns: self.columns.clone() };
        self.store(self.index.clone(), serde_json::to_vec(&contents).map_err(Error::internal)?).await?;
        Ok(contents)
    }

    pub async fn read(&self, contents: &Contents, nth: usize) -> Result<(RecordBatch, Vec<Unfit>)> {
        let name = file_name(contents.lsn, nth);
        let bytes = self.fetch(name.clone()).await?.ok_or_else(|| self.damaged(format!("{name} is missing")))?;
        let batch = StreamReader::try_new(&bytes[..], None).and_then(|mut file| file.next().transpose());
        let batch =
            batch.map_err(|cause| self.damaged(cause))?.ok_or_else(|| self.damaged(format!("{name} is cut short")))?;
        let (schema, columns, _) = batch.into_parts();
        let unfit = serde_json::from_str(schema.metadata().get(UNFIT).map_or("", String::as_str));
        let rows = RecordBatch::try_new(Arc::new(Schema::new(schema.fields().clone())), columns)?;
        Ok((rows, unfit.map_err(|cause| self.damaged(cause))?))
    }

    pub async fn clear(&self) -> Result<()> {
        let Self { place, index, .. } = self.clone();
        off_the_runtime(move || {
            let files = place.files()?;
            let (first, rest): (Vec<_>, Vec<_>) =
                files.iter().filter_map(|file| file.location.filename()).partition(|name| *name == index);
            place.remove(first).and_then(|()| place.remove(rest))
        })
        .await
    }

    async fn fetch(&self, name: String) -> Result<Option<bytes::Bytes>> {
        let place = self.place.clone();
        off_the_runtime(move || place.read(&name)).await
    }

    async fn store(&self, name: String, contents: Vec<u8>) -> Result<()> {
        let place = self.place.clone();
        let is_stored = off_the_runtime(move || place.create(&name, contents.into())).await?;
        if is_stored { Ok(()) } else { Err(Error::unavailable(format!("another run is writing to {}", self.place))) }
    }

    fn damaged(&self, cause: impl std::fmt::Display) -> Error {
        Error::checkpoint(format!("the snapshot in {} is damaged: {cause}", self.place)).with_help(START_AGAIN)
    }
}

fn file_name(lsn: Lsn, nth: usize) -> String {
    format!("{}-{nth}.arrows", lsn.0)
}
