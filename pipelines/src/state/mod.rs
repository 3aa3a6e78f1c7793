//! What a pipeline's checkpoints hold, as a listing and as tables for SQL.
//!
//! Saved bytes mean something only to the operator that wrote them. So each flow is planned, short of its sink, and
//! each of its stateful operators is restored in this process and asked for its rows.

mod listing;
mod names;

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
pub use listing::{FlowState, OperatorState, SourcePosition, TableSummary};
use swiftwater_connectors::IntoTable;
use swiftwater_connectors::local::MemoryTable;
use swiftwater_engine::time::NO_WATERMARK;
use swiftwater_engine::{Error, FlowContext, Location, OperatorSnapshot, Result, Snapshot, Stage};

use crate::dialect::Session;
use crate::frame::Origin;
use crate::{StaticTable, Timestamp};

/// The last committed checkpoints of a pipeline's flows, held in memory. It prints as `swiftwater state` does.
#[derive(Debug, Default)]
pub struct SavedState {
    pub flows: Vec<FlowState>,
    /// By the names of their flows and their own.
    tables: BTreeMap<(String, String), RecordBatch>,
}

impl SavedState {
    /// Runs a query over the tables. Each is called `flow.table`, and just `table` if no other flow has one so named.
    pub async fn sql(&self, query: impl AsRef<str>) -> Result<StaticTable> {
        let session = Arc::new(Session::new());
        for ((flow, table), rows) in &self.tables {
            let is_unique = self.tables.keys().filter(|(_, other)| other == table).count() == 1;
            let origin = Origin::Table(MemoryTable::new([rows.clone()]).into_table().await?);
            let relation = StaticTable::read(session.clone(), table, origin)?.into_view(table)?;
            let mut names = [format!("{flow}.{table}")].into_iter().chain(is_unique.then(|| table.clone()));
            names.try_for_each(|name| session.add_view(&name, relation.clone()))?;
        }
        let plan = session.query(query.as_ref()).map_err(|error| self.with_missing_tables(error))?;
        Ok(StaticTable::new(session, plan))
    }

    /// Reads the checkpoint of the flow whose last stage is `stage`.
    pub(crate) async fn add(&mut self, flow: FlowContext, folder: Option<Location>, stage: &Stage) -> Result<()> {
        let snapshot = match folder {
            Some(folder) => Snapshot::read(folder).await?,
            None => None,
        };
        let epochs = snapshot.as_ref().map(|snapshot| snapshot.epochs);
        let snapshot = snapshot.unwrap_or_default();
        let mut state =
            FlowState { name: flow.flow.clone(), epochs, positions: positions(&snapshot), operators: vec![] };
        for operator in snapshot.operators {
            state.operators.push(self.add_operator(&flow, operator, stage).await?);
        }
        self.flows.push(state);
        Ok(())
    }

    /// State that a changed flow cannot read is still listed, since that is when it is most wanted.
    async fn add_operator(
        &mut self,
        flow: &FlowContext,
        saved: OperatorSnapshot,
        stage: &Stage,
    ) -> Result<OperatorState> {
        let mut operator = OperatorState {
            name: saved.name.clone(),
            holds: saved.holds.clone(),
            keys: saved.key_count(),
            bytes: saved.bytes,
            watermark: watermark(saved.watermark),
            tables: Vec::new(),
            unreadable: None,
        };
        let tables = saved.into_tables(stage, flow.clone()).await;
        operator.unreadable = tables.as_ref().err().map(|error| error.message().to_owned());
        for (name, rows) in names::for_sql(&operator.name, tables.unwrap_or_default())? {
            operator.tables.push(TableSummary::of(&name, &rows));
            self.tables.insert((flow.flow.clone(), name), rows);
        }
        Ok(operator)
    }

    /// Adds why a table that the query asks for may not be there.
    fn with_missing_tables(&self, error: Error) -> Error {
        let reasons: Vec<_> = self.flows.iter().flat_map(FlowState::gaps).collect();
        if reasons.is_empty() || !error.message().contains("no source, table or view named") {
            return error;
        }
        error.with_help(reasons.join("; "))
    }
}

fn positions(snapshot: &Snapshot) -> Vec<SourcePosition> {
    let of_sources = snapshot.sources.iter().flat_map(|(source, offsets)| {
        let marks = snapshot.watermarks.get(source);
        offsets.partitions().map(move |(topic, partition, offset)| {
            let watermark = marks.and_then(|marks| marks.get(topic, partition)).and_then(watermark);
            SourcePosition { source: source.clone(), topic: topic.to_owned(), partition, offset, watermark }
        })
    });
    of_sources.collect()
}

fn watermark(micros: i64) -> Option<Timestamp> {
    (micros != NO_WATERMARK).then_some(Timestamp::from_micros(micros))
}
