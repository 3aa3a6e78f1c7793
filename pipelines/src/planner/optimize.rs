//! Runs DataFusion's optimizer on the stateless part of a plan.
//!
//! Left to itself, the optimizer drops an aggregate that nothing selects, merges two that look alike, and replaces a
//! stream behind `WHERE false` with an empty table. An edit to a filter would then change what a checkpoint holds.
//! So it gets only the rules that keep every stream, and each node that is not stateless is [`Sealed`] into a leaf.
//! That node's lowering optimizes its input in turn. One that passes columns on is told which of them are wanted, so
//! that a source still decodes no others.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{DFSchema, DFSchemaRef, JoinType, Result};
use datafusion::execution::SessionState;
use datafusion::logical_expr::utils::{conjunction, split_conjunction_owned};
use datafusion::logical_expr::{
    Distinct, Expr, Extension, Join, LogicalPlan, LogicalPlanBuilder, UserDefinedLogicalNodeCore,
};
use datafusion::optimizer::{Optimizer, OptimizerContext};

use super::providers::{joins_streams, reads_stream};
use super::stream::Deletes;
use super::walk::{for_each_node, has_subquery};
use super::watermark::WatermarkNode;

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

pub fn optimize(session: &SessionState, plan: LogicalPlan, deletes: Deletes) -> Result<LogicalPlan> {
    let plan = plan.transform_down(|node| with_where_in_join(node).map(Sealed::seal)).data()?;
    let mut rules = Optimizer::new().rules;
    rules.retain(|rule| RULES.contains(&rule.name()));
    if !filters_may_move(&plan, deletes) {
        rules.retain(|rule| rule.name() != PUSH_DOWN_FILTER);
    }
    let mut options = session.config_options().as_ref().clone();
    // As a join, a scalar subquery is loaded and refreshed like any other table.
    options.optimizer.enable_physical_uncorrelated_scalar_subquery = false;
    let context = OptimizerContext::new_with_config_options(Arc::new(options));
    narrow_sealed_nodes(Optimizer::with_rules(rules).optimize(plan, &context, |_, _| {})?)
}

/// An inner join of two streams may have its keys and bounds in `WHERE`. It gets every test that has no subquery.
fn with_where_in_join(node: LogicalPlan) -> Result<LogicalPlan> {
    let LogicalPlan::Filter(filter) = &node else { return Ok(node) };
    let LogicalPlan::Join(join) = &*filter.input else { return Ok(node) };
    if join.join_type != JoinType::Inner || !joins_streams(join) {
        return Ok(node);
    }
    let (kept, moved): (Vec<_>, Vec<_>) =
        split_conjunction_owned(filter.predicate.clone()).into_iter().partition(has_subquery);
    let join =
        LogicalPlan::Join(Join { filter: conjunction(join.filter.clone().into_iter().chain(moved)), ..join.clone() });
    match conjunction(kept) {
        Some(kept) => LogicalPlanBuilder::from(join).filter(kept)?.build(),
        None => Ok(join),
    }
}

/// Takes out of each sealed node's schema the columns whose names nothing mentions.
fn narrow_sealed_nodes(plan: LogicalPlan) -> Result<LogicalPlan> {
    let names = |plan: &LogicalPlan| plan.schema().columns().into_iter().map(|column| column.name);
    let mut wanted: HashSet<_> = names(&plan).collect();
    for_each_node(&plan, &mut |node| match node {
        // These find their columns by number.
        LogicalPlan::Union(_) | LogicalPlan::Unnest(_) => wanted.extend(node.inputs().into_iter().flat_map(names)),
        _ => wanted.extend(node.expressions().iter().flat_map(Expr::column_refs).map(|column| column.name.clone())),
    });
    let mut narrowed: Vec<DFSchemaRef> = Vec::new();
    let plan = plan.transform_up(|node| {
        let before = node.schema().fields().len();
        let node = match Sealed::inside(&node) {
            Some(inside) if passes_columns_on(inside) => Sealed::leaf(inside.clone(), only(node.schema(), &wanted)?),
            _ if node.inputs().iter().any(|input| narrowed.contains(input.schema())) => node.recompute_schema()?,
            _ => return Ok(Transformed::no(node)),
        };
        if node.schema().fields().len() < before {
            narrowed.push(node.schema().clone());
        }
        Ok(Transformed::yes(node))
    });
    plan.data()
}

fn passes_columns_on(node: &LogicalPlan) -> bool {
    matches!(node, LogicalPlan::Window(_) | LogicalPlan::Join(_) | LogicalPlan::Distinct(Distinct::On(_)))
        || WatermarkNode::of(node).is_some()
}

fn only(schema: &DFSchema, wanted: &HashSet<String>) -> Result<DFSchemaRef> {
    let kept = schema.iter().filter(|(_, field)| wanted.contains(field.name()));
    let kept = kept.map(|(table, field)| (table.cloned(), field.clone())).collect();
    DFSchema::new_with_metadata(kept, schema.metadata().clone()).map(Arc::new)
}

/// `expires > now()` must not sink into a table's side of a join, where it would be tested once, at the load. Nor
/// may a filter on updates pass a join when it has to see the joined rows to delete them.
fn filters_may_move(plan: &LogicalPlan, deletes: Deletes) -> bool {
    let mut may_move = true;
    for_each_node(plan, &mut |node| {
        may_move &= !node.expressions().iter().any(Expr::is_volatile);
        may_move &= deletes != Deletes::Matches || !matches!(Sealed::inside(node), Some(LogicalPlan::Aggregate(_)));
    });
    may_move
}

/// A node and everything under it, which the optimizer takes for a leaf.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Sealed {
    node: LogicalPlan,
    /// Those of the node's columns that are wanted.
    schema: DFSchemaRef,
}

impl Sealed {
    fn seal(node: LogicalPlan) -> Transformed<LogicalPlan> {
        use LogicalPlan::{Filter, Join, Projection, Repartition, SubqueryAlias, TableScan, Union, Unnest};
        match node {
            Join(ref join) if joins_streams(join) => Transformed::yes(Self::leaf(node.clone(), node.schema().clone())),
            Filter(_) | Join(_) | Projection(_) | Repartition(_) | SubqueryAlias(_) | TableScan(_) | Union(_)
            | Unnest(_) => Transformed::no(node),
            _ if !reads_stream(&node) => Transformed::no(node),
            _ => Transformed::yes(Self::leaf(node.clone(), node.schema().clone())),
        }
    }

    fn leaf(node: LogicalPlan, schema: DFSchemaRef) -> LogicalPlan {
        LogicalPlan::Extension(Extension { node: Arc::new(Self { node, schema }) })
    }

    pub fn inside(node: &LogicalPlan) -> Option<&LogicalPlan> {
        let LogicalPlan::Extension(extension) = node else { return None };
        extension.node.as_any().downcast_ref::<Self>().map(|sealed| &sealed.node)
    }
}

impl PartialOrd for Sealed {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        self.node.partial_cmp(&other.node).filter(|order| order.is_ne() || self == other)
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
        &self.schema
    }

    fn expressions(&self) -> Vec<Expr> {
        Vec::new()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.node.display())
    }

    fn with_exprs_and_inputs(&self, _exprs: Vec<Expr>, _inputs: Vec<LogicalPlan>) -> Result<Self> {
        Ok(self.clone())
    }
}
