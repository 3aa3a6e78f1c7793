//! How long a row takes at a steady rate.
//!
//! The clock starts when a row is due, not when it is sent, so a stall counts against every row that it delays.

use std::time::Duration;

use anyhow::{Result, ensure};

use super::running::Running;
use crate::engine::Places;
use crate::input::{Input, Load, PRIMER, now_us};
use crate::output::Output;
use crate::report::{Figures, Verdict};

/// Time for the output's observer to connect before the load starts.
const LEAD_US: u64 = 200_000;
/// An engine that has not finished this long after the load has fallen behind.
const GRACE_US: u64 = 5_000_000;

pub struct Test<'a> {
    pub places: &'a Places<'a>,
    pub load: Load,
    pub rows: u64,
    pub rate: u64,
    pub warm_up: u64,
}

impl Test<'_> {
    pub async fn measure(self, mut engine: Running, output: &impl Output, figures: &mut Figures) -> Result<Verdict> {
        let Self { places, load, rows, rate, warm_up } = self;
        figures.first_row_s = Some(engine.first_row(output).await?);

        let input = Input { rows, rate, start_us: now_us() + LEAD_US };
        let (from_us, end_us) = (input.start_us + warm_up * 1_000_000, input.end_us());
        let (sent, latencies, cpu_us) = tokio::join!(
            tokio::task::spawn_blocking(move || load.pace(&input)),
            output.latencies(&input, from_us, end_us + GRACE_US),
            cpu_between(&engine, from_us, end_us),
        );
        figures.peak_mb = Some(engine.end()?);
        sent??;
        places.servers.expect_rows(places.input, rows).await?;
        let latencies = latencies?;
        if !output.is_complete().await? {
            return Ok(Verdict::FellBehind);
        }
        output.check(&input).await?;

        ensure!(!latencies.is_empty(), "no row was timed");
        let milliseconds = |quantile| Some(latencies.value_at_quantile(quantile) as f64 / 1000.0);
        [figures.p50_ms, figures.p99_ms, figures.p999_ms] = [0.5, 0.99, 0.999].map(milliseconds);
        figures.cpu_us_per_row = Some(cpu_us? / (rows - PRIMER - rate * warm_up) as f64);
        Ok(Verdict::Right)
    }
}

async fn cpu_between(engine: &Running, from_us: u64, to_us: u64) -> Result<f64> {
    let cpu_at = async |time_us: u64| {
        tokio::time::sleep(Duration::from_micros(time_us.saturating_sub(now_us()))).await;
        engine.cpu_us()
    };
    let before = cpu_at(from_us).await?;
    Ok(cpu_at(to_us).await? - before)
}
