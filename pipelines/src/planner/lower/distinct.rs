//! `SELECT DISTINCT` and `UNION`. A row is final when it first appears, so the result is appended.

use datafusion::logical_expr::{Expr, LogicalPlan};
use swiftwater_engine::{Result, Routing, StateIdentity};
use swiftwater_operators::Distinct;

use super::{Lowering, refusals};
use crate::planner::lineage::Lineage;
use crate::planner::stream::Stream;

pub fn lower(lowering: &mut Lowering, input: &LogicalPlan) -> Result<Stream> {
    let columns: Vec<_> = input.schema().columns().into_iter().map(Expr::Column).collect();
    columns.iter().try_for_each(|column| refusals::check_key(column, input.schema()))?;
    let stream = lowering.optimize_and_lower(input.clone())?;
    refusals::check_appends(&stream, "DISTINCT")?;
    let (parts, key): (Vec<_>, Vec<_>) = Lineage::of(input).of_key(&columns)?.into_iter().unzip();
    let identity =
        StateIdentity { name: lowering.state_name("distinct"), schema: format!("key ({})", parts.join(", ")) };
    Ok(stream.shuffle(Routing::ByKey(key.clone()), None).then(Distinct { identity, key }))
}
