//! Tests that a connector keeps the promises that flows and queries rely on.
//!
//! A [`Conformance`] holds sample rows. Each of its checks moves them through a connector in one role, against the
//! real system, and fails with the name of the first rule that is broken.
//!
//! ```
//! use swiftwater::conformance::Conformance;
//! use swiftwater::prelude::*;
//!
//! # #[tokio::main] async fn main() -> swiftwater::Result<()> {
//! let columns = "id BIGINT, name STRING";
//! let source = MemorySource::new(columns, 1)?;
//! Conformance::new(columns)?.check_source(source.clone(), async |rows| source.push(0, rows)).await
//! # }
//! ```

mod destination;
mod reading;
mod rows;
mod sample;
mod sink;
mod source;
mod table;

use std::time::Duration;

use arrow::array::RecordBatch;
use swiftwater_connectors::formats::parse_schema;
use swiftwater_engine::{Error, Result};

/// The checks store the sample in this many pieces.
const PIECES: usize = 6;

#[derive(Clone, Debug)]
pub struct Conformance {
    rows: RecordBatch,
    patience: Duration,
}

impl Conformance {
    /// Makes up rows for columns such as `id BIGINT, name STRING`, with nulls and awkward text. The first column is
    /// never null and, if it is a number or text, never repeats.
    pub fn new(columns: &str) -> Result<Self> {
        Self::with_rows(sample::make_up(parse_schema(columns)?)?)
    }

    /// Takes rows of your own, at least 12.
    pub fn with_rows(rows: RecordBatch) -> Result<Self> {
        if rows.num_rows() < 2 * PIECES {
            return Err(Error::invalid(format!("the checks need at least {} rows", 2 * PIECES)));
        }
        Ok(Self { rows, patience: Duration::from_secs(60) })
    }

    /// How long one rule may take before it counts as broken. By default a minute.
    #[must_use]
    pub fn patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    pub fn rows(&self) -> &RecordBatch {
        &self.rows
    }

    fn pieces(&self) -> [RecordBatch; PIECES] {
        let edge = |piece| piece * self.rows.num_rows() / PIECES;
        std::array::from_fn(|piece| self.rows.slice(edge(piece), edge(piece + 1) - edge(piece)))
    }

    fn every_column(&self) -> Vec<usize> {
        (0..self.rows.num_columns()).collect()
    }

    /// The last column alone, all in reverse, and none.
    fn projections(&self) -> [Vec<usize>; 3] {
        let reversed = Vec::from_iter((0..self.rows.num_columns()).rev());
        [reversed.iter().copied().take(1).collect(), reversed, Vec::new()]
    }

    async fn rule<T>(&self, name: &str, check: impl Future<Output = Result<T>>) -> Result<T> {
        let outcome = tokio::select! {
            // First, or its alarm would stand in for a wake-up that the connector forgot.
            biased;
            () = tokio::time::sleep(self.patience) => Err(Error::external(format!("no end after {:?}", self.patience))),
            outcome = Box::pin(check) => outcome,
        };
        outcome.map_err(|error| error.context(format!("rule `{name}` is broken")))
    }
}

fn ensure(holds: bool, problem: impl std::fmt::Display) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::external(problem)) }
}
