//! `group_by(..).agg(..)`.

use datafusion::common::Column;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::utils::find_aggregate_exprs;
use swiftwater_engine::{Error, Result};

use super::expression::Named;
use super::{Expression, Frame, refuse_aggregates};
use crate::dialect::{Relation, explain};

/// Rows in groups, waiting for their aggregates.
#[derive(Clone, Debug)]
#[must_use = "follow with `agg`, `count` or `transform_with_state`"]
pub struct Grouped<Kind> {
    pub(super) frame: Frame<Kind>,
    pub(super) keys: Vec<Expression>,
}

impl<Kind> Frame<Kind> {
    pub fn group_by(self, keys: impl IntoIterator<Item = impl Into<Expression>>) -> Grouped<Kind> {
        Grouped { frame: self, keys: keys.into_iter().map(Into::into).collect() }
    }

    /// Aggregates all rows as one group.
    pub fn agg(self, aggregates: impl IntoIterator<Item = impl Into<Expression>>) -> Result<Self> {
        Grouped { frame: self, keys: Vec::new() }.agg(aggregates)
    }
}

impl<Kind> Grouped<Kind> {
    /// Gives the keys and then `aggregates`, each of which may compute on several: `sum(a) / count(*) AS mean`.
    pub fn agg(self, aggregates: impl IntoIterator<Item = impl Into<Expression>>) -> Result<Frame<Kind>> {
        let (keys, results) = (self.frame.scope().list(self.keys)?, self.frame.scope().list(aggregates)?);
        let groups: Vec<_> = keys.iter().map(|key| key.expr.clone()).collect();
        refuse_aggregates(&groups)?;
        let calls = find_aggregate_exprs(results.iter().map(|result| &result.expr));
        let computed = [groups.as_slice(), &calls].concat();

        self.frame.step(|input| {
            let aggregate = Relation::from(input.plan).then(|plan| plan.aggregate(groups, calls))?;
            let outputs: Vec<_> = computed.into_iter().zip(aggregate.schema().columns()).collect();
            let columns = keys.into_iter().chain(results).map(|column| over_outputs(column, &outputs));
            aggregate.project(columns.collect::<Result<Vec<_>>>()?, Vec::new())
        })
    }

    /// Gives the keys and a column named `count`.
    pub fn count(self) -> Result<Frame<Kind>> {
        self.agg(["count(*) AS count"])
    }
}

/// Rewrites `column` to read the keys and aggregate calls in it from the aggregate's `outputs`.
fn over_outputs(column: Named, outputs: &[(Expr, Column)]) -> Result<Expr> {
    let mut ungrouped = None;
    let rewritten = column.expr.transform_down(|part| {
        if let Some((_, output)) = outputs.iter().find(|(computed, _)| *computed == part) {
            return Ok(Transformed::new(Expr::Column(output.clone()), true, TreeNodeRecursion::Jump));
        }
        ungrouped = part.try_as_col().cloned().or(ungrouped.take());
        Ok(Transformed::no(part))
    });
    let expr = rewritten.map_err(explain)?.data;
    match ungrouped {
        Some(stray) => Err(Error::invalid(format!("column `{}` is neither a key nor in an aggregate", stray.name))
            .with_help(format!("add it to `group_by`, or write something like `max({})`", stray.name))),
        None => Ok(Named { expr, name: column.name }.into_aliased()),
    }
}
