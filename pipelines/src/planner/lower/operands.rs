//! The input of a sealed node: just the values that it works on, and the columns that it passes on.
//!
//! They are computed before the shuffle, so only they travel, and a row for which one fails is rejected before it can
//! touch state.

use std::sync::Arc;

use datafusion::common::{Column, DFSchema, DFSchemaRef};
use datafusion::error::Result as DataFusionResult;
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{Expr, LogicalPlan, Projection, when};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use swiftwater_engine::{Error, Result};
use swiftwater_operators::from_datafusion;

use super::{Lowering, place, refusals};
use crate::planner::lineage::Lineage;
use crate::planner::spelling::spell;
use crate::planner::stream::Stream;

pub struct Operands {
    input: Arc<LogicalPlan>,
    exprs: Vec<Expr>,
}

impl Operands {
    pub fn new(input: &LogicalPlan) -> Self {
        Self::of(input, Vec::new())
    }

    /// Starts with exactly these columns, even if some are equal.
    pub fn of(input: &LogicalPlan, exprs: Vec<Expr>) -> Self {
        Self { input: Arc::new(input.clone()), exprs }
    }

    /// Starts with those of the `wanted` columns that come from `input`.
    pub fn passing(input: &LogicalPlan, wanted: &DFSchema) -> Self {
        let passed = wanted.columns().into_iter().filter(|column| input.schema().has_column(column));
        Self::of(input, passed.map(Expr::Column).collect())
    }

    pub fn len(&self) -> usize {
        self.exprs.len()
    }

    /// The columns of a key in the order in which it is saved, and what it means.
    pub fn place_key(&mut self, keys: &[Expr], lineage: &Lineage) -> Result<(Vec<usize>, String)> {
        keys.iter().try_for_each(|key| refusals::check_key(key, self.input.schema()))?;
        let parts = lineage.of_key(keys)?.into_iter().map(|(part, index)| (part, self.place(&keys[index])));
        let (parts, columns): (Vec<_>, _) = parts.unzip();
        Ok((columns, format!("key ({})", parts.join(", "))))
    }

    /// The number of the column that will hold `expr`.
    pub fn place(&mut self, expr: &Expr) -> usize {
        place(&mut self.exprs, &expr.clone().unalias())
    }

    /// The call with a constant or an operand's column in place of each of its expressions.
    pub fn take_from(&mut self, call: &Expr) -> Result<AggregateFunction> {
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

    /// The stream of operands, and its schema.
    pub fn lower(self, lowering: &mut Lowering) -> Result<(Stream, DFSchemaRef)> {
        let exprs = (0..self.exprs.len()).map(|index| self.named(index)).collect();
        let projection = Projection::try_new(exprs, self.input).map_err(from_datafusion)?;
        let schema = projection.schema.clone();
        Ok((lowering.optimize_and_lower(LogicalPlan::Projection(projection))?, schema))
    }

    /// The same for a `step` that cannot take a row back. Windows before it give only their final rows.
    pub fn lower_final(self, lowering: &mut Lowering, step: &str) -> Result<(Stream, DFSchemaRef)> {
        let wanted_before = std::mem::replace(&mut lowering.wants_final_rows, true);
        let (stream, schema) = self.lower(lowering)?;
        lowering.wants_final_rows = wanted_before;
        refusals::check_appends(&stream, step).map(|()| (stream, schema))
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
        let index = self.place(&guarded);
        let (table, name) = self.named(index).qualified_name();
        Ok(Expr::Column(Column::new(table, name)))
    }

    fn named(&self, index: usize) -> Expr {
        let (expr, name) = (self.exprs[index].clone(), spell(&self.exprs[index]));
        match expr {
            Expr::Column(_) if !self.exprs[..index].contains(&expr) => expr,
            _ if self.exprs[..index].iter().any(|earlier| spell(earlier) == name) => {
                expr.alias(format!("{name} #{index}"))
            }
            _ => expr.alias(name),
        }
    }
}
