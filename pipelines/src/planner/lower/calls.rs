//! The aggregate calls of a `GROUP BY` or an `OVER`. They are saved in the order of their descriptions, not of the query.

use std::sync::Arc;

use datafusion::common::DFSchemaRef;
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::physical_expr::aggregate::LoweredAggregateBuilder;
use swiftwater_engine::Result;
use swiftwater_operators::{AggregateCall, AggregateOutput, from_datafusion};

use super::Lowering;
use super::operands::Operands;
use crate::planner::lineage::Lineage;
use crate::planner::spelling::{spell, spell_length, spell_type};
use crate::planner::stream::row_schema;

pub struct Call {
    written: Expr,
    over_operands: AggregateFunction,
    /// In `OVER`.
    range: Option<i64>,
}

pub struct Calls {
    pub saved: Vec<Arc<AggregateCall>>,
    /// What they mean, for the identity of the state.
    pub meaning: String,
    /// In the order of the query.
    pub results: Vec<AggregateOutput>,
}

impl Call {
    pub fn new(written: Expr, range: Option<i64>, operands: &mut Operands) -> Result<Self> {
        Ok(Self { over_operands: operands.take_from(&written)?, written, range })
    }

    fn compile(&self, lowering: &mut Lowering, input: &DFSchemaRef) -> Result<AggregateCall> {
        let (expr, rows) = (Expr::AggregateFunction(self.over_operands.clone()), row_schema(input));
        let context = PhysicalPlanningContext::default();
        let builder = LoweredAggregateBuilder::new(&expr, input, &rows, lowering.session.execution_props(), &context);
        let lowered = builder.with_name(spell(&self.written)).build().map_err(from_datafusion)?;
        lowering.replay.note_aggregate(&lowered.aggregate);
        let call = AggregateCall::new(lowered.aggregate, lowered.filter, &rows)?;
        if let Some(range) = self.range { call.trailing(range) } else { Ok(call) }
    }
}

impl Calls {
    pub fn compile(lowering: &mut Lowering, calls: &[Call], operands: &DFSchemaRef, lineage: &Lineage) -> Result<Self> {
        let mut compiled = Vec::new();
        for (index, call) in calls.iter().enumerate() {
            let Call { written, range, .. } = call;
            let call =
                call.compile(lowering, operands).map_err(|error| error.context(format!("`{}`", spell(written))))?;
            let types: Vec<_> = call.saved_types().map(spell_type).collect();
            let range = range.map(|range| format!(" over {}", spell_length(range))).unwrap_or_default();
            compiled.push((format!("{}{range} [{}]", lineage.spell(written), types.join(", ")), index, call));
        }
        compiled.sort_by(|left, right| left.0.cmp(&right.0));
        let results =
            (0..calls.len()).filter_map(|written| compiled.iter().position(|(_, index, _)| *index == written));
        Ok(Self {
            results: results.map(AggregateOutput::Call).collect(),
            meaning: compiled.iter().map(|(part, ..)| part.as_str()).collect::<Vec<_>>().join(", "),
            saved: compiled.into_iter().map(|(.., call)| Arc::new(call)).collect(),
        })
    }
}
