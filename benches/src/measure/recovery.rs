//! The time from `kill -9` until new rows come out again.

use anyhow::Result;

use super::Schedule;
use super::live::Live;
use super::running::Running;
use crate::input::until;
use crate::output::Topic;
use crate::report::{Figures, Verdict};

/// The load goes on meanwhile. The row that falls due at the kill waits longest, so its latency is the figure.
pub async fn measure(mut engine: Running, mut live: Live<'_, Topic>, figures: &mut Figures) -> Result<Verdict> {
    let Schedule { rate, warm_up, seconds, .. } = live.schedule;
    let kill_us = live.plan(&mut engine, rate, warm_up, seconds).await?;
    let crash = async {
        tokio::time::sleep(until(kill_us)).await;
        engine.kill_and_restart()
    };
    let (latencies, crashed) = tokio::join!(live.send(kill_us), crash);
    figures.recovery_s = Some(crashed.and(latencies)?.max() as f64 / 1e6);
    live.finish(engine, figures).await
}
