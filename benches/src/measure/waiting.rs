//! What an engine does while it waits: for a timer, for input, or for the database.

use std::time::Duration;

use anyhow::{Result, ensure};
use tokio::time::sleep;

use super::drain::finish;
use super::running::Running;
use crate::input::Input;
use crate::output::{Output, Table, Topic, histogram};
use crate::report::{Figures, Verdict};
use crate::workload::timers::late_us;

/// How many timers are set. They fall due about 10 ms apart.
pub const TIMERS: u64 = 500;
const TIMERS_LAST: Duration = Duration::from_secs(5);
const IDLE_FOR: Duration = Duration::from_secs(10);

/// How late timers fire on a flow with no more input.
pub async fn timers(mut engine: Running, output: &Topic, input: &Input, figures: &mut Figures) -> Result<Verdict> {
    engine.first_row(output).await?;
    // Looking at the output meanwhile would compete with the timers for the cores.
    sleep(TIMERS_LAST).await;
    finish(engine, output, input, figures).await?;
    let mut lateness = histogram();
    for row in output.all_rows()? {
        lateness.record(late_us(&row)?)?;
    }
    let milliseconds = |quantile| Some(lateness.value_at_quantile(quantile) as f64 / 1000.0);
    [figures.p50_ms, figures.p99_ms, figures.max_ms] = [0.5, 0.99, 1.0].map(milliseconds);
    Ok(Verdict::Right)
}

/// The CPU of a pipeline that has written all its rows.
pub async fn idle(mut engine: Running, output: &Topic, input: &Input, figures: &mut Figures) -> Result<Verdict> {
    engine.first_row(output).await?;
    sleep(Duration::from_secs(1)).await;
    ensure!(output.has_answered(input).await?, "was still writing a second after its first row");
    let before_us = engine.cpu_us()?;
    sleep(IDLE_FOR).await;
    figures.percent_of_a_core = Some((engine.cpu_us()? - before_us) / IDLE_FOR.as_micros() as f64 * 100.0);
    finish(engine, output, input, figures).await?;
    Ok(Verdict::Right)
}

/// Resident memory while the table is locked and a backlog waits. Afterwards the table must still end right.
pub async fn blocked(mut engine: Running, table: &Table, input: &Input, figures: &mut Figures) -> Result<Verdict> {
    engine.first_row(table).await?;
    let watch = async {
        ensure!(table.progress().await? < 0.5, "the backlog is too small: half was written before the lock");
        let resident_after = async |seconds| {
            sleep(Duration::from_secs(seconds)).await;
            engine.resident_mb().map(Some)
        };
        Ok([resident_after(1).await?, resident_after(4).await?, resident_after(10).await?])
    };
    [figures.mb_after_1_s, figures.mb_after_5_s, figures.mb_after_15_s] = table.locked(watch).await?;
    finish(engine, table, input, figures).await?;
    Ok(Verdict::Right)
}
