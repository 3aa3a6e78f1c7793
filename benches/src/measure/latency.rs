//! How long a row takes at a steady rate.

use anyhow::Result;

use super::live::{Live, record};
use super::running::Running;
use super::{Schedule, reported};
use crate::input::until;
use crate::output::{Output, Topic};
use crate::report::{Figures, Verdict};

pub async fn measure(mut engine: Running, live: &mut Live<'_, impl Output>, figures: &mut Figures) -> Result<Verdict> {
    let Schedule { rate, warm_up, seconds, .. } = live.schedule;
    figures.first_row_s = Some(engine.first_row(live.output).await?);
    let from_us = live.plan(&mut engine, rate, warm_up, seconds).await?;
    let to_us = from_us + seconds * 1_000_000;
    let (latencies, cpu_us) = tokio::join!(live.send(from_us), cpu_between(&engine, from_us, to_us));
    let (latencies, verdict) = (latencies?, live.finish(engine, figures).await?);
    if verdict == Verdict::Right {
        record(&latencies, figures)?;
        reported::record(&live.places.progress(), from_us..to_us, figures)?;
        figures.cpu_us_per_row = Some(cpu_us? / (rate * seconds) as f64);
    }
    Ok(verdict)
}

/// Also how often the engine committed, which may be less often than it was asked to.
pub async fn exactly_once(engine: Running, mut live: Live<'_, Topic>, figures: &mut Figures) -> Result<Verdict> {
    let verdict = measure(engine, &mut live, figures).await?;
    if verdict == Verdict::Right {
        let milliseconds = (live.schedule.warm_up + live.schedule.seconds) * 1000;
        figures.ms_a_commit = Some(milliseconds as f64 / live.output.transactions(&live.input)?);
    }
    Ok(verdict)
}

async fn cpu_between(engine: &Running, from_us: u64, to_us: u64) -> Result<f64> {
    let cpu_at = async |time_us| {
        tokio::time::sleep(until(time_us)).await;
        engine.cpu_us()
    };
    let before = cpu_at(from_us).await?;
    Ok(cpu_at(to_us).await? - before)
}
