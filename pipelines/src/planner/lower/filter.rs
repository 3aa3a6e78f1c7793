//! `WHERE` and `HAVING`.

use datafusion::logical_expr;
use swiftwater_engine::Result;
use swiftwater_operators::{Filter, Stateless, Unwanted};

use super::Lowering;
use crate::planner::spelling::spell;
use crate::planner::stream::Stream;

pub fn lower(lowering: &mut Lowering, node: &logical_expr::Filter) -> Result<Stream> {
    let stream = lowering.lower(&node.input)?;
    let condition = lowering.compile(&node.predicate, node.input.schema())?;
    let unwanted = lowering.unwanted(&stream, stream.habit_of([&node.predicate], node.input.schema()))?;
    let otherwise = if unwanted == Unwanted::Delete { ", or else delete" } else { "" };
    Ok(stream
        .then(Stateless::new(format!("filter {}{otherwise}", spell(&node.predicate)), Filter { condition, unwanted })))
}
