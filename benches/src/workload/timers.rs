//! The right answer to `timers`: one row for each payment, from a timer that did not fire early.

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::input::Input;

pub fn late_us(row: &Value) -> Result<u64> {
    row["late_us"].as_u64().with_context(|| format!("a timer fired early: {row}"))
}

pub fn check(rows: &[Value], input: &Input) -> Result<()> {
    let mut ids: Vec<_> = rows.iter().map(|row| row["id"].as_u64()).collect();
    ids.sort_unstable();
    ensure!(ids.into_iter().eq((0..input.rows).map(Some)), "not every timer fired exactly once");
    rows.iter().try_for_each(|row| late_us(row).map(drop))
}
