//! The results file: one line of JSON a run, from which the table can be made again.

mod table;

use std::fmt;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
pub use table::table;

use crate::options::Test;

#[derive(Serialize, Deserialize)]
pub struct Outcome {
    pub test: Test,
    pub workload: String,
    pub engine: String,
    /// The rows a second of a latency test, or the rows of any other.
    pub load: u64,
    #[serde(flatten)]
    pub figures: Figures,
    pub verdict: Verdict,
}

/// What was measured. Rates and costs are for input rows.
#[derive(Default, Serialize, Deserialize)]
pub struct Figures {
    pub rows_per_s: Option<f64>,
    pub upserts_per_s: Option<f64>,
    pub p50_ms: Option<f64>,
    pub p99_ms: Option<f64>,
    pub p999_ms: Option<f64>,
    pub max_ms: Option<f64>,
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

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} {}, {}, {}: ", self.test, self.load, self.workload, self.engine)?;
        match &self.verdict {
            Verdict::Right => f.write_str(&table::line(&self.figures)),
            Verdict::FellBehind => f.write_str("fell behind"),
            Verdict::Failed(reason) => write!(f, "FAILED: {reason}"),
        }
    }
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
