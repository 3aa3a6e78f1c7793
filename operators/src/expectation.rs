//! Counts the rows that meet a condition, and deals with those that do not.

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::buffer::BooleanBuffer;
use async_trait::async_trait;
use swiftwater_engine::progress::ExpectationCounts;
use swiftwater_engine::{Batch, Error, ErrorKind, FlowContext, Operator, OperatorPlan, Output, Result};

use crate::Unwanted;

/// What becomes of a row that fails an expectation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnViolation {
    Warn,
    Drop,
    Fail,
}

#[derive(Clone)]
pub struct Expectation {
    pub name: Arc<str>,
    /// The BOOLEAN column that says whether a row meets it.
    pub column: usize,
    pub action: OnViolation,
    /// How a row is dropped.
    pub unwanted: Unwanted,
}

#[async_trait]
impl OperatorPlan for Expectation {
    fn describe(&self) -> String {
        let action = match self.action {
            OnViolation::Warn => "warn",
            OnViolation::Drop => "drop",
            OnViolation::Fail => "fail",
        };
        format!("expect {}, or else {action}", self.name)
    }

    fn is_repeatable(&self) -> bool {
        true
    }

    async fn open(&self, flow: &FlowContext, count: usize) -> Result<Vec<Box<dyn Operator>>> {
        let test = |_| Box::new(Test { expectation: self.clone(), counts: flow.expectations.clone() }) as _;
        Ok((0..count).map(test).collect())
    }
}

struct Test {
    expectation: Expectation,
    counts: ExpectationCounts,
}

impl Operator for Test {
    fn process(&mut self, batch: Batch, output: &mut Output) -> Result<()> {
        let Expectation { name, column, action, unwanted } = &self.expectation;
        // A row that deletes its key has no values to test.
        let deleted: BooleanBuffer = batch.tags.iter().map(|tag| tag.deleted).collect();
        let wanted = batch.rows.column(*column).as_boolean().values() | &deleted;
        let kept = wanted.count_set_bits();
        self.counts.add(name, kept - deleted.count_set_bits(), batch.len() - kept);
        match action {
            OnViolation::Fail if let Some(row) = wanted.iter().position(|is_wanted| !is_wanted) => {
                let problem = format!("the row from {} fails expectation `{name}`", batch.tags[row]);
                return Err(Error::new(ErrorKind::BadRow, problem)
                    .with_help("no checkpoint has passed it: change the query or the expectation, and run again"));
            }
            OnViolation::Drop => output.emit(unwanted.remove(&batch, wanted)?),
            OnViolation::Warn | OnViolation::Fail => output.emit(batch),
        }
        Ok(())
    }
}
