//! What no lowering takes, and why.

use arrow::array::new_empty_array;
use datafusion::common::DFSchema;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan};
use swiftwater_engine::state::Keys;
use swiftwater_engine::{Error, Result};
use swiftwater_operators::from_datafusion;
use swiftwater_operators::functions::{TimeFunction, only_in_group_by};

use crate::planner::providers::reads_stream;
use crate::planner::spelling::spell;
use crate::planner::stream::Stream;
use crate::planner::walk::{any_part, for_each_node, has_subquery};

pub fn of_node(node: &LogicalPlan) -> Error {
    let (reason, help) = match node {
        LogicalPlan::Sort(_) => {
            ("ORDER BY cannot run on a stream, which has no last row to wait for", "sort when you read the output")
        }
        LogicalPlan::Limit(_) => (
            "LIMIT and OFFSET cannot run on a stream, whose rows have no fixed order",
            "choose rows with WHERE, or limit them when you read the output",
        ),
        LogicalPlan::RecursiveQuery(_) => {
            ("a recursive query cannot read a stream", "recurse over tables only, and join the result to the stream")
        }
        _ => ("a flow's query must be a SELECT", "name the sink as the flow's target"),
    };
    Error::invalid(reason).with_help(help)
}

pub fn check_subqueries(plan: &LogicalPlan) -> Result<()> {
    let mut found = false;
    for_each_node(plan, &mut |node| {
        found |= matches!(node, LogicalPlan::Subquery(query) if reads_stream(&query.subquery))
    });
    if found {
        return Err(Error::invalid(
            "a subquery in an expression cannot read a stream, because its answer would never be final",
        )
        .with_help("IN, EXISTS and scalar subqueries may read tables"));
    }
    Ok(())
}

/// The optimizer turns subqueries into joins. One that is still there is of a kind that it cannot turn.
pub fn check_expression(expr: &Expr) -> Result<()> {
    if has_subquery(expr) {
        return Err(Error::invalid("this subquery cannot run on a stream, because it cannot be turned into a join")
            .with_help("put IN and EXISTS in a WHERE clause, or write a LEFT JOIN"));
    }
    let needs_group = |part: &Expr| match TimeFunction::called_by(part) {
        Some((function, [_, lengths @ ..])) if function.makes_windows() => {
            !function.shape(lengths.iter().map(Expr::as_literal)).is_ok_and(|shape| shape.is_tumbling())
        }
        _ => false,
    };
    if any_part(expr, needs_group) {
        return Err(only_in_group_by());
    }
    Ok(())
}

/// `step` keeps state, and cannot take a row back out of it.
pub fn check_appends(input: &Stream, step: &str) -> Result<()> {
    if input.updates.is_some() {
        return Err(Error::invalid(format!(
            "{step} cannot follow an aggregate, because it would take each update of a group for a new row"
        ))
        .with_help("write it as one aggregate of the original rows"));
    }
    Ok(())
}

pub fn check_key(key: &Expr, schema: &DFSchema) -> Result<()> {
    let column = new_empty_array(&key.get_type(schema).map_err(from_datafusion)?);
    Keys::encode(&[column], 0).map(drop).map_err(|error| error.context(format!("`{}`", spell(key))))
}
