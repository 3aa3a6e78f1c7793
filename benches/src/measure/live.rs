//! Input that comes while the engine runs, and the time that its rows take.
//!
//! The clock starts when a row is due, not when it is sent, so a stall counts against every row that it delays.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use hdrhistogram::Histogram;

use super::Schedule;
use super::running::Running;
use crate::engine::Places;
use crate::input::{Input, Load};
use crate::output::Output;
use crate::report::{Figures, Verdict};

/// An engine that has not finished this long after the load has fallen behind.
const GRACE_US: u64 = 5_000_000;
/// Enough for millions of keys on a slow state back end.
const LONGEST_CATCH_UP: Duration = Duration::from_secs(300);

pub struct Live<'a, O> {
    pub places: &'a Places<'a>,
    pub output: &'a O,
    pub schedule: Schedule,
    /// All that has been sent or planned.
    pub input: Input,
    load: Load,
}

impl<'a, O: Output> Live<'a, O> {
    pub fn new(places: &'a Places<'a>, output: &'a O, primer: Input, schedule: Schedule) -> Result<Self> {
        let load = Load::connect(&places.servers.broker, places.input, primer.shape)?;
        Ok(Self { places, output, schedule, input: primer, load })
    }

    /// Waits until the engine has answered all the input so far.
    pub async fn catch_up(&self, engine: &mut Running) -> Result<()> {
        let began = Instant::now();
        while !self.output.has_answered(&self.input).await? {
            engine.ensure_alive()?;
            ensure!(began.elapsed() < LONGEST_CATCH_UP, "never caught up\n{}", engine.last_words());
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
        Ok(())
    }

    /// Plans more input, once the engine has caught up. Returns the time at which its timed part begins.
    pub async fn plan(&mut self, engine: &mut Running, rate: u64, warm_up: u64, seconds: u64) -> Result<u64> {
        self.catch_up(engine).await?;
        self.input = self.input.then(rate, warm_up + seconds);
        Ok(self.input.start_us + warm_up * 1_000_000)
    }

    /// Sends what was planned. Returns the microseconds taken by the rows that were due at `from_us` or later.
    pub async fn send(&self, from_us: u64) -> Result<Histogram<u64>> {
        // In this order, so that the observer has its place in the output before a row is sent.
        let (latencies, sent) = tokio::join!(
            biased;
            self.output.latencies(&self.input, from_us, self.input.end_us() + GRACE_US),
            self.load.pace(self.input),
        );
        sent.and(latencies)
    }

    /// Ends the engine, and checks what it wrote.
    pub async fn finish(&self, engine: Running, figures: &mut Figures) -> Result<Verdict> {
        figures.peak_mb = Some(engine.end()?);
        self.places.servers.expect_rows(self.places.input, self.input.rows).await?;
        if !self.output.has_answered(&self.input).await? {
            return Ok(Verdict::FellBehind);
        }
        self.output.check(&self.input).await?;
        Ok(Verdict::Right)
    }
}

pub fn record(latencies: &Histogram<u64>, figures: &mut Figures) -> Result<()> {
    ensure!(!latencies.is_empty(), "no row was timed");
    let milliseconds = |quantile| Some(latencies.value_at_quantile(quantile) as f64 / 1000.0);
    [figures.p50_ms, figures.p99_ms, figures.p999_ms] = [0.5, 0.99, 0.999].map(milliseconds);
    Ok(())
}
