//! The table's side of a join as steps on single rows, so that it can be applied to the table's changes alone.

use datafusion::logical_expr::{Expr, LogicalPlan};
use swiftwater_operators::{RowByRow, RowStep};

use super::Lowering;
use crate::planner::providers::{Input, Rows};
use crate::planner::stream::row_schema;

/// `None` unless `plan` only filters and computes the rows of one table that says when it changes.
pub fn lower(lowering: &mut Lowering, plan: &LogicalPlan) -> Option<RowByRow> {
    // A row that is removed must come out as it did when it was added.
    let mut compile = |expr: &Expr, input: &LogicalPlan| {
        if expr.is_volatile() { None } else { lowering.compile(expr, input.schema()).ok() }
    };
    let (input, step) = match plan {
        LogicalPlan::TableScan(scan) if scan.filters.is_empty() && scan.fetch.is_none() => {
            let Rows::Table(table) = Input::of(scan)?.rows else { return None };
            let columns = scan.projection.clone().unwrap_or_else(|| (0..table.schema().fields().len()).collect());
            return table.changes().map(|_| RowByRow { table, columns, steps: Vec::new() });
        }
        LogicalPlan::SubqueryAlias(node) => (&node.input, None),
        LogicalPlan::Filter(node) => (&node.input, Some(RowStep::Filter(compile(&node.predicate, &node.input)?))),
        LogicalPlan::Projection(node) => {
            let exprs = node.expr.iter().map(|expr| compile(expr, &node.input)).collect::<Option<_>>()?;
            (&node.input, Some(RowStep::Project(exprs, row_schema(&node.schema))))
        }
        _ => return None,
    };
    let mut side = lower(lowering, input)?;
    side.steps.extend(step);
    Some(side)
}
