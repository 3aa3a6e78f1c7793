//! Handlers and async maps. Whatever they read, each row that they give stands alone.

use datafusion::common::Column;
use datafusion::logical_expr::Expr;
use swiftwater_engine::{Result, Routing, StateIdentity};

use super::{Lowering, refusals};
use crate::planner::event_time::EventTimes;
use crate::planner::lineage::Lineage;
use crate::planner::stream::{Deletes, Stream, row_schema};
use crate::planner::user_step::UserStep;

pub fn lower(lowering: &mut Lowering, node: &UserStep) -> Result<Stream> {
    // The user's types cannot say that a row is deleted, so an aggregate's updates come as plain rows.
    let deletes = std::mem::replace(&mut lowering.deletes, Deletes::Nothing);
    let stream = lowering.optimize_and_lower(node.input.clone());
    lowering.deletes = deletes;
    let input = row_schema(node.input.schema());
    let stream = stream?.renamed(input.clone());

    if let Some(time) = event_time(node) {
        EventTimes::of(&node.input).require(&time, "the handler")?;
    }
    // Even an async map needs a shuffle, since a source's actor cannot wait for calls.
    let (routing, identity) = match &node.code.key {
        Some(key) => (Routing::ByKey(key.clone()), Some(identity(lowering, node, key)?)),
        None => (Routing::Forward, None),
    };
    let code =
        if identity.is_some() { "a handler may depend on the clock" } else { "an async call may answer differently" };
    lowering.replay.doubt(code.to_owned());
    let mut stream = stream.shuffle(routing, None);
    stream.stage.operators.push((node.code.build)(input.fields(), identity)?);
    Ok(Stream { schema: row_schema(&node.schema), partitioned_by: None, updates: None, ..stream })
}

/// Only the key and the event time, which saved timers and the saved watermark go by. The handler checks its
/// variables as it loads them, since they may change in some ways.
fn identity(lowering: &mut Lowering, node: &UserStep, key: &[usize]) -> Result<StateIdentity> {
    let columns = node.input.schema().columns();
    let key: Vec<_> = key.iter().map(|&column| Expr::Column(columns[column].clone())).collect();
    key.iter().try_for_each(|part| refusals::check_key(part, node.input.schema()))?;
    let lineage = Lineage::of(&node.input);
    let mut parts = lineage.of_key(&key)?;
    parts.sort_by_key(|&(_, place)| place);
    let parts: Vec<_> = parts.into_iter().map(|(part, _)| part).collect();
    let mut schema = format!("key ({})", parts.join(", "));
    schema.extend(event_time(node).map(|time| format!(", by {}", lineage.spell(&time))));
    Ok(StateIdentity { name: lowering.state_name("handler"), schema })
}

fn event_time(node: &UserStep) -> Option<Expr> {
    node.code.event_time.map(|name| Expr::Column(Column::from_name(name)))
}
