//! The results file: one line of JSON a run, from which the table can be made again.

mod table;

use std::fmt;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
pub use table::{markdown, summary, table};

use crate::options::Test;

#[derive(Serialize, Deserialize)]
pub struct Outcome {
    pub test: Test,
    /// What sets it apart from a usual run of the test.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<String>,
    pub workload: String,
    pub engine: String,
    /// The rows a second of live input, or the rows of a backlog.
    pub load: u64,
    #[serde(flatten)]
    pub figures: Figures,
    pub verdict: Verdict,
}

/// What was measured. Rates and costs are for input rows.
#[derive(Default, Serialize, Deserialize)]
pub struct Figures {
    pub rows_per_s: Option<f64>,
    pub mb_per_s: Option<f64>,
    pub upserts_per_s: Option<f64>,
    pub p50_ms: Option<f64>,
    pub p99_ms: Option<f64>,
    pub p999_ms: Option<f64>,
    pub max_ms: Option<f64>,
    pub reported_p50_ms: Option<f64>,
    pub reported_p99_ms: Option<f64>,
    pub ms_a_commit: Option<f64>,
    pub recovery_s: Option<f64>,
    /// The most in each tenth of a soak.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub resident_mb_by_tenth: Vec<f64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stored_mb_by_tenth: Vec<f64>,
    pub percent_of_a_core: Option<f64>,
    pub mb_after_1_s: Option<f64>,
    pub mb_after_5_s: Option<f64>,
    pub mb_after_15_s: Option<f64>,
    pub cpu_us_per_row: Option<f64>,
    pub peak_mb: Option<f64>,
    pub first_row_s: Option<f64>,
}

#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// Every row came, and those that were checked were right.
    Right,
    FellBehind,
    Failed(String),
}

impl Outcome {
    /// The rate of live input, if it had only one.
    fn rate(&self) -> Option<u64> {
        let is_live =
            matches!(self.test, Test::Latency | Test::ExactlyOnce | Test::Recovery | Test::Soak | Test::BigState);
        is_live.then_some(self.load)
    }

    /// Runs of one title share a table.
    fn title(&self) -> String {
        let name = match self.test {
            Test::ExactlyOnce | Test::BigState => "Latency".into(),
            Test::Steady => "Highest steady rate".into(),
            test => format!("{test:?}"),
        };
        let rate = self.rate().map(|rate| format!(" at {rate} rows/s")).unwrap_or_default();
        [&[name + &rate], &self.conditions[..]].concat().join(", ")
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}; {}, {}: ", self.title(), self.workload, self.engine)?;
        match &self.verdict {
            Verdict::Right => f.write_str(&table::line(&self.figures)),
            Verdict::FellBehind => f.write_str("fell behind"),
            Verdict::Failed(reason) => write!(f, "FAILED: {reason}"),
        }
    }
}

pub fn median(mut values: Vec<f64>) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    Some(values.get(values.len() / 2)?.midpoint(values[(values.len() - 1) / 2]))
}

pub fn default_file() -> PathBuf {
    crate::in_repository("target/bench-results.jsonl")
}

pub fn append(path: &Path, outcome: &Outcome) -> Result<()> {
    let line = serde_json::to_string(outcome)? + "\n";
    let write = || {
        path.parent().map(std::fs::create_dir_all).transpose()?;
        File::options().create(true).append(true).open(path)?.write_all(line.as_bytes())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

pub fn load(path: &Path) -> Result<Vec<Outcome>> {
    let read = || -> Result<_> {
        let text = std::fs::read_to_string(path)?;
        Ok(serde_json::Deserializer::from_str(&text).into_iter().collect::<Result<_, _>>()?)
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}
