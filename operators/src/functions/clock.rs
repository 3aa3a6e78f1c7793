//! `now()`, `current_date()` and `current_time()` that read the clock for every batch.
//!
//! DataFusion's own are *stable*: they turn into constants when a query is planned. Ours asks the original which
//! constant it would turn into at this moment, so types and time zones stay as DataFusion has them.

use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef};
use chrono::Utc;
use datafusion::common::{Result, exec_err};
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

/// The moving form of `expr`, if it is a call that reads the clock.
pub fn moving_clock(expr: &Expr) -> Option<Expr> {
    let Expr::ScalarFunction(call) = expr else { return None };
    let is_fixed = call.func.signature().volatility == Volatility::Stable;
    (is_fixed && matches!(call.name(), "now" | "current_date" | "current_time")).then(|| {
        let signature = Signature::nullary(Volatility::Volatile);
        ScalarUDF::from(MovingClock { fixed: call.func.clone(), signature }).call(Vec::new())
    })
}

pub fn is_clock(function: &ScalarUDF) -> bool {
    function.inner().downcast_ref::<MovingClock>().is_some()
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct MovingClock {
    fixed: Arc<ScalarUDF>,
    signature: Signature,
}

impl ScalarUDFImpl for MovingClock {
    fn name(&self) -> &str {
        self.fixed.name()
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        self.fixed.return_type(arguments)
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        self.fixed.return_field_from_args(call)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let now = SimplifyContext::builder()
            .with_config_options(call.config_options)
            .with_query_execution_start_time(Some(Utc::now()))
            .build();
        match self.fixed.simplify(Vec::new(), &now)? {
            ExprSimplifyResult::Simplified(Expr::Literal(time, _)) => Ok(ColumnarValue::Scalar(time)),
            _ => exec_err!("{}() did not give a time", self.name()),
        }
    }
}
