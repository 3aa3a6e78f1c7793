//! The logical node for a step that runs the user's code on their own types: a handler, or an async map.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::datatypes::{Fields, SchemaRef};
use datafusion::common::{DFSchema, DFSchemaRef, internal_datafusion_err};
use datafusion::logical_expr::{Expr, Extension, LogicalPlan, UserDefinedLogicalNodeCore};
use swiftwater_engine::{OperatorPlan, Result, StateIdentity};
use swiftwater_operators::from_datafusion;

/// Makes the step for input columns whose types are final. A stateful step is given its identity.
pub type Build = dyn Fn(&Fields, Option<StateIdentity>) -> Result<Arc<dyn OperatorPlan>> + Send + Sync;

pub struct UserCode {
    /// The key's columns, if the step has state.
    pub key: Option<Vec<usize>>,
    /// The input column by which the step judges lateness.
    pub event_time: Option<&'static str>,
    pub build: Box<Build>,
}

#[derive(Clone)]
pub struct UserStep {
    pub input: LogicalPlan,
    pub code: Arc<UserCode>,
    pub schema: DFSchemaRef,
}

impl UserStep {
    pub fn plan(input: LogicalPlan, code: UserCode, output: SchemaRef) -> Result<LogicalPlan> {
        let schema = Arc::new(DFSchema::try_from(output).map_err(from_datafusion)?);
        Ok(LogicalPlan::Extension(Extension { node: Arc::new(Self { input, code: Arc::new(code), schema }) }))
    }

    pub fn of(node: &LogicalPlan) -> Option<&Self> {
        let LogicalPlan::Extension(extension) = node else { return None };
        extension.node.as_any().downcast_ref()
    }

    /// Code cannot be compared, so two steps are equal only if one is a copy of the other.
    fn identity(&self) -> (*const UserCode, &LogicalPlan) {
        (Arc::as_ptr(&self.code), &self.input)
    }
}

impl UserDefinedLogicalNodeCore for UserStep {
    fn name(&self) -> &str {
        if self.code.key.is_some() { "TransformWithState" } else { "MapAsync" }
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.input]
    }

    fn schema(&self) -> &DFSchemaRef {
        &self.schema
    }

    fn expressions(&self) -> Vec<Expr> {
        Vec::new()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, mut inputs: Vec<LogicalPlan>) -> datafusion::common::Result<Self> {
        let input = inputs.pop().ok_or_else(|| internal_datafusion_err!("{} needs an input", self.name()))?;
        Ok(Self { input, code: self.code.clone(), schema: self.schema.clone() })
    }
}

impl fmt::Debug for UserStep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.fmt_for_explain(f)
    }
}

impl PartialEq for UserStep {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for UserStep {}

impl PartialOrd for UserStep {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        self.identity().partial_cmp(&other.identity())
    }
}

impl Hash for UserStep {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}
