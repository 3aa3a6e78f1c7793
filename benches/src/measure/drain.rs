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
struct Step {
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
    let mut steps = vec![Step { at: Instant::now(), progress: 0.0, cpu_us: 0.0 }];
    figures.first_row_s = Some(engine.first_row(output).await?);
    let mut grew = Instant::now();
    loop {
        engine.ensure_alive()?;
        let progress = output.progress().await?;
        if steps.last().is_some_and(|last| progress > last.progress) {
            grew = Instant::now();
            steps.push(Step { at: grew, progress, cpu_us: engine.cpu_us()? });
        }
        if progress >= 1.0 && output.is_complete().await? {
            break;
        }
        ensure!(grew.elapsed() < STUCK, "stuck at {:.3}%\n{}", progress * 100.0, engine.last_words());
        tokio::time::sleep(BETWEEN_LOOKS).await;
    }
    figures.peak_mb = Some(engine.end()?);
    output.check(input).await?;

    let (first, last) = timed_part(&steps).context("the backlog is too small to time")?;
    let rows = (last.progress - first.progress) * input.rows as f64;
    figures.rows_per_s = Some(rows / (last.at - first.at).as_secs_f64());
    figures.cpu_us_per_row = Some((last.cpu_us - first.cpu_us) / rows);
    Ok(Verdict::Right)
}

/// The steps that reach the two marks. When one step passes both, the timing starts at the step before.
fn timed_part(steps: &[Step]) -> Option<(&Step, &Step)> {
    let [first, last] = TIMED.map(|mark| steps.iter().position(|step| step.progress >= mark));
    Some((&steps[first?.min(last?.checked_sub(1)?)], &steps[last?]))
}
