//! How fast an engine works through a backlog.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::running::Running;
use crate::input::Input;
use crate::output::Output;
use crate::report::{Figures, Verdict};

/// The part of the backlog that is timed. Start-up and JIT compilation come before it, and the last linger after.
const TIMED: [f64; 2] = [1.0 / 3.0, 0.9];
const BETWEEN_LOOKS: Duration = Duration::from_millis(25);
/// An engine that writes nothing for this long has lost rows or is stuck.
const STUCK: Duration = Duration::from_secs(30);

/// A look at which the output had grown.
pub struct Step {
    at: Instant,
    progress: f64,
    cpu_us: f64,
}

pub async fn measure(
    mut engine: Running,
    output: &impl Output,
    input: &Input,
    figures: &mut Figures,
) -> Result<Verdict> {
    figures.first_row_s = Some(engine.first_row(output).await?);
    let steps = finish(engine, output, input, figures).await?;
    let (first, last) = timed_part(&steps).context("the backlog is too small to time; raise --rows")?;
    record(first, last, input, figures);
    figures.mb_per_s = figures.rows_per_s.map(|rate| rate * input.bytes_a_row() / 1e6);
    Ok(Verdict::Right)
}

/// Times all of it, from the launch to the last row.
pub async fn measure_whole(
    mut engine: Running,
    output: &impl Output,
    input: &Input,
    figures: &mut Figures,
) -> Result<Verdict> {
    engine.first_row(output).await?;
    let steps = finish(engine, output, input, figures).await?;
    record(&steps[0], &steps[steps.len() - 1], input, figures);
    Ok(Verdict::Right)
}

/// What the further rows of a long backlog cost over a short one. Each comes with its rows, and was timed whole.
pub fn difference(short: (u64, &Figures), long: (u64, &Figures)) -> Option<Figures> {
    let totals = |(rows, figures): (u64, &Figures)| {
        Some((rows as f64 / figures.rows_per_s?, rows as f64 * figures.cpu_us_per_row?))
    };
    let ((short_s, short_cpu_us), (long_s, long_cpu_us)) = (totals(short)?, totals(long)?);
    let rows = (long.0 - short.0) as f64;
    (long_s > short_s && long_cpu_us > short_cpu_us).then(|| Figures {
        rows_per_s: Some(rows / (long_s - short_s)),
        cpu_us_per_row: Some((long_cpu_us - short_cpu_us) / rows),
        peak_mb: long.1.peak_mb,
        ..Figures::default()
    })
}

/// Follows the output until it is complete, ends the engine, and checks what it wrote. The first step is the launch.
pub async fn finish(
    mut engine: Running,
    output: &impl Output,
    input: &Input,
    figures: &mut Figures,
) -> Result<Vec<Step>> {
    let mut steps = vec![Step { at: engine.launched, progress: 0.0, cpu_us: 0.0 }];
    let mut grew = Instant::now();
    loop {
        engine.ensure_alive()?;
        let progress = output.progress().await?;
        if steps.last().is_some_and(|last| progress > last.progress) {
            grew = Instant::now();
            steps.push(Step { at: grew, progress, cpu_us: engine.cpu_us()? });
        }
        if progress >= 1.0 && output.has_answered(input).await? {
            break;
        }
        ensure!(grew.elapsed() < STUCK, "stuck at {:.3}%\n{}", progress * 100.0, engine.last_words());
        tokio::time::sleep(BETWEEN_LOOKS).await;
    }
    figures.peak_mb = Some(engine.end()?);
    output.check(input).await?;
    Ok(steps)
}

fn record(first: &Step, last: &Step, input: &Input, figures: &mut Figures) {
    let rows = (last.progress - first.progress) * input.rows as f64;
    figures.rows_per_s = Some(rows / (last.at - first.at).as_secs_f64());
    figures.cpu_us_per_row = Some((last.cpu_us - first.cpu_us) / rows);
}

/// The steps that reach the two marks. When one step passes both, the timing starts at the step before, unless that
/// is the launch.
fn timed_part(steps: &[Step]) -> Option<(&Step, &Step)> {
    let [first, last] = TIMED.map(|mark| steps.iter().position(|step| step.progress >= mark));
    let first = first?.min(last?.checked_sub(1)?);
    (first > 0).then_some((&steps[first], &steps[last?]))
}
