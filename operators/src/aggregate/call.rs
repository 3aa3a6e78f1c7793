//! One aggregate of a query, and the kind of column that keeps its state.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::{ArrayRef, RecordBatch, new_empty_array, new_null_array};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{DataType, Schema};
use datafusion::functions_aggregate::all_default_aggregate_functions;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::expressions::Literal;
use swiftwater_engine::state::Keys;
use swiftwater_engine::time::format_duration;
use swiftwater_engine::{Error, Result};

use super::accumulated::{Accumulated, Recipe};
use super::column::{Column, Rows};
use super::picked::Picked;
use super::running::typed_column;
use super::trailing::{distinct_count, folding};
use super::unique::Unique;
use crate::from_datafusion;
use crate::functions::is_checked_sum;
use crate::stateless::{evaluate, holds};

pub struct AggregateCall {
    function: Arc<AggregateFunctionExpr>,
    /// The function's own, then what it orders by.
    arguments: Vec<Arc<dyn PhysicalExpr>>,
    argument_types: Vec<DataType>,
    filter: Option<Arc<dyn PhysicalExpr>>,
    /// Absent when there is a typed column.
    pub(super) recipe: Option<Arc<Recipe>>,
    /// In `OVER`, how many microseconds back from each row it reaches.
    range: Option<i64>,
}

impl AggregateCall {
    /// The arguments and the filter are columns of `input` or constants, so they cannot fail.
    pub fn new(
        function: Arc<AggregateFunctionExpr>,
        filter: Option<Arc<dyn PhysicalExpr>>,
        input: &Schema,
    ) -> Result<Self> {
        let arguments = function.expressions();
        let argument_types = types_of(&arguments, input)?;
        let mut call =
            Self { function: function.clone(), arguments, argument_types, filter, recipe: None, range: None };
        let is_built_in = is_checked_sum(function.fun())
            || all_default_aggregate_functions().iter().any(|known| **known == *function.fun());
        if !is_built_in || call.typed_column().is_none() {
            call.arguments.extend(function.order_bys().iter().map(|sort| sort.expr.clone()));
            call.recipe = Some(Arc::new(Recipe::new(function, is_built_in).map_err(from_datafusion)?));
        } else if function.fun().name() == "count" && !function.is_distinct() {
            // `count(*)` is `count(1)`, and needs no column of ones.
            call.arguments
                .retain(|argument| argument.downcast_ref::<Literal>().is_none_or(|literal| literal.value().is_null()));
            call.argument_types.clear();
        }
        Ok(call)
    }

    /// Makes it an aggregate of the rows up to `range` microseconds before each row.
    pub fn trailing(self, range: i64) -> Result<Self> {
        let name = self.function.fun().name();
        let is_distinct = self.function.is_distinct() && !matches!(name, "min" | "max");
        let is_bounded = match &self.recipe {
            Some(recipe) => !is_distinct && recipe.has_small_state(),
            None => !is_distinct || name == "count",
        };
        if !is_bounded {
            return Err(Error::invalid("it cannot run in OVER, where its cost for a row would grow with the range")
                .with_help(
                    "use count, count(DISTINCT ..), sum, avg, min, max, stddev or the like, or GROUP BY a window",
                ));
        }
        Ok(Self { range: Some(range), ..self })
    }

    /// As it is written, with its range in `OVER`.
    pub(super) fn name(&self) -> String {
        let range =
            self.range.map(|range| format!(" {}", format_duration(Duration::from_micros(range.unsigned_abs()))));
        format!("{}{}", self.function.name(), range.unwrap_or_default())
    }

    pub fn range(&self) -> Option<i64> {
        self.range
    }

    /// Every type on which the meaning of the saved bytes depends.
    pub fn saved_types(&self) -> impl Iterator<Item = &DataType> {
        self.argument_types.iter().chain(self.recipe.iter().flat_map(|recipe| &recipe.state_types))
    }

    pub(super) fn can_undo(&self) -> bool {
        self.recipe.as_ref().is_none_or(|recipe| !recipe.is_built_in) || self.range.is_some()
    }

    pub(super) fn new_column(&self) -> Box<dyn Column> {
        match (&self.recipe, self.range) {
            (Some(recipe), Some(range)) => folding(recipe.clone(), range),
            (Some(recipe), None) if let Some(picked) = Picked::new(recipe) => Box::new(picked),
            (Some(recipe), None) => Box::new(Accumulated::new(recipe.clone())),
            (None, _) => self.typed_column().expect("a call with no recipe has a typed column"),
        }
    }

    fn typed_column(&self) -> Option<Box<dyn Column>> {
        let name = self.function.fun().name();
        let column = typed_column(name, self.argument_types.first(), self.function.field().data_type(), self.range)?;
        if !self.function.is_distinct() || matches!(name, "min" | "max") {
            return Some(column);
        }
        let no_rows: Vec<_> = self.argument_types.iter().map(new_empty_array).collect();
        Keys::encode(&no_rows, 0).ok()?;
        Some(self.range.map_or_else(|| Box::new(Unique::new(column, self.argument_types.clone())) as _, distinct_count))
    }

    /// `rows` come without their arguments, which are in `batch`.
    pub(super) fn update(&self, column: &mut dyn Column, rows: Rows, batch: &RecordBatch) -> Result<ArrayRef> {
        let arguments =
            self.arguments.iter().map(|argument| evaluate(&**argument, batch)).collect::<Result<Vec<_>>>()?;
        let passed = self.filter.as_ref().map(|filter| holds(&**filter, batch)).transpose()?;
        let selected = passed.into_iter().chain(rows.selected.clone()).reduce(|one, other| &one & &other);
        column.update(Rows { arguments: &arguments, selected, ..rows }).map_err(|error| self.blame(error))
    }

    /// An update that selects no row changes nothing, and still gives results.
    pub(super) fn results(&self, column: &mut dyn Column, rows: Rows) -> Result<ArrayRef> {
        if rows.slots.is_empty() {
            return Ok(new_empty_array(self.function.field().data_type()));
        }
        let nulls: Vec<_> = self.argument_types.iter().map(|of| new_null_array(of, rows.slots.len())).collect();
        let selected = Some(BooleanBuffer::new_unset(rows.slots.len()));
        column.update(Rows { arguments: &nulls, selected, ..rows }).map_err(|error| self.blame(error))
    }

    fn blame(&self, error: Error) -> Error {
        error.context(format!("computing `{}`", self.function.name()))
    }
}

fn types_of(arguments: &[Arc<dyn PhysicalExpr>], input: &Schema) -> Result<Vec<DataType>> {
    arguments.iter().map(|argument| argument.data_type(input).map_err(from_datafusion)).collect()
}
