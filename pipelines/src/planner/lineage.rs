//! Says what an expression is made of, in terms of the columns of sources and tables.
//!
//! The words do not change when a filter, an alias or a pass-through projection does. They do change when the values
//! would. That makes them the identity of saved state.

use std::collections::HashMap;

use datafusion::common::{Column, DFSchema};
use datafusion::logical_expr::{Distinct, Expr, ExprSchemable, LogicalPlan};
use swiftwater_engine::Result;
use swiftwater_operators::from_datafusion;

use super::providers::{Input, Rows, joins_streams};
use super::spelling::{Speller, spell_type};

/// The origin of each column of a plan that has not been optimized.
pub struct Lineage<'a> {
    schema: &'a DFSchema,
    origins: Vec<String>,
}

/// How often each table has been read so far. One that is joined twice gives different values each time.
type TableUses = HashMap<String, usize>;

impl<'a> Lineage<'a> {
    pub fn of(plan: &'a LogicalPlan) -> Self {
        Self::trace(plan, &mut TableUses::new())
    }

    pub fn spell(&self, expr: &Expr) -> String {
        Speller(&|column| self.origin(column).unwrap_or(&column.name).clone()).spell(expr)
    }

    /// Describes the parts of a key in a fixed order, each with its place in `keys`.
    pub fn of_key(&self, keys: &[Expr]) -> Result<Vec<(String, usize)>> {
        let describe = |(index, key): (usize, &Expr)| {
            let data_type = key.get_type(self.schema).map_err(from_datafusion)?;
            Ok((format!("{} {}", self.spell(key), spell_type(&data_type)), index))
        };
        let mut parts = keys.iter().enumerate().map(describe).collect::<Result<Vec<_>>>()?;
        parts.sort();
        Ok(parts)
    }

    fn origin(&self, column: &Column) -> Option<&String> {
        self.origins.get(self.schema.maybe_index_of_column(column)?)
    }

    fn trace(plan: &'a LogicalPlan, uses: &mut TableUses) -> Self {
        let inputs: Vec<_> = plan.inputs().into_iter().map(|input| Self::trace(input, uses)).collect();
        let columns = plan.schema().columns();
        let origins = match (plan, &inputs[..]) {
            (LogicalPlan::TableScan(scan), _) => {
                let prefix = Input::of(scan).map(|input| prefix_of(input, uses)).unwrap_or_default();
                columns.iter().map(|column| format!("{prefix}{}", column.name)).collect()
            }
            (LogicalPlan::SubqueryAlias(_), [input]) => input.origins.clone(),
            (LogicalPlan::Projection(node), [input]) => {
                node.expr.iter().map(|expr| input.spell_operand(expr)).collect()
            }
            (LogicalPlan::Aggregate(node), [input]) => {
                node.group_expr.iter().chain(&node.aggr_expr).map(|expr| input.spell_operand(expr)).collect()
            }
            (LogicalPlan::Distinct(Distinct::On(node)), [input]) => {
                node.select_expr.iter().map(|expr| input.spell_operand(expr)).collect()
            }
            (LogicalPlan::Window(node), [input]) => {
                input.origins.iter().cloned().chain(node.window_expr.iter().map(|expr| input.spell(expr))).collect()
            }
            (LogicalPlan::Unnest(node), [input]) => {
                let origin = |(&source, column): (&usize, &Column)| match &input.origins[source] {
                    origin if node.list_type_columns.iter().any(|(list, _)| *list == source) => {
                        format!("unnest({origin})")
                    }
                    origin if node.struct_type_columns.contains(&source) => {
                        format!("{origin}.{}", column.name.rsplit('.').next().unwrap_or_default())
                    }
                    origin => origin.clone(),
                };
                node.dependency_indices.iter().zip(&columns).map(origin).collect()
            }
            // Two streams may have columns of one name.
            (LogicalPlan::Join(node), [left, right]) if joins_streams(node) => {
                let sides = [("left", left), ("right", right)].into_iter();
                sides
                    .flat_map(|(name, side)| side.origins.iter().map(move |origin| format!("{name}.{origin}")))
                    .collect()
            }
            (LogicalPlan::Union(_), _) => (0..columns.len()).map(|column| either(&inputs, column)).collect(),
            _ => {
                let origin = |column: &Column| inputs.iter().find_map(|input| input.origin(column)).cloned();
                columns.iter().map(|column| origin(column).unwrap_or_else(|| column.name.clone())).collect()
            }
        };
        Self { schema: plan.schema(), origins }
    }

    fn spell_operand(&self, expr: &Expr) -> String {
        Speller(&|column| self.origin(column).unwrap_or(&column.name).clone()).operand(expr)
    }
}

/// A stream's columns go by their bare names, since its positions already tie the state to it.
fn prefix_of(Input { name, rows }: Input, uses: &mut TableUses) -> String {
    if matches!(rows, Rows::Stream(_)) {
        return String::new();
    }
    match *uses.entry(name.clone()).and_modify(|uses| *uses += 1).or_insert(1) {
        1 => format!("{name}."),
        nth => format!("{name}#{nth}."),
    }
}

/// The origins of one column of a union.
fn either(inputs: &[Lineage], column: usize) -> String {
    let origins: Vec<_> = inputs.iter().filter_map(|input| input.origins.get(column)).map(String::as_str).collect();
    match origins[..] {
        [first, ..] if origins.iter().all(|origin| *origin == first) => first.to_owned(),
        _ => origins.join(" | "),
    }
}
