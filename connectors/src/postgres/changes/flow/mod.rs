//! One table's changes for a flow: as a `source`, or as a `lookup` table that they keep fresh.
//!
//! Both name a `subject`, and read it through a `follower`.

mod follower;
mod lookup;
mod marks;
mod pump;
mod reader;
mod source;
mod spool;
mod subject;
mod transient;

use std::sync::Arc;

use async_trait::async_trait;
use lookup::LookupTable;
use source::ChangeSource;
use swiftwater_engine::{Result, Source, Table};

use crate::{IntoSource, IntoTable, Options};

/// A Postgres table, read from the database's log.
///
/// ```
/// # use swiftwater_connectors::postgres::PostgresChanges;
/// PostgresChanges::url("postgresql://app@db.example.com/shop").table("orders").schema("id BIGINT, quantity INT");
/// ```
#[derive(Clone, Debug, Default)]
pub struct PostgresChanges(Options);

impl PostgresChanges {
    /// A `postgresql://` URL, or libpq's `key=value` pairs.
    pub fn url(url: impl ToString) -> Self {
        Self::default().option("url", url)
    }

    /// Lakebase's `project.branch.endpoint`, or `project.branch` for the branch's read-write endpoint.
    pub fn endpoint(endpoint: impl ToString) -> Self {
        Self::default().option("endpoint", endpoint)
    }

    /// `schema.table`, or `table` in the schema `public`.
    pub fn table(self, name: impl ToString) -> Self {
        self.option("dbtable", name)
    }

    /// The columns to read, such as `id BIGINT, name STRING`. A stream needs it, and a lookup table has all without.
    pub fn schema(self, columns: impl ToString) -> Self {
        self.option("schema", columns)
    }

    /// Whether a stream starts with the rows that the table already has, as it does unless set.
    pub fn snapshot(self, wanted: bool) -> Self {
        self.option("snapshot", wanted)
    }
}

crate::with_options!(PostgresChanges);

impl IntoSource for PostgresChanges {
    fn into_source(self) -> Result<Arc<dyn Source>> {
        Ok(Arc::new(ChangeSource::new(&self.0)?))
    }
}

#[async_trait]
impl IntoTable for PostgresChanges {
    async fn into_table(self) -> Result<Arc<dyn Table>> {
        Ok(Arc::new(LookupTable::new(&self.0).await?))
    }
}
