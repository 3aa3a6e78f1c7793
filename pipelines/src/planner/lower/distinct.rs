//! `SELECT DISTINCT`, `UNION` and `DISTINCT ON`, which is `drop_duplicates`. A row is final when it first appears.

use datafusion::common::DFSchema;
use datafusion::logical_expr::{self, DistinctOn, Expr};
use swiftwater_engine::time::micros;
use swiftwater_engine::{Error, Result, Routing, StateIdentity};
use swiftwater_operators::Distinct;
use swiftwater_operators::functions::TimeFunction;

use super::Lowering;
use super::operands::Operands;
use crate::planner::event_time::EventTimes;
use crate::planner::lineage::Lineage;
use crate::planner::spelling::spell_all;
use crate::planner::stream::{Stream, row_schema};

pub fn lower(lowering: &mut Lowering, node: &logical_expr::Distinct, wanted: &DFSchema) -> Result<Stream> {
    let (input, mut keys, passed, mut description) = match node {
        logical_expr::Distinct::All(input) => {
            let columns: Vec<_> = input.schema().columns().into_iter().map(Expr::Column).collect();
            (input, columns.clone(), columns, "distinct".to_owned())
        }
        logical_expr::Distinct::On(node) => {
            lowering.replay.doubt("which of a key's duplicates comes first depends on the order of rows".to_owned());
            let description = format!("drop duplicates of {}", spell_all(&node.on_expr));
            (&node.input, node.on_expr.clone(), passed_on(node, wanted)?, description)
        }
    };
    let is_mark = |key: &mut Expr| matches!(TimeFunction::called_by(key), Some((TimeFunction::WithinWatermark, _)));
    let is_within_watermark = keys.pop_if(is_mark).is_some();

    let times = EventTimes::of(input);
    let candidates: Vec<_> = times.timestamps().into_iter().map(Expr::Column).collect();
    let (time, lifetime) = match (candidates.iter().find(|time| keys.contains(time)), &candidates[..]) {
        (Some(time), _) => (Some(time), Some(0)),
        (None, [time]) if is_within_watermark => (Some(time), times.delay_of(time).map(micros)),
        (None, _) if is_within_watermark => {
            return Err(Error::invalid(format!(
                "dropping duplicates within the watermark needs one event-time column, and the stream has {}",
                candidates.len()
            ))
            .with_help("call `with_watermark` first, or give the source a `watermark`, and select its column once"));
        }
        // No key is ever forgotten, so no row can come too late to be judged.
        (None, _) => (None, None),
    };

    let (mut operands, lineage) = (Operands::of(input, passed), Lineage::of(input));
    let (key, mut meaning) = operands.place_key(&keys, &lineage)?;
    if let Some(time) = time {
        meaning += &format!(", until the watermark passes {}", lineage.spell(time));
        description += ", forgetting what the watermark has passed";
    }
    let time = time.map(|time| operands.place(time));
    let (stream, input) = operands.lower_final(lowering, "DISTINCT")?;
    let identity = StateIdentity { name: lowering.state_name("distinct"), schema: meaning };
    let distinct = Distinct { description, identity, input: row_schema(&input), key: key.clone(), time, lifetime };
    Ok(stream.shuffle(Routing::ByKey(key), None).then(distinct).narrowed(row_schema(wanted)))
}

fn passed_on(node: &DistinctOn, wanted: &DFSchema) -> Result<Vec<Expr>> {
    if node.sort_expr.is_some() {
        return Err(Error::invalid("DISTINCT ON cannot have an ORDER BY on a stream, where a key's first row wins")
            .with_help("remove it, or use GROUP BY with first_value"));
    }
    let columns = node.select_expr.iter().zip(node.schema.columns());
    Ok(columns.filter(|(_, column)| wanted.has_column(column)).map(|(expr, _)| expr.clone().unalias()).collect())
}
