//! `state`: lists what the checkpoints hold, or runs a query over it.

use swiftwater_engine::{Error, Result};

use super::rows::{print_json, print_table};
use super::terminal::print;
use crate::Pipeline;
use crate::state::SavedState;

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
            Some(query) if self.json => print_json(&state.sql(query).await?.collect().await?),
            Some(query) => {
                let table = state.sql(query).await?;
                print_table(table.schema(), table.collect().await?)
            }
            None if self.json => {
                state.flows.iter().try_for_each(|flow| print(serde_json::to_string(flow).map_err(Error::internal)?))
            }
            None => print(state),
        }
    }
}
