//! `GROUP BY`.
//!
//! Keys and arguments are computed before the shuffle, so only they travel, and a row for which one fails is rejected
//! before it can touch state. Keys and aggregates are saved in the order of their descriptions, not of the query.

use std::sync::Arc;

use datafusion::common::{Column, DFSchemaRef};
use datafusion::error::Result as DataFusionResult;
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{self, Expr, LogicalPlan, Projection, when};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::physical_expr::aggregate::LoweredAggregateBuilder;
use swiftwater_engine::{Error, Result, Routing, StateIdentity};
use swiftwater_operators::{Aggregate, AggregateCall, AggregateOutput, from_datafusion};

use super::{Lowering, place, refusals};
use crate::planner::lineage::Lineage;
use crate::planner::spelling::{spell, spell_all, spell_type};
use crate::planner::stream::{Stream, Updates, row_schema};

pub fn lower(lowering: &mut Lowering, node: &logical_expr::Aggregate) -> Result<Stream> {
    if node.group_expr.iter().any(|key| matches!(key, Expr::GroupingSet(_))) {
        return Err(Error::invalid("ROLLUP, CUBE and GROUPING SETS are not supported on a stream")
            .with_help("write one flow for each grouping"));
    }
    node.group_expr.iter().try_for_each(|key| refusals::check_key(key, node.input.schema()))?;
    let mut operands = Operands { input: node.input.clone(), exprs: Vec::new() };
    let key_columns: Vec<_> =
        node.group_expr.iter().map(|key| place(&mut operands.exprs, &key.clone().unalias())).collect();
    let calls = node.aggr_expr.iter().map(|call| operands.take_from(call)).collect::<Result<Vec<_>>>()?;
    let operands = operands.into_plan().map_err(from_datafusion)?;
    let input = operands.schema().clone();
    let stream = lowering.optimize_and_lower(operands)?;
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
    let steady = (0..schema.fields().len()).map(|column| column < groups.len()).collect();
    Ok(Stream {
        stage: stream.shuffle(Routing::ByKey(key), None).then(aggregate).stage,
        schema,
        partitioned_by: Some(groups.clone()),
        updates: Some(Updates { key: Some(groups), steady, fans_out: false }),
    })
}

fn describe(node: &logical_expr::Aggregate) -> String {
    let by = if node.group_expr.is_empty() { "" } else { "by " };
    let words = format!("aggregate {} {by}{}", spell_all(&node.aggr_expr), spell_all(&node.group_expr));
    words.trim_end().to_owned()
}

/// The values that are computed before the shuffle.
struct Operands {
    input: Arc<LogicalPlan>,
    exprs: Vec<Expr>,
}

impl Operands {
    /// The call with a constant or an operand's column in place of each of its expressions.
    fn take_from(&mut self, call: &Expr) -> Result<AggregateFunction> {
        let Expr::AggregateFunction(mut call) = call.clone().unalias() else {
            return Err(Error::invalid(format!("`{}` is not an aggregate function", spell(call)))
                .with_help("aggregate first, and compute with the results afterwards"));
        };
        let params = &mut call.params;
        let guard = params.filter.as_deref().cloned();
        for value in params.args.iter_mut().chain(params.order_by.iter_mut().map(|sort| &mut sort.expr)) {
            *value = self.operand(value, guard.as_ref()).map_err(from_datafusion)?;
        }
        if let Some(filter) = &mut params.filter {
            **filter = self.operand(filter, None).map_err(from_datafusion)?;
        }
        Ok(call)
    }

    /// `sum(a / b) FILTER (WHERE b <> 0)` must not divide where its guard fails.
    fn operand(&mut self, expr: &Expr, guard: Option<&Expr>) -> DataFusionResult<Expr> {
        if expr.column_refs().is_empty() {
            let context = SimplifyContext::builder().with_schema(self.input.schema().clone()).build();
            if let constant @ Expr::Literal(..) = ExprSimplifier::new(context).simplify(expr.clone().unalias())? {
                return Ok(constant);
            }
        }
        let guarded = match guard {
            Some(guard) if !matches!(expr, Expr::Column(_)) => when(guard.clone(), expr.clone()).end()?,
            _ => expr.clone(),
        };
        let index = place(&mut self.exprs, &guarded);
        let (table, name) = self.named(index).qualified_name();
        Ok(Expr::Column(Column::new(table, name)))
    }

    fn named(&self, index: usize) -> Expr {
        let (expr, name) = (self.exprs[index].clone(), spell(&self.exprs[index]));
        match expr {
            Expr::Column(_) => expr,
            _ if self.exprs[..index].iter().any(|earlier| spell(earlier) == name) => {
                expr.alias(format!("{name} #{index}"))
            }
            _ => expr.alias(name),
        }
    }

    fn into_plan(self) -> DataFusionResult<LogicalPlan> {
        let exprs = (0..self.exprs.len()).map(|index| self.named(index)).collect();
        Projection::try_new(exprs, self.input).map(LogicalPlan::Projection)
    }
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
