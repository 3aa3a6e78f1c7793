//! Runs DataFusion's optimizer on the stateless part of a plan.
//!
//! Left to itself, the optimizer drops an aggregate that nothing selects, merges two that look alike, and replaces a
//! stream behind `WHERE false` with an empty table. An edit to a filter would then change what a checkpoint holds.
//! So it gets only the rules that keep every stream, and each node that is not stateless is [`Sealed`] into a leaf.
//! That node's lowering optimizes its input in turn.

use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{DFSchemaRef, Result};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, Extension, LogicalPlan, UserDefinedLogicalNodeCore};
use datafusion::optimizer::{Optimizer, OptimizerContext};

use super::providers::reads_stream;
use super::walk::for_each_node;

const RULES: [&str; 12] = [
    "rewrite_set_comparison",
    "optimize_unions",
    "simplify_expressions",
    "replace_distinct_aggregate",
    "decorrelate_predicate_subquery",
    "scalar_subquery_to_join",
    "decorrelate_lateral_join",
    "extract_equijoin_predicate",
    "eliminate_cross_join",
    PUSH_DOWN_FILTER,
    "common_sub_expression_eliminate",
    "optimize_projections",
];
const PUSH_DOWN_FILTER: &str = "push_down_filter";

pub fn optimize(session: &SessionState, plan: LogicalPlan) -> Result<LogicalPlan> {
    let plan = plan.transform_down(|node| Ok(Sealed::seal(node))).data()?;
    let mut rules = Optimizer::new().rules;
    rules.retain(|rule| RULES.contains(&rule.name()));
    if !filters_may_move(&plan) {
        rules.retain(|rule| rule.name() != PUSH_DOWN_FILTER);
    }
    let mut options = session.config_options().as_ref().clone();
    // As a join, a scalar subquery is loaded and refreshed like any other table.
    options.optimizer.enable_physical_uncorrelated_scalar_subquery = false;
    Optimizer::with_rules(rules).optimize(
        plan,
        &OptimizerContext::new_with_config_options(Arc::new(options)),
        |_, _| {},
    )
}

/// `expires > now()` must not sink into a table's side of a join, where it would be tested once, at the load. Nor
/// may a filter on updates pass a join: it has to see the joined rows to delete them.
fn filters_may_move(plan: &LogicalPlan) -> bool {
    let mut may_move = true;
    for_each_node(plan, &mut |node| {
        may_move &= !node.expressions().iter().any(Expr::is_volatile);
        may_move &= !matches!(Sealed::inside(node), Some(LogicalPlan::Aggregate(_)));
    });
    may_move
}

/// A node and everything under it, which the optimizer takes for a leaf.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Hash)]
pub struct Sealed(LogicalPlan);

impl Sealed {
    fn seal(node: LogicalPlan) -> Transformed<LogicalPlan> {
        use LogicalPlan::{Filter, Join, Projection, Repartition, SubqueryAlias, TableScan, Union, Unnest};
        match node {
            Filter(_) | Join(_) | Projection(_) | Repartition(_) | SubqueryAlias(_) | TableScan(_) | Union(_)
            | Unnest(_) => Transformed::no(node),
            _ if !reads_stream(&node) => Transformed::no(node),
            _ => Transformed::yes(LogicalPlan::Extension(Extension { node: Arc::new(Self(node)) })),
        }
    }

    pub fn inside(node: &LogicalPlan) -> Option<&LogicalPlan> {
        let LogicalPlan::Extension(extension) = node else { return None };
        extension.node.as_any().downcast_ref::<Self>().map(|sealed| &sealed.0)
    }
}

impl UserDefinedLogicalNodeCore for Sealed {
    fn name(&self) -> &str {
        "Sealed"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        Vec::new()
    }

    fn schema(&self) -> &DFSchemaRef {
        self.0.schema()
    }

    fn expressions(&self) -> Vec<Expr> {
        Vec::new()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.0.display())
    }

    fn with_exprs_and_inputs(&self, _exprs: Vec<Expr>, _inputs: Vec<LogicalPlan>) -> Result<Self> {
        Ok(self.clone())
    }
}
