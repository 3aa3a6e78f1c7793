//! `repartition` and `DISTRIBUTE BY`: a shuffle that the user asks for, to spread out costly steps.

use datafusion::common::DFSchema;
use datafusion::logical_expr::{Expr, ExprSchemable, Partitioning, Repartition};
use swiftwater_engine::state::KEY_GROUPS;
use swiftwater_engine::{Error, Result, Routing};
use swiftwater_operators::from_datafusion;

use super::project::project;
use super::{Lowering, refusals};
use crate::planner::spelling::spell;
use crate::planner::stream::{Stream, row_schema, schema_of};

pub fn lower(lowering: &mut Lowering, node: &Repartition) -> Result<Stream> {
    let (keys, actors) = match &node.partitioning_scheme {
        Partitioning::RoundRobinBatch(actors) => (None, Some(*actors)),
        Partitioning::Hash(keys, actors) => (Some(keys), Some(*actors)),
        Partitioning::DistributeBy(keys) => (Some(keys), None),
        Partitioning::Range(_) => {
            return Err(Error::invalid("a stream cannot be partitioned by range").with_help("repartition it by key"));
        }
    };
    if let Some(actors) = actors.filter(|actors| !(1..=KEY_GROUPS).contains(actors)) {
        return Err(Error::invalid(format!("a stream can have 1 to {KEY_GROUPS} partitions, not {actors}")));
    }
    let (stream, input) = (lowering.lower(&node.input)?, node.input.schema());
    if stream.updates.is_some() && !keys.is_some_and(|keys| stream.habit_of(keys, input).steady) {
        return Err(Error::invalid("this repartition would let an aggregate's older rows overtake its newer ones")
            .with_help("repartition by grouping columns, or before the aggregate"));
    }
    match keys {
        Some(keys) => by_key(lowering, stream, keys, input, actors),
        None => Ok(stream.shuffle(Routing::RoundRobin, actors)),
    }
}

/// A key that is not a column travels as an extra one.
fn by_key(
    lowering: &mut Lowering,
    stream: Stream,
    keys: &[Expr],
    input: &DFSchema,
    actors: Option<usize>,
) -> Result<Stream> {
    let mut exprs: Vec<_> = input.columns().into_iter().map(Expr::Column).collect();
    let routing = Routing::ByKey(keys.iter().map(|key| super::place(&mut exprs, key)).collect());
    let names: Vec<_> = exprs.iter().map(spell).collect();
    let types =
        exprs.iter().map(|expr| expr.get_type(input)).collect::<Result<Vec<_>, _>>().map_err(from_datafusion)?;
    keys.iter().try_for_each(|key| refusals::check_key(key, input))?;
    let widened = project(lowering, stream, &exprs, input, schema_of(names.iter().zip(&types)))?;
    Ok(widened.shuffle(routing, actors).renamed(row_schema(input)))
}
