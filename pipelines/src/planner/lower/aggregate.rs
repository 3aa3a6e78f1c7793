//! `GROUP BY`, with or without a window among its keys.

use datafusion::logical_expr::{self, Expr};
use swiftwater_engine::{Error, Result, Routing, StateIdentity};
use swiftwater_operators::{Aggregate, AggregateOutput, Emit, Extent, Unwanted, Windows};

use super::Lowering;
use super::calls::{Call, Calls};
use super::operands::Operands;
use super::window::WindowKey;
use crate::planner::lineage::Lineage;
use crate::planner::spelling::spell_all;
use crate::planner::stream::{Deletes, Habit, Stream, Updates, row_schema};

pub fn lower(lowering: &mut Lowering, node: &logical_expr::Aggregate) -> Result<Stream> {
    if node.group_expr.iter().any(|key| matches!(key, Expr::GroupingSet(_))) {
        return Err(Error::invalid("ROLLUP, CUBE and GROUPING SETS are not supported on a stream")
            .with_help("write one flow for each grouping"));
    }
    let window = WindowKey::of(node, lowering.wants_final_rows)?;
    let place = window.as_ref().map(|window| window.place);
    let made = window.as_ref().filter(|window| !window.is_given).map(|window| window.place);
    let groups: Vec<_> = (0..node.group_expr.len()).collect();
    let routed: Vec<_> = groups.iter().copied().filter(|&group| Some(group) != made).collect();
    let keys: Vec<_> = routed.iter().map(|&group| node.group_expr[group].clone()).collect();

    let (mut operands, lineage) = (Operands::new(&node.input), Lineage::of(&node.input));
    let mut outputs: Vec<_> = keys.iter().map(|key| AggregateOutput::Key(operands.place(key))).collect();
    let (key, mut meaning) = operands.place_key(&keys, &lineage)?;
    let time = window.as_ref().map(|window| operands.place(&window.time));
    let calls = node.aggr_expr.iter().map(|call| Call::new(call.clone(), None, &mut operands));
    let calls = calls.collect::<Result<Vec<_>>>()?;
    let (stream, input) = operands.lower_final(lowering, "an aggregate")?;
    let calls = Calls::compile(lowering, &calls, &input, &lineage)?;

    let schema = row_schema(&node.schema);
    let is_final = window.is_some() && lowering.wants_final_rows;
    let (kind, extent) = match window.zip(time) {
        None => ("aggregate", Extent::All { ttl: lowering.use_state_ttl() }),
        Some((WindowKey { place, shape, time: written, .. }, time)) => {
            made.into_iter().for_each(|place| outputs.insert(place, AggregateOutput::Window));
            meaning += &format!(", {shape} by {}", lineage.spell(&written));
            // Updates would never write a saved window that gets no more rows.
            meaning += if is_final { ", written as each closes" } else { "" };
            let emit = match lowering.deletes {
                _ if is_final => Emit::Final,
                Deletes::Nothing => Emit::Updates(Unwanted::Drop),
                Deletes::Groups | Deletes::Matches => Emit::Updates(Unwanted::Delete),
            };
            let key_types = key.iter().map(|&column| input.field(column).data_type().clone()).collect();
            let window_type = schema.field(place).data_type().clone();
            ("window", Extent::Windows(Windows { shape, time, emit, key_types, window_type }))
        }
    };
    outputs.extend(calls.results);
    let aggregate = Aggregate {
        description: describe(node, is_final),
        identity: StateIdentity {
            name: lowering.state_name(kind),
            schema: format!("{meaning}, values ({})", calls.meaning),
        },
        input: row_schema(&input),
        key: key.clone(),
        calls: calls.saved,
        outputs,
        schema: schema.clone(),
        extent,
    };
    let habits =
        (0..schema.fields().len()).map(|column| Habit { steady: column < groups.len(), per_match: false }).collect();
    Ok(Stream {
        stage: stream.shuffle(Routing::ByKey(key), None).then(aggregate).stage,
        schema,
        partitioned_by: Some(routed),
        updates: (!is_final).then_some(Updates { key: Some(groups), window: place, habits, fans_out: false }),
    })
}

fn describe(node: &logical_expr::Aggregate, is_final: bool) -> String {
    let by = if node.group_expr.is_empty() { "" } else { "by " };
    let when = if is_final { ", as each closes" } else { "" };
    let words = format!("aggregate {} {by}{}{when}", spell_all(&node.aggr_expr), spell_all(&node.group_expr));
    words.trim_end().to_owned()
}
