//! Spark's `toTable`: a sink and its flow in one call.

use swiftwater_connectors::postgres::Lakebase;
use swiftwater_engine::Result;

use super::{Flow, Pipeline, folders};
use crate::Stream;

impl Stream {
    /// Adds an update flow into the Lakebase table that Unity Catalog calls `catalog.schema.table`. The sink and the
    /// flow are named after the table.
    pub fn to_table<'p>(self, pipeline: &'p mut Pipeline, table: &str) -> Result<&'p mut Flow> {
        self.to_table_with(pipeline, table, |sink| sink)
    }

    /// The same, with options: `|sink| sink.upsert_key(["id"])`.
    pub fn to_table_with<'p>(
        self,
        pipeline: &'p mut Pipeline,
        table: &str,
        configure: impl FnOnce(Lakebase) -> Lakebase,
    ) -> Result<&'p mut Flow> {
        pipeline.create_sink(table, configure(Lakebase::catalog_table(table)))?;
        Ok(pipeline.update_flow(table.replace(|c| !folders::is_name_character(c), "_"), table, self))
    }
}
