//! `GROUP BY`.
//!
//! Keys and arguments are computed before the shuffle, so only they travel, and a row for which one fails is rejected
//! before it can touch state. Keys and aggregates are saved in the order of their descriptions, not of the query.

use std::sync::Arc;

use datafusion::common::DFSchemaRef;
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{self, Expr};
use datafusion::physical_expr::aggregate::LoweredAggregateBuilder;
use swiftwater_engine::{Error, Result, Routing, StateIdentity};
use swiftwater_operators::{Aggregate, AggregateCall, AggregateOutput, from_datafusion};

use super::operands::Operands;
use super::{Lowering, refusals};
use crate::planner::lineage::Lineage;
use crate::planner::spelling::{spell, spell_all, spell_type};
use crate::planner::stream::{Habit, Stream, Updates, row_schema};

pub fn lower(lowering: &mut Lowering, node: &logical_expr::Aggregate) -> Result<Stream> {
    if node.group_expr.iter().any(|key| matches!(key, Expr::GroupingSet(_))) {
        return Err(Error::invalid("ROLLUP, CUBE and GROUPING SETS are not supported on a stream")
            .with_help("write one flow for each grouping"));
    }
    node.group_expr.iter().try_for_each(|key| refusals::check_key(key, node.input.schema()))?;
    let mut operands = Operands::new(&node.input);
    let key_columns: Vec<_> = node.group_expr.iter().map(|key| operands.place(key)).collect();
    let calls = node.aggr_expr.iter().map(|call| operands.take_from(call)).collect::<Result<Vec<_>>>()?;
    let (stream, input) = operands.lower(lowering)?;
    refusals::check_appends(&stream, "an aggregate")?;

    let lineage = Lineage::of(&node.input);
    let (key_parts, key): (Vec<_>, Vec<_>) =
        lineage.of_key(&node.group_expr)?.into_iter().map(|(part, index)| (part, key_columns[index])).unzip();
    let mut compiled = Vec::new();
    for (index, (call, written)) in calls.into_iter().zip(&node.aggr_expr).enumerate() {
        let call = compile(lowering, call, spell(written), &input)?;
        let types: Vec<_> = call.saved_types().map(spell_type).collect();
        compiled.push((format!("{} [{}]", lineage.spell(written), types.join(", ")), index, call));
    }
    compiled.sort_by(|left, right| left.0.cmp(&right.0));
    let value_parts: Vec<_> = compiled.iter().map(|(part, ..)| part.as_str()).collect();
    let identity = StateIdentity {
        name: lowering.state_name("aggregate"),
        schema: format!("key ({}), values ({})", key_parts.join(", "), value_parts.join(", ")),
    };

    let results = (0..compiled.len()).filter_map(|written| compiled.iter().position(|(_, index, _)| *index == written));
    let outputs =
        key_columns.iter().copied().map(AggregateOutput::Key).chain(results.map(AggregateOutput::Call)).collect();
    let calls = compiled.into_iter().map(|(.., call)| Arc::new(call)).collect();
    let (description, schema) = (describe(node), row_schema(&node.schema));
    let aggregate = Aggregate { description, identity, key: key.clone(), calls, outputs, schema: schema.clone() };

    let groups: Vec<_> = (0..node.group_expr.len()).collect();
    let habits =
        (0..schema.fields().len()).map(|column| Habit { steady: column < groups.len(), per_match: false }).collect();
    Ok(Stream {
        stage: stream.shuffle(Routing::ByKey(key), None).then(aggregate).stage,
        schema,
        partitioned_by: Some(groups.clone()),
        updates: Some(Updates { key: Some(groups), habits, fans_out: false }),
    })
}

fn describe(node: &logical_expr::Aggregate) -> String {
    let by = if node.group_expr.is_empty() { "" } else { "by " };
    let words = format!("aggregate {} {by}{}", spell_all(&node.aggr_expr), spell_all(&node.group_expr));
    words.trim_end().to_owned()
}

fn compile(
    lowering: &mut Lowering,
    call: AggregateFunction,
    name: String,
    input: &DFSchemaRef,
) -> Result<AggregateCall> {
    let (expr, rows) = (Expr::AggregateFunction(call), row_schema(input));
    let context = PhysicalPlanningContext::default();
    let builder = LoweredAggregateBuilder::new(&expr, input, &rows, lowering.session.execution_props(), &context);
    let lowered = builder.with_name(&name).build().map_err(from_datafusion);
    let call = lowered.and_then(|lowered| {
        lowering.replay.note_aggregate(&lowered.aggregate);
        AggregateCall::new(lowered.aggregate, lowered.filter, &rows)
    });
    call.map_err(|error| error.context(format!("`{name}`")))
}
