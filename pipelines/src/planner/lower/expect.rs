//! A flow's expectations. Their verdicts are the query's last columns, which end here.

use std::sync::Arc;

use datafusion::common::DFSchema;
use swiftwater_engine::Result;
use swiftwater_operators::{Expectation, OnViolation, Unwanted};

use super::Lowering;
use crate::planner::stream::{Stream, schema_of};

/// An expectation's name, and what a row that fails it does.
pub type Verdict = (Arc<str>, OnViolation);

impl Lowering<'_> {
    /// Also gives the other columns their names in `schema`.
    pub fn expect(&mut self, mut stream: Stream, schema: &DFSchema, verdicts: &[Verdict]) -> Result<Stream> {
        let written = &schema.fields()[..schema.fields().len() - verdicts.len()];
        for ((name, action), column) in verdicts.iter().cloned().zip(written.len()..) {
            let unwanted = match action {
                OnViolation::Drop => self.unwanted(&stream, stream.habit(column))?,
                OnViolation::Warn | OnViolation::Fail => Unwanted::Drop,
            };
            stream = stream.then(Expectation { name, column, action, unwanted });
        }
        Ok(stream.renamed(schema_of(written.iter().map(|field| (field.name(), field.data_type())))))
    }
}
