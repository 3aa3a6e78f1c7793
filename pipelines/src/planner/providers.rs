//! Sources and static tables as DataFusion sees them.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Result, plan_err};
use datafusion::datasource::{MemTable, provider_as_source, source_as_provider};
use datafusion::logical_expr::{Expr, Join, LogicalPlan, TableProviderFilterPushDown, TableScan, TableType};
use datafusion::physical_plan::ExecutionPlan;
use swiftwater_engine::{Source, Table};
use swiftwater_operators::into_datafusion;

use super::optimize::Sealed;
use super::pushdown::{self, in_table};
use super::walk::for_each_node;

/// Such a table is loaded whole. The planner then knows its size, and makes it the side of a join that is held.
const SMALL_TABLE_BYTES: u64 = 1 << 20;

/// `name` finds the source's positions in a checkpoint.
pub fn stream_provider(name: impl Into<String>, source: Arc<dyn Source>) -> Arc<dyn TableProvider> {
    Arc::new(Input { name: name.into(), rows: Rows::Stream(source) })
}

pub fn table_provider(name: impl Into<String>, table: Arc<dyn Table>) -> Arc<dyn TableProvider> {
    Arc::new(Input { name: name.into(), rows: Rows::Table(table) })
}

#[derive(Clone)]
pub struct Input {
    pub name: String,
    pub rows: Rows,
}

#[derive(Clone)]
pub enum Rows {
    Stream(Arc<dyn Source>),
    Table(Arc<dyn Table>),
}

impl Input {
    /// `None` for DataFusion's own providers, such as `generate_series`.
    pub fn of(scan: &TableScan) -> Option<Self> {
        source_as_provider(&scan.source).ok()?.downcast_ref::<Self>().cloned()
    }

    /// Everything that `plan` reads, in its subqueries too.
    pub fn all_in(plan: &LogicalPlan) -> Vec<Self> {
        let mut inputs = Vec::new();
        for_each_node(plan, &mut |node| match node {
            LogicalPlan::TableScan(scan) => inputs.extend(Self::of(scan)),
            other => inputs.extend(Sealed::inside(other).into_iter().flat_map(Self::all_in)),
        });
        inputs
    }
}

pub fn reads_stream(plan: &LogicalPlan) -> bool {
    Input::all_in(plan).iter().any(|input| matches!(input.rows, Rows::Stream(_)))
}

pub fn joins_streams(join: &Join) -> bool {
    reads_stream(&join.left) && reads_stream(&join.right)
}

/// Renames different sources that share a name, as unnamed ones do, after what they read. Numbered by their order in
/// the query, they would swap positions when that order changed.
pub fn name_sources_apart(plan: LogicalPlan) -> Result<LogicalPlan> {
    let inputs = Input::all_in(&plan);
    let has_namesake = |name: &str, description: &str| {
        let mut namesakes = inputs.iter().filter(|input| input.name == name);
        namesakes.any(|input| matches!(&input.rows, Rows::Stream(other) if other.describe() != description))
    };
    let rename = |mut node| {
        if let LogicalPlan::TableScan(scan) = &mut node
            && let Some(Input { name, rows: Rows::Stream(source) }) = Input::of(scan)
            && has_namesake(&name, &source.describe())
        {
            scan.source = provider_as_source(stream_provider(source.describe(), source));
            return Ok(Transformed::yes(node));
        }
        Ok(Transformed::no(node))
    };
    plan.transform_up(rename).data()
}

impl fmt::Debug for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

#[async_trait]
impl TableProvider for Input {
    fn schema(&self) -> SchemaRef {
        match &self.rows {
            Rows::Stream(source) => source.schema(),
            Rows::Table(table) => table.schema(),
        }
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    /// The query checks every filter again, so no answer depends on how a database compares values.
    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        let takes_filters = matches!(&self.rows, Rows::Table(table) if table.partitioned().is_some());
        let support = |filter: &&Expr| match takes_filters && pushdown::predicate(filter, &self.schema()).is_some() {
            true => TableProviderFilterPushDown::Inexact,
            false => TableProviderFilterPushDown::Unsupported,
        };
        Ok(filters.iter().map(support).collect())
    }

    /// Loads the table afresh, so planning a batch query again sees its present rows.
    async fn scan(
        &self,
        session: &dyn Session,
        columns: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let Rows::Table(table) = &self.rows else {
            return plan_err!("`{}` is a stream, which has no end, so only a flow can read it", self.name);
        };
        let blame = |error| into_datafusion(in_table(&self.name, error));
        if let Some(table) = table.partitioned()
            && table.stored_bytes().await.map_err(blame)?.is_none_or(|bytes| bytes > SMALL_TABLE_BYTES)
        {
            return pushdown::scan(&self.name, table, columns, filters, limit).await;
        }
        let rows = table.load().await.map_err(blame)?;
        MemTable::try_new(table.schema(), vec![rows])?.scan(session, columns, filters, limit).await
    }
}
