//! The highest rate at which p99 stays under a limit. One process takes every step, so a JVM warms only once.

use anyhow::Result;

use super::Schedule;
use super::live::{Live, record};
use super::running::Running;
use crate::output::{Output, Topic};
use crate::report::{Figures, Verdict};

const P99_LIMIT_US: u64 = 25_000;
/// One stall of the machine should not end the climb.
const TRIES: u32 = 3;

pub async fn measure(mut engine: Running, mut live: Live<'_, Topic>, figures: &mut Figures) -> Result<Verdict> {
    let Schedule { mut rate, mut warm_up, seconds, .. } = live.schedule;
    let mut misses = 0;
    while misses < TRIES {
        let from_us = live.plan(&mut engine, rate, std::mem::take(&mut warm_up), seconds).await?;
        let latencies = live.send(from_us).await?;
        let p99_us = latencies.value_at_quantile(0.99);
        eprintln!("  {rate} rows/s: p99 {:.1} ms", p99_us as f64 / 1000.0);
        if p99_us < P99_LIMIT_US && live.output.has_answered(&live.input).await? {
            record(&latencies, figures)?;
            figures.rows_per_s = Some(rate as f64);
            (rate, misses) = (rate + rate / 4, 0);
        } else {
            misses += 1;
        }
    }
    live.catch_up(&mut engine).await?;
    let verdict = live.finish(engine, figures).await?;
    Ok(if figures.rows_per_s.is_some() { verdict } else { Verdict::FellBehind })
}
