//! A logical plan that knows which of its columns are hidden.

use datafusion::common::{Column, DFSchema};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use swiftwater_engine::Result;

use super::explain;

/// Hidden columns, such as a message's `_offset`, can be named but are no part of `*` or of what a flow writes.
#[derive(Clone, Debug)]
pub struct Relation {
    pub plan: LogicalPlan,
    /// How many of the last columns are hidden.
    pub hidden: usize,
}

impl Relation {
    pub fn schema(&self) -> &DFSchema {
        self.plan.schema()
    }

    pub fn visible_count(&self) -> usize {
        self.schema().fields().len() - self.hidden
    }

    pub fn visible_columns(&self) -> Vec<Column> {
        self.schema().iter().take(self.visible_count()).map(Column::from).collect()
    }

    pub fn hidden_columns(&self) -> Vec<Column> {
        self.schema().iter().skip(self.visible_count()).map(Column::from).collect()
    }

    /// Adds steps to the plan that leave the hidden columns last.
    pub fn then(
        self,
        steps: impl FnOnce(LogicalPlanBuilder) -> datafusion::error::Result<LogicalPlanBuilder>,
    ) -> Result<Self> {
        let plan = steps(LogicalPlanBuilder::from(self.plan)).and_then(LogicalPlanBuilder::build).map_err(explain)?;
        Ok(Self { plan, hidden: self.hidden })
    }

    pub fn project(self, visible: impl IntoIterator<Item = impl Into<Expr>>, hidden: Vec<Column>) -> Result<Self> {
        let relation = Self { plan: self.plan, hidden: hidden.len() };
        let columns = visible.into_iter().map(Into::into).chain(hidden.into_iter().map(Expr::Column));
        relation.then(|plan| plan.project(columns))
    }

    pub fn without_hidden(self) -> Result<LogicalPlan> {
        let visible = self.visible_columns();
        Ok(if self.hidden == 0 { self.plan } else { self.project(visible, Vec::new())?.plan })
    }
}

impl From<LogicalPlan> for Relation {
    fn from(plan: LogicalPlan) -> Self {
        Self { plan, hidden: 0 }
    }
}
