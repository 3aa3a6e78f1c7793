//! Replaces those of DataFusion's defaults that would give wrong answers.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{DFSchema, Result};
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::AnalyzerRule;
use swiftwater_operators::functions::{checked_arithmetic, checked_sum, moving_clock};

/// Adds what the planner needs to a session. It holds for batch queries too, so they agree with flows.
pub fn configure(mut builder: SessionStateBuilder) -> SessionStateBuilder {
    let options = builder.config().get_or_insert_default().options_mut();
    // Connectors read and write plain strings, so views would only add a conversion.
    options.sql_parser.map_string_types_to_utf8view = false;
    builder.with_analyzer_rule(Arc::new(NoOverflow))
}

/// Makes integer overflow an error. It runs after type coercion and before any constant is folded.
#[derive(Debug)]
struct NoOverflow;

impl AnalyzerRule for NoOverflow {
    fn name(&self) -> &str {
        "no_overflow"
    }

    fn analyze(&self, plan: LogicalPlan, _options: &ConfigOptions) -> Result<LogicalPlan> {
        replace_expressions(plan, |expr, schema| checked_arithmetic(expr, schema).or_else(|| checked_sum(expr, schema)))
    }
}

/// Keeps `now()` and its relatives from being fixed at the time of planning.
pub fn unfreeze_clock(plan: LogicalPlan) -> Result<LogicalPlan> {
    replace_expressions(plan, |expr, _| moving_clock(expr))
}

/// Replaces expressions at any depth, and keeps the name of every column.
fn replace_expressions(
    plan: LogicalPlan,
    replacement: impl Fn(&Expr, &DFSchema) -> Option<Expr>,
) -> Result<LogicalPlan> {
    plan.transform_up_with_subqueries(|node| {
        let (schema, names) = (merge_schema(&node.inputs()), NamePreserver::new(&node));
        let replace = |expr: Expr| {
            let name = names.save(&expr);
            let replaced = expr
                .transform_up(|part| Ok(replacement(&part, &schema).map_or(Transformed::no(part), Transformed::yes)))?;
            Ok(replaced.update_data(|expr| name.restore(expr)))
        };
        node.map_expressions(|expr| match expr {
            Expr::GroupingSet(_) => expr.map_children(replace),
            _ => replace(expr),
        })
    })
    .data()
}
