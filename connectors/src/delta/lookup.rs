//! A Delta table as a static table: its newest version, or an earlier one.

use std::sync::Arc;
use std::time::Duration;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use parking_lot::Mutex;
use swiftwater_engine::{self as engine, Part, PartitionedTable, Result, Scan};

use super::history::{no_table, parse_time};
use super::{Place, Table, off_the_runtime, schema};
use crate::OptionReader;
use crate::files::blocking_part;

pub(super) async fn open(mut options: OptionReader) -> Result<Arc<dyn engine::Table>> {
    let path = options.required("path");
    let version = options.number::<u64>("versionAsOf");
    if version.is_some() {
        options.refuse("timestampAsOf", "cannot be set together with `versionAsOf`");
    }
    let time = options.parsed("timestampAsOf", parse_time);
    let is_pinned = version.is_some() || time.is_some();
    if is_pinned {
        options.refuse("refreshInterval", "does not apply to an earlier version, which never changes");
    }
    let refresh_interval = options.refresh_interval();
    options.finish()?;
    let place = Place::parse("path", path)?;
    let table = off_the_runtime(move || {
        let table = Table::open(&place)?.ok_or_else(|| no_table(&place))?;
        match (version, time) {
            (Some(version), _) => table.at_version(version).map_err(|error| error.for_option("versionAsOf")),
            (_, Some(time)) => {
                table.at_version(table.version_at(time).map_err(|error| error.for_option("timestampAsOf"))?)
            }
            _ => Ok(table),
        }
    });
    let table = table.await?;
    let pin = if is_pinned { format!(" at version {}", table.version()) } else { String::new() };
    let (description, schema) = (format!("delta {}{pin}", table.place()), schema::all_nullable(&table.schema()));
    Ok(Arc::new(Lookup { table: Arc::new(Mutex::new(table)), description, schema, is_pinned, refresh_interval }))
}

struct Lookup {
    table: Arc<Mutex<Table>>,
    description: String,
    schema: SchemaRef,
    is_pinned: bool,
    refresh_interval: Option<Duration>,
}

#[async_trait]
impl PartitionedTable for Lookup {
    fn describe(&self) -> String {
        self.description.clone()
    }

    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn refresh_interval(&self) -> Option<Duration> {
        self.refresh_interval
    }

    async fn stored_bytes(&self) -> Result<Option<u64>> {
        let table = self.table.clone();
        off_the_runtime(move || Ok(Some(table.lock().stored_bytes()))).await
    }

    async fn parts(&self, scan: &Scan) -> Result<Vec<Part>> {
        let (table, schema, is_pinned) = (self.table.clone(), self.schema.project(&scan.columns)?, self.is_pinned);
        off_the_runtime(move || {
            let mut table = table.lock();
            if !is_pinned {
                table.refresh()?;
            }
            table.check_has(&schema)?;
            let (scan, files) = (table.scan_of(Arc::new(schema))?, table.files());
            Ok(vec![blocking_part(move |emit| {
                files.iter().flat_map(|file| scan.read(file)).try_for_each(|rows| emit(rows?))
            })])
        })
        .await
    }
}
