//! What a flow into one of the pipeline's tables must not do.

use std::sync::Arc;

use arrow::array::RecordBatch;
use swiftwater_connectors::IntoSink;
use swiftwater_connectors::delta::{self, off_the_runtime};
use swiftwater_engine::{Error, Result, SinkInput, SinkPlan};

use super::{Kind, OwnTable};
use crate::StaticTable;
use crate::dialect::Session;
use crate::pipeline::{Flow, Pipeline};
use crate::planner::{OutputMode, definition, over_no_rows};
use crate::stack::{on_large_stack, poll_on_large_stack};

/// In the folder of an incremental view, what its rows were made by.
const DEFINITION: &str = "_definition";

impl OwnTable {
    /// If the table `is_doomed` by a full refresh, what it holds now does not count.
    pub async fn plan(
        &self,
        session: &Arc<Session>,
        flow: &Flow,
        input: SinkInput,
        is_doomed: bool,
    ) -> Result<Box<dyn SinkPlan>> {
        let planned = async {
            self.check_writer(flow)?;
            if !is_doomed {
                self.check_definition(flow).await?;
            }
            let location = if is_doomed { self.location.join("_nothing") } else { self.location.clone() };
            let sink = self.sink_at(&location).starting_with(self.first_rows(session, flow).await?).into_sink()?;
            sink.plan(&input).await
        };
        planned.await.map_err(|error| error.context(format!("table `{}`", flow.target)))
    }

    /// A flow gives no row before its first input, where `SELECT count(*)` as a batch has one.
    async fn first_rows(&self, session: &Arc<Session>, flow: &Flow) -> Result<Vec<RecordBatch>> {
        let plan = || on_large_stack(|| over_no_rows(flow.kept_rows()?.output_plan()?));
        let Some(plan) = matches!(self.kind, Kind::Incremental).then(plan).transpose()?.flatten() else {
            return Ok(Vec::new());
        };
        // A query that divides by its count has no result yet, and must not keep the flow from its input.
        Ok(poll_on_large_stack(StaticTable::new(session.clone(), plan).collect()).await.unwrap_or_default())
    }

    fn check_writer(&self, flow: &Flow) -> Result<()> {
        let (problem, help, option) = match self.kind {
            Kind::Streaming(_) if flow.mode == OutputMode::Update => {
                ("a streaming table only takes new rows", "use an append flow", "outputMode")
            }
            Kind::Incremental | Kind::Recomputed(_) if flow.name != flow.target => {
                ("a materialized view holds only its own query's rows", "write to a streaming table", "target")
            }
            Kind::Incremental if flow.state_ttl.is_some() => {
                ("a materialized view would be wrong if it forgot groups", "remove `stateTtl`", "stateTtl")
            }
            _ => return Ok(()),
        };
        Err(Error::invalid(problem).with_help(help).for_option(option))
    }

    /// A checkpoint would go on after an edit to a filter, with the old rows still counted.
    async fn check_definition(&self, flow: &Flow) -> Result<()> {
        let (present, stored) = (self.definition(flow)?, self.stored.clone());
        let is_recomputed = matches!(self.kind, Kind::Recomputed(_));
        let fits = off_the_runtime(move || match (stored.place.read(DEFINITION)?, present) {
            (Some(saved), present) => Ok(present.is_some_and(|present| saved == present)),
            (None, Some(_)) => Ok(delta::Table::open(&stored.place)?.is_none()),
            (None, None) if is_recomputed => stored.has_no_old_columns(),
            (None, None) => Ok(true),
        });
        if fits.await? {
            return Ok(());
        }
        Err(Error::invalid("its rows were made by another query, or with other expectations that drop")
            .with_help(format!("undo the change, or build it again with `--full-refresh-of {}`", flow.target)))
    }

    fn definition(&self, flow: &Flow) -> Result<Option<String>> {
        let spell = || on_large_stack(|| Ok(definition(&flow.kept_rows()?.output_plan()?)));
        matches!(self.kind, Kind::Incremental).then(spell).transpose()
    }
}

impl Pipeline {
    pub(in crate::pipeline) async fn save_definitions(&self) -> Result<()> {
        for flow in &self.flows {
            let Some(table) = self.tables.get(&flow.target) else { continue };
            let (place, Some(text)) = (table.stored.place.clone(), table.definition(flow)?) else { continue };
            off_the_runtime(move || place.create(DEFINITION, text.into())).await?;
        }
        Ok(())
    }
}
