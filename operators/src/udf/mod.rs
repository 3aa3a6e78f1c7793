//! Rust functions that SQL can call.
//!
//! A function runs on the flow's own threads, so it must not block. An error makes a bad row of the row that caused
//! it. That row is found by calling the function again on parts of the batch, so it may see a row more than once.

mod row;
mod values;

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{ArrayRef, new_empty_array};
use arrow::compute::concat;
use arrow::datatypes::DataType;
use datafusion::common::{Result, exec_datafusion_err, exec_err, plan_err};
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility};
pub use row::{RowFunction, row_udf};
pub use values::{Argument, Returned, Value};

pub type UdfError = Box<dyn std::error::Error + Send + Sync>;

/// A function of whole columns, called with 1 to `max_rows` rows. It returns a value of type `result` for each.
///
/// ```
/// use std::sync::Arc;
///
/// use arrow::array::AsArray;
/// use arrow::datatypes::{DataType, Float64Type};
/// use swiftwater_operators::udf::vectorised_udf;
///
/// let score = vectorised_udf("score", [DataType::Float64], DataType::Float64, 256, |columns| {
///     Ok(Arc::new(columns[0].as_primitive::<Float64Type>().unary::<_, Float64Type>(f64::tanh)))
/// });
/// ```
pub fn vectorised_udf(
    name: impl Into<String>,
    arguments: impl Into<Vec<DataType>>,
    result: DataType,
    max_rows: usize,
    function: impl Fn(&[ArrayRef]) -> Result<ArrayRef, UdfError> + Send + Sync + 'static,
) -> ScalarUDF {
    let signature = Signature::exact(arguments.into(), Volatility::Immutable);
    Udf { name: name.into(), signature, result, max_rows, function: Arc::new(function) }.into()
}

/// Marks a function of this module as one whose answer does not follow from its arguments alone. It is then never
/// computed ahead for constants, and `check` warns that a replay may differ. Other functions come back as they are.
pub fn volatile(function: ScalarUDF) -> ScalarUDF {
    let Some(mut udf) = function.inner().downcast_ref::<Udf>().cloned() else { return function };
    udf.signature.volatility = Volatility::Volatile;
    udf.into()
}

type ColumnFunction = dyn Fn(&[ArrayRef]) -> Result<ArrayRef, UdfError> + Send + Sync;

#[derive(Clone)]
struct Udf {
    name: String,
    signature: Signature,
    result: DataType,
    max_rows: usize,
    function: Arc<ColumnFunction>,
}

impl Udf {
    fn call(&self, columns: &[ArrayRef], start: usize, rows: usize) -> Result<ArrayRef> {
        let (name, result) = (&self.name, &self.result);
        let columns: Vec<_> = columns.iter().map(|column| column.slice(start, rows)).collect();
        let values = (self.function)(&columns).map_err(|error| exec_datafusion_err!("{name}() failed: {error}"))?;
        if values.len() != rows || values.data_type() != result {
            let (count, found) = (values.len(), values.data_type());
            return exec_err!("{name}() returned {count} values of type {found}, not {rows} of type {result}");
        }
        Ok(values)
    }
}

impl ScalarUDFImpl for Udf {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        if self.max_rows == 0 || arguments.is_empty() {
            return plan_err!("{}() must take at least one argument, and at least one row a call", self.name);
        }
        Ok(self.result.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let rows = call.number_rows;
        let columns = call.args.into_iter().map(|argument| argument.into_array(rows)).collect::<Result<Vec<_>>>()?;
        let parts =
            (0..rows).step_by(self.max_rows).map(|start| self.call(&columns, start, self.max_rows.min(rows - start)));
        Ok(ColumnarValue::Array(match &parts.collect::<Result<Vec<_>>>()?[..] {
            [] => new_empty_array(&self.result),
            parts => concat(&parts.iter().map(AsRef::as_ref).collect::<Vec<_>>())?,
        }))
    }
}

impl fmt::Debug for Udf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl PartialEq for Udf {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.function, &other.function) && self.signature == other.signature
    }
}

impl Eq for Udf {}

impl Hash for Udf {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}
