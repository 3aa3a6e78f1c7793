//! `sql`: one batch query over a pipeline's tables, printed as its rows arrive.

use futures::TryStreamExt;
use swiftwater_engine::Result;

use super::rows::{try_print_json, try_print_table};
use crate::Pipeline;

/// A table's columns are as wide as its widest value, so a long result is printed as several tables.
const PAGE_ROWS: usize = 10_000;

#[derive(clap::Args)]
pub(super) struct SqlFlags {
    /// SQL over the static tables, views, streaming tables and materialized views
    query: String,
    /// Write one line of JSON for each row
    #[arg(long)]
    json: bool,
}

impl SqlFlags {
    pub(super) async fn show(&self, pipeline: &Pipeline) -> Result<()> {
        let table = pipeline.as_batch(pipeline.sql(&self.query)?)?;
        let (schema, mut batches) = (table.schema(), table.batches().await?);
        let (mut page, mut rows) = (Vec::new(), 0);
        while let Some(batch) = batches.try_next().await? {
            if self.json {
                if !try_print_json(&batch)? {
                    break;
                }
                continue;
            }
            if rows >= PAGE_ROWS && batch.num_rows() > 0 {
                if !try_print_table(schema.clone(), std::mem::take(&mut page))? {
                    return Ok(());
                }
                rows = 0;
            }
            rows += batch.num_rows();
            page.push(batch);
        }
        if self.json { Ok(()) } else { try_print_table(schema, page).map(drop) }
    }
}
