//! The logical node that declares a stream's event time.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use datafusion::common::{DFSchemaRef, internal_datafusion_err};
use datafusion::logical_expr::{Expr, Extension, LogicalPlan, UserDefinedLogicalNodeCore};

/// Passes its input on. It is [sealed](super::optimize), so no filter sinks below it and hides rows from it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Hash)]
pub struct WatermarkNode {
    pub input: LogicalPlan,
    /// A timestamp in microseconds.
    pub column: usize,
    pub delay: Duration,
    pub idle_timeout: Option<Duration>,
    pub future_limit: Option<Duration>,
}

impl WatermarkNode {
    pub fn into_plan(self) -> LogicalPlan {
        LogicalPlan::Extension(Extension { node: Arc::new(self) })
    }

    pub fn of(node: &LogicalPlan) -> Option<&Self> {
        let LogicalPlan::Extension(extension) = node else { return None };
        extension.node.as_any().downcast_ref()
    }
}

impl UserDefinedLogicalNodeCore for WatermarkNode {
    fn name(&self) -> &str {
        "Watermark"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.input]
    }

    fn schema(&self) -> &DFSchemaRef {
        self.input.schema()
    }

    fn expressions(&self) -> Vec<Expr> {
        Vec::new()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Watermark: {}", self.input.schema().field(self.column).name())
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, mut inputs: Vec<LogicalPlan>) -> datafusion::common::Result<Self> {
        let input = inputs.pop().ok_or_else(|| internal_datafusion_err!("a watermark needs an input"))?;
        Ok(Self { input, ..self.clone() })
    }
}
