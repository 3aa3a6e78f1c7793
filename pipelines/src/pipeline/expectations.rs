//! Conditions that a flow's rows are to meet.

use std::collections::HashSet;
use std::sync::Arc;

use swiftwater_engine::{Error, Result};
use swiftwater_operators::OnViolation;

use super::Flow;
use crate::planner::Verdict;
use crate::{Expression, Stream};

/// How a pipeline file spells each kind, before the expectation's name.
pub const EXPECTATION_KINDS: [(&str, OnViolation); 3] =
    [("expect", OnViolation::Warn), ("expectOrFail", OnViolation::Fail), ("expectOrDrop", OnViolation::Drop)];

#[derive(Debug)]
pub(super) struct Expectation {
    name: Arc<str>,
    condition: Expression,
    action: OnViolation,
}

impl Flow {
    /// Counts the rows to be written for which `condition` is false or NULL, and logs how many there were.
    pub fn expect(&mut self, name: &str, condition: impl Into<Expression>) -> &mut Self {
        self.expect_or(OnViolation::Warn, name, condition)
    }

    /// The same, and leaves them out. A group whose new row fails is deleted from a table with a key.
    pub fn expect_or_drop(&mut self, name: &str, condition: impl Into<Expression>) -> &mut Self {
        self.expect_or(OnViolation::Drop, name, condition)
    }

    /// Stops the flow at such a row, whatever [`on_bad_row`](Self::on_bad_row) says.
    pub fn expect_or_fail(&mut self, name: &str, condition: impl Into<Expression>) -> &mut Self {
        self.expect_or(OnViolation::Fail, name, condition)
    }

    pub(crate) fn expect_or(&mut self, action: OnViolation, name: &str, condition: impl Into<Expression>) -> &mut Self {
        self.expectations.push(Expectation { name: name.into(), condition: condition.into(), action });
        self
    }

    /// The flow's stream with one more column for each expectation, which says whether the row meets it.
    pub(super) fn with_verdicts(&self) -> Result<(Stream, Vec<Verdict>)> {
        let (mut stream, mut names, mut errors) = (self.stream.clone(), HashSet::new(), Vec::new());
        for expectation in &self.expectations {
            let Expectation { name, condition, .. } = expectation;
            let next = match names.insert(name) {
                true => stream.clone().with_verdict(&format!("expectation {name}"), condition.clone()),
                false => Err(Error::invalid("there are two of this name")),
            };
            match next {
                Ok(next) => stream = next,
                Err(error) => errors.push(expectation.blame(error)),
            }
        }
        let verdicts = self.expectations.iter().map(|expectation| (expectation.name.clone(), expectation.action));
        Error::all(errors).map(|()| (stream, verdicts.collect()))
    }

    /// The rows that the flow writes, as a query.
    pub(super) fn kept_rows(&self) -> Result<Stream> {
        let mut dropping = self.expectations.iter().filter(|expectation| expectation.action == OnViolation::Drop);
        dropping.try_fold(self.stream.clone(), |stream, expectation| stream.filter(expectation.condition.clone()))
    }
}

impl Expectation {
    fn blame(&self, error: Error) -> Error {
        let (kind, _) = EXPECTATION_KINDS.iter().find(|(_, action)| *action == self.action).expect("all are listed");
        error.context(format!("expectation `{}`", self.name)).for_option(format!("{kind}.{}", self.name))
    }
}
