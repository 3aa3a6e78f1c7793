//! An integer `sum` that fails where DataFusion's wraps, for queries over tables.
//!
//! It is DataFusion's own sum of 38-digit decimals, which 64-bit values cannot fill, with a checked cast at the end.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{DFSchema, Result, ScalarValue, exec_datafusion_err};
use datafusion::functions_aggregate::sum::sum_udaf;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, Expr, ExprSchemable, Signature, WindowFunctionDefinition,
};

const WIDE: DataType = DataType::Decimal128(38, 0);

/// The checked form of `expr`, if it is a sum of integers.
pub fn checked_sum(expr: &Expr, schema: &DFSchema) -> Option<Expr> {
    if !matches!(expr, Expr::AggregateFunction(_) | Expr::WindowFunction(_))
        || !expr.get_type(schema).ok()?.is_integer()
    {
        return None;
    }
    let mut checked = expr.clone();
    let function = match &mut checked {
        Expr::AggregateFunction(call) => &mut call.func,
        Expr::WindowFunction(call) => match &mut call.fun {
            WindowFunctionDefinition::AggregateUDF(function) => function,
            WindowFunctionDefinition::WindowUDF(_) => return None,
        },
        _ => return None,
    };
    if *function != sum_udaf() {
        return None;
    }
    *function = Arc::new(CheckedSum(sum_udaf()).into());
    Some(checked)
}

pub fn is_checked_sum(function: &AggregateUDF) -> bool {
    function.inner().downcast_ref::<CheckedSum>().is_some()
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct CheckedSum(Arc<AggregateUDF>);

fn wide_field() -> FieldRef {
    Arc::new(Field::new("sum", WIDE, true))
}

fn widened(
    call: AccumulatorArgs,
    make: impl Fn(AccumulatorArgs) -> Result<Box<dyn Accumulator>>,
) -> Result<Box<dyn Accumulator>> {
    let result = call.return_type().clone();
    let wide = make(AccumulatorArgs { return_field: wide_field(), expr_fields: &[wide_field()], ..call })?;
    Ok(Box::new(Widened { wide, result }))
}

impl AggregateUDFImpl for CheckedSum {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        self.0.return_type(arguments)
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        widened(call, |call| self.0.accumulator(call))
    }

    fn create_sliding_accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        widened(call, |call| self.0.create_sliding_accumulator(call))
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        self.0.state_fields(StateFieldsArgs { return_field: wide_field(), input_fields: &[wide_field()], ..call })
    }
}

#[derive(Debug)]
struct Widened {
    wide: Box<dyn Accumulator>,
    result: DataType,
}

impl Accumulator for Widened {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.wide.update_batch(&[cast(&values[0], &WIDE)?])
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.wide.retract_batch(&[cast(&values[0], &WIDE)?])
    }

    fn supports_retract_batch(&self) -> bool {
        self.wide.supports_retract_batch()
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        self.wide.evaluate()?.cast_to(&self.result).map_err(|_| exec_datafusion_err!("a sum overflows {}", self.result))
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        self.wide.state()
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.wide.merge_batch(states)
    }

    fn size(&self) -> usize {
        size_of_val(self) + self.wide.size()
    }
}
