//! Steps that choose, add and remove columns. All of them keep the hidden ones within reach.

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, NullHandling, UnnestOptions};
use datafusion::logical_expr::expr::Unnest;
use datafusion::logical_expr::utils::find_window_exprs;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlanBuilder};
use swiftwater_connectors::formats::type_name;
use swiftwater_engine::{Error, Result};

use super::expression::Named;
use super::{Expression, Frame, refuse_aggregates};
use crate::dialect::{Relation, explain};

impl<Kind> Frame<Kind> {
    /// Makes `columns` the only ones. Each is anything that SQL's select list takes: `amount * 2 AS double`, `*`,
    /// `a_struct.*`, `explode(tags) AS tag`.
    pub fn select(self, columns: impl IntoIterator<Item = impl Into<Expression>>) -> Result<Self> {
        let columns = self.scope().list(columns)?;
        self.project(columns)
    }

    /// Spark's name for [`select`](Self::select) with SQL text.
    pub fn select_expr(self, columns: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self> {
        self.select(columns.into_iter().map(|sql| sql.as_ref().to_owned()))
    }

    /// Replaces the column `name` where it stands, or adds it at the end.
    pub fn with_column(self, name: &str, value: impl Into<Expression>) -> Result<Self> {
        let new = Named { expr: self.scope().single(value)?, name: name.to_owned() };
        let mut columns: Vec<_> = self.relation.visible_columns().into_iter().map(Named::from).collect();
        match columns.iter_mut().find(|column| column.name == name) {
            Some(old) => *old = new,
            None => columns.push(new),
        }
        self.project(columns)
    }

    /// Removes columns. Naming one that is not there is an error.
    pub fn drop(self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self> {
        let dropped = names.into_iter().map(|name| self.scope().column(name.as_ref())).collect::<Result<Vec<_>>>()?;
        let kept = self.relation.visible_columns().into_iter().filter(|column| !dropped.contains(column));
        self.project(kept.map(Named::from).collect())
    }

    /// Gives a row for each element of the array `column`, which the element replaces. An empty or null array
    /// gives none.
    pub fn unnest(self, column: &str) -> Result<Self> {
        let column = self.scope().column(column)?;
        self.with_column(&column.name.clone(), Expr::Unnest(Unnest::new(Expr::Column(column))))
    }

    /// Spark's name for [`unnest`](Self::unnest).
    pub fn explode(self, column: &str) -> Result<Self> {
        self.unnest(column)
    }

    fn project(self, mut columns: Vec<Named>) -> Result<Self> {
        if columns.is_empty() {
            return Err(Error::invalid("no column would be left"));
        }
        refuse_aggregates(columns.iter().map(|column| &column.expr))?;
        let exploded = take_explode(&mut columns, &self.relation)?;
        let mut hidden = self.relation.hidden_columns();
        hidden.retain(|hidden| columns.iter().all(|column| column.name != hidden.name));
        self.step(|relation| {
            let relation =
                take_overs(&mut columns, relation)?.project(columns.into_iter().map(Named::into_aliased), hidden)?;
            let Some((index, options)) = exploded else { return Ok(relation) };
            let column = Column::from(relation.schema().qualified_field(index));
            relation.then(|plan| plan.unnest_column_with_options(column, options))
        })
    }
}

/// Computes each `OVER` in a step before, and leaves its column in its place.
fn take_overs(columns: &mut [Named], input: Relation) -> Result<Relation> {
    let overs = find_window_exprs(columns.iter().map(|column| &column.expr));
    for column in columns {
        let replace = |part: Expr| match overs.contains(&part) {
            true => Ok(Transformed::yes(Expr::Column(Column::from_name(part.schema_name().to_string())))),
            false => Ok(Transformed::no(part)),
        };
        column.expr = std::mem::take(&mut column.expr).transform_down(replace).map_err(explain)?.data;
    }
    Ok(Relation { plan: LogicalPlanBuilder::window_plan(input.plan, overs).map_err(explain)?, ..input })
}

/// Replaces `explode(array)` with `array`, and says which column is to be exploded afterwards, and how.
fn take_explode(columns: &mut [Named], input: &Relation) -> Result<Option<(usize, UnnestOptions)>> {
    let mut found = None;
    for (index, column) in columns.iter_mut().enumerate() {
        if let (Expr::Unnest(Unnest { expr, outer }), None) = (&column.expr, &found) {
            let data_type = expr.get_type(input.schema()).map_err(explain)?;
            if !matches!(data_type, DataType::List(_) | DataType::LargeList(_) | DataType::FixedSizeList(..)) {
                let message = format!("`{}` explodes {}, not an ARRAY", column.name, type_name(&data_type));
                return Err(Error::invalid(message).with_help("for the fields of a struct, select `name.*`"));
            }
            let nulls = if *outer { NullHandling::PreserveAndExpandEmpty } else { NullHandling::Drop };
            found = Some((index, UnnestOptions::new().with_null_handling(nulls)));
            column.expr = (**expr).clone();
        }
        if has_explode(&column.expr) {
            return Err(Error::invalid(format!("`{}`: a step can explode one array, as a whole column", column.name))
                .with_help("explode it in a `with_column` of its own first"));
        }
    }
    Ok(found)
}

fn has_explode(expr: &Expr) -> bool {
    expr.exists(|part| Ok(matches!(part, Expr::Unnest(_)))).unwrap_or(false)
}
