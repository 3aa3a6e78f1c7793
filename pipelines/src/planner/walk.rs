//! DataFusion's tree walks, for visitors that cannot fail.

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, LogicalPlan};

/// Visits subqueries too.
pub fn for_each_node(plan: &LogicalPlan, visit: &mut dyn FnMut(&LogicalPlan)) {
    let walk = plan.apply_with_subqueries(|node| {
        visit(node);
        Ok(TreeNodeRecursion::Continue)
    });
    debug_assert!(walk.is_ok(), "only the visitor could fail");
}

/// Whether `test` holds of `expr` or of anything in it.
pub fn any_part(expr: &Expr, mut test: impl FnMut(&Expr) -> bool) -> bool {
    expr.exists(|part| Ok(test(part))).unwrap_or(false)
}

pub fn has_subquery(expr: &Expr) -> bool {
    use Expr::{Exists, InSubquery, ScalarSubquery, SetComparison};
    any_part(expr, |part| matches!(part, Exists(_) | InSubquery(_) | ScalarSubquery(_) | SetComparison(_)))
}
