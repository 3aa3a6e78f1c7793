//! `state`: lists what the checkpoints hold, or runs a query over it.

use arrow::array::RecordBatch;
use arrow::util::display::FormatOptions;
use arrow::util::pretty::pretty_format_batches_with_options;
use swiftwater_connectors::formats::JsonEncoder;
use swiftwater_engine::{Error, Result};

use super::terminal::{print, try_print};
use crate::state::SavedState;
use crate::{Pipeline, StaticTable};

#[derive(clap::Args)]
pub(super) struct StateFlags {
    /// SQL over the tables of state. Without it, they are listed
    query: Option<String>,
    /// Read only this flow's checkpoint
    #[arg(long, value_name = "NAME")]
    flow: Option<String>,
    /// Write one line of JSON for each row, or for each flow of the listing
    #[arg(long)]
    json: bool,
}

impl StateFlags {
    pub(super) async fn read(&self, pipeline: &Pipeline) -> Result<SavedState> {
        match &self.flow {
            Some(flow) => pipeline.flow_state(flow).await,
            None => pipeline.state().await,
        }
    }

    pub(super) async fn show(&self, state: SavedState) -> Result<()> {
        match &self.query {
            Some(query) if self.json => print_json(state.sql(query).await?).await,
            Some(query) => print_table(state.sql(query).await?).await,
            None if self.json => {
                state.flows.iter().try_for_each(|flow| print(serde_json::to_string(flow).map_err(Error::internal)?))
            }
            None => print(state),
        }
    }
}

async fn print_table(table: StaticTable) -> Result<()> {
    let heading = RecordBatch::new_empty(table.schema());
    let mut batches = table.collect().await?;
    if batches.is_empty() {
        batches.push(heading);
    }
    print(pretty_format_batches_with_options(&batches, &FormatOptions::new().with_null("NULL"))?)
}

async fn print_json(table: StaticTable) -> Result<()> {
    for batch in table.collect().await? {
        let encoder = JsonEncoder::new(batch.schema_ref().fields(), false)?;
        let (rows, mut line) = (encoder.bind(batch.columns())?, Vec::new());
        for row in 0..batch.num_rows() {
            line.clear();
            rows.write(row, &mut line);
            if !try_print(String::from_utf8_lossy(&line))? {
                return Ok(());
            }
        }
    }
    Ok(())
}
