//! The percentiles that Swiftwater reports of itself, to stand beside those that are measured from outside.

use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result};
use chrono::DateTime;
use serde_json::Value;

use crate::report::{Figures, median};

/// The medians over the reports that lie wholly in the timed part. Other engines leave no such log.
pub fn record(log: &Path, timed_us: Range<u64>, figures: &mut Figures) -> Result<()> {
    if !log.exists() {
        return Ok(());
    }
    let (text, mut timed) = (std::fs::read_to_string(log)?, Vec::new());
    // The kill may have cut the last line short.
    for line in text.split_inclusive('\n').filter(|line| line.ends_with('\n')) {
        let report: Value = serde_json::from_str(line)?;
        let period = period_us(&report).with_context(|| format!("a report has no period: {line}"))?;
        if timed_us.start <= period.start && period.end <= timed_us.end {
            timed.push(report);
        }
    }
    let of =
        |name| median(timed.iter().filter_map(|report| report["latencies"]["e2eLatencyMs"][name].as_f64()).collect());
    [figures.reported_p50_ms, figures.reported_p99_ms] = ["P50", "P99"].map(of);
    Ok(())
}

fn period_us(report: &Value) -> Option<Range<u64>> {
    let start = DateTime::parse_from_rfc3339(report["timestamp"].as_str()?).ok()?.timestamp_micros() as u64;
    Some(start..start + (report["batchDuration"].as_f64()? * 1000.0) as u64)
}
