//! What all steps without state have in common.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::cast;
use arrow::datatypes::DataType;
use async_trait::async_trait;
use datafusion::logical_expr::Volatility;
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};
use swiftwater_engine::{Batch, FlowContext, Operator, OperatorPlan, Output, Result};

use crate::from_datafusion;
use crate::isolate::isolate;

/// Turns rows into other rows, each without regard to the rest of its batch.
pub trait Transform: Send + Sync + 'static {
    /// An error means that some row is bad. The batch then comes again in parts, until that row is found.
    fn apply(&self, batch: &Batch, output: &mut Output) -> Result<()>;

    /// See [`OperatorPlan::is_repeatable`].
    fn is_repeatable(&self) -> bool {
        false
    }
}

/// Makes a step of a [`Transform`], which all of the step's actors share.
pub struct Stateless<T> {
    description: String,
    transform: Arc<T>,
}

impl<T: Transform> Stateless<T> {
    pub fn new(description: impl Into<String>, transform: T) -> Self {
        Self { description: description.into(), transform: Arc::new(transform) }
    }
}

#[async_trait]
impl<T: Transform> OperatorPlan for Stateless<T> {
    fn describe(&self) -> String {
        self.description.clone()
    }

    fn is_repeatable(&self) -> bool {
        self.transform.is_repeatable()
    }

    async fn open(&self, _flow: &FlowContext, count: usize) -> Result<Vec<Box<dyn Operator>>> {
        Ok(share(&self.transform, count))
    }
}

pub(crate) fn share<T: Transform>(transform: &Arc<T>, count: usize) -> Vec<Box<dyn Operator>> {
    (0..count).map(|_| Box::new(Shared(transform.clone())) as _).collect()
}

struct Shared<T>(Arc<T>);

impl<T: Transform> Operator for Shared<T> {
    fn process(&mut self, batch: Batch, output: &mut Output) -> Result<()> {
        isolate(&batch, output, &mut |part, output| Ok(self.0.apply(part, output).into()))
    }
}

pub(crate) fn evaluate(expr: &dyn PhysicalExpr, rows: &RecordBatch) -> Result<ArrayRef> {
    expr.evaluate(rows).and_then(|value| value.into_array_of_size(rows.num_rows())).map_err(from_datafusion)
}

/// Whether it calls no function that may answer differently another time.
pub(crate) fn is_immutable(expr: &Arc<dyn PhysicalExpr>) -> bool {
    let call = expr.downcast_ref::<ScalarFunctionExpr>();
    call.is_none_or(|call| call.fun().signature().volatility == Volatility::Immutable)
        && expr.children().into_iter().all(is_immutable)
}

/// Where a condition is true. NULL is not.
pub(crate) fn holds(condition: &dyn PhysicalExpr, rows: &RecordBatch) -> Result<BooleanBuffer> {
    let answers = conform(evaluate(condition, rows)?, &DataType::Boolean)?;
    let answers = answers.as_boolean();
    Ok(answers.nulls().map_or_else(|| answers.values().clone(), |known| answers.values() & known.inner()))
}

/// A kernel may name or mark the fields of a nested type differently from what its planner promised.
pub(crate) fn conform(array: ArrayRef, promised: &DataType) -> Result<ArrayRef> {
    Ok(if array.data_type() == promised { array } else { cast(&array, promised)? })
}
