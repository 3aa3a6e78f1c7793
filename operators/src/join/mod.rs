//! Joins a stream to a static table.
//!
//! The table's side is any DataFusion plan. It runs as a batch before the flow starts, and its rows go into one hash
//! table that all actors share. So the stream needs no shuffle, and a checkpoint holds nothing of the join.

mod live;
mod lookup;
mod probe;
mod table;

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::physical_expr::PhysicalExpr;
pub use live::{RowByRow, RowStep};
use swiftwater_engine::{FlowContext, Operator, OperatorPlan, Result};
pub use table::TableSide;

use crate::Unwanted;
use crate::stateless::share;

pub struct BroadcastJoin {
    pub description: String,
    pub table: Arc<TableSide>,
    pub rules: JoinRules,
}

#[derive(Clone)]
pub struct JoinRules {
    pub kind: JoinKind,
    /// On the stream's rows, one for each of [`TableSide::keys`]. With none, every pair of rows is a candidate.
    pub keys: Vec<Arc<dyn PhysicalExpr>>,
    pub condition: Option<PairCondition>,
    /// What becomes of a stream row that the join does not keep.
    pub unwanted: Unwanted,
    /// Whether the table's columns come before the stream's.
    pub table_first: bool,
    pub schema: SchemaRef,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JoinKind {
    Inner,
    /// Keeps a stream row that has no match, with NULL for the table's columns.
    Outer,
    Semi,
    Anti,
    /// An anti join in which a NULL on either side might be a match, and so keeps the row out.
    NotIn,
    /// Adds a column that says whether the row has a match.
    Mark,
}

/// What two rows must satisfy besides having equal keys.
#[derive(Clone)]
pub struct PairCondition {
    /// On `stream_columns` followed by `table_columns`, which together make `schema`.
    pub expr: Arc<dyn PhysicalExpr>,
    pub stream_columns: Vec<usize>,
    pub table_columns: Vec<usize>,
    pub schema: SchemaRef,
}

#[async_trait]
impl OperatorPlan for BroadcastJoin {
    fn describe(&self) -> String {
        self.description.clone()
    }

    async fn open(&self, flow: &FlowContext, count: usize) -> Result<Vec<Box<dyn Operator>>> {
        let lookup = self.table.clone().load_and_refresh(flow).await?;
        Ok(share(&Arc::new(probe::Probe { rules: self.rules.clone(), lookup }), count))
    }
}
