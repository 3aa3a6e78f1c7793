//! Integer arithmetic that fails where DataFusion's wraps.
//!
//! The operators become function calls in the logical plan. So one rewrite covers stream expressions, queries over
//! tables, and the optimizer's constant folding.

use std::sync::Arc;

use arrow::compute::kernels::numeric;
use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{DFSchema, Result, ScalarValue, exec_err};
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{
    BinaryExpr, ColumnarValue, Expr, ExprSchemable, Operator, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF,
    ScalarUDFImpl, Signature, Volatility, binary_expr,
};
use datafusion::physical_expr_common::datum::apply;

/// The checked form of `expr`, if it is `+`, `-`, `*` or a negation of integers. Types must have been coerced.
pub fn checked_arithmetic(expr: &Expr, schema: &DFSchema) -> Option<Expr> {
    let (operator, operands) = match expr {
        Expr::BinaryExpr(BinaryExpr {
            left,
            op: op @ (Operator::Plus | Operator::Minus | Operator::Multiply),
            right,
        }) => (*op, vec![&**left, &**right]),
        Expr::Negative(operand) => (Operator::Minus, vec![&**operand]),
        _ => return None,
    };
    let types: Vec<_> = operands.iter().map(|operand| operand.get_type(schema).ok()).collect::<Option<_>>()?;
    types.iter().all(DataType::is_integer).then(|| {
        let checked = Checked { operator, signature: Signature::exact(types, Volatility::Immutable) };
        ScalarUDF::from(checked).call(operands.into_iter().cloned().collect())
    })
}

/// Undoes [`checked_arithmetic`], for showing an expression as it was written.
pub fn plain_arithmetic(expr: &Expr) -> Option<Expr> {
    let Expr::ScalarFunction(call) = expr else { return None };
    let operator = call.func.inner().downcast_ref::<Checked>()?.operator;
    match &call.args[..] {
        [operand] => Some(Expr::Negative(Box::new(operand.clone()))),
        [left, right] => Some(binary_expr(left.clone(), operator, right.clone())),
        _ => None,
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Checked {
    operator: Operator,
    signature: Signature,
}

impl Checked {
    fn compute(&self, operands: &[ColumnarValue]) -> Result<ColumnarValue> {
        match (self.operator, operands) {
            (Operator::Plus, [left, right]) => apply(left, right, numeric::add),
            (Operator::Minus, [left, right]) => apply(left, right, numeric::sub),
            (Operator::Multiply, [left, right]) => apply(left, right, numeric::mul),
            (Operator::Minus, [operand]) => {
                apply(&ColumnarValue::Scalar(ScalarValue::new_zero(&operand.data_type())?), operand, numeric::sub)
            }
            _ => exec_err!("`{}` cannot take {} operands", self.operator, operands.len()),
        }
    }
}

impl ScalarUDFImpl for Checked {
    fn name(&self) -> &str {
        match self.operator {
            Operator::Plus => "checked_add",
            Operator::Minus => "checked_subtract",
            _ => "checked_multiply",
        }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, operands: &[DataType]) -> Result<DataType> {
        Ok(operands[0].clone())
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        let nullable = call.arg_fields.iter().any(|operand| operand.is_nullable());
        Ok(Arc::new(Field::new(self.name(), call.arg_fields[0].data_type().clone(), nullable)))
    }

    fn is_strict(&self) -> bool {
        true
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        self.compute(&call.args)
    }

    /// Constants that overflow are a mistake in the query. Left alone, they would make every row a bad one.
    fn simplify(&self, operands: Vec<Expr>, _context: &SimplifyContext) -> Result<ExprSimplifyResult> {
        let constants = operands.iter().map(|operand| operand.as_literal().cloned().map(ColumnarValue::Scalar));
        if let Some(constants) = constants.collect::<Option<Vec<_>>>() {
            self.compute(&constants)?;
        }
        Ok(ExprSimplifyResult::Original(operands))
    }
}
