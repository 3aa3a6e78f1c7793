//! `totals` over more keys than fit in memory, with a `kill -9` on the way, beside Flink on RocksDB.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::Args;
use serde_json::Value;
use swiftwater_tests::unique;

use super::running::Running;
use super::{Pace, Run, Setting};
use crate::engine::{self, Binaries, Engine, Places};
use crate::input::{Input, MOST_USERS};
use crate::options::Test;
use crate::output::{Output, Topic};
use crate::servers::Servers;
use crate::usage;
use crate::workload::{Workload, totals_beyond_memory};

const BETWEEN_LOOKS: Duration = Duration::from_millis(100);
/// The share of the backlog after which Swiftwater is killed.
const KILL_AT: f64 = 0.3;
/// Recovery writes nothing, and may take this long.
const STUCK: Duration = Duration::from_secs(300);

#[derive(Args)]
pub struct Spill {
    /// How many users there are. It must divide a billion.
    #[arg(long, default_value_t = 50_000_000)]
    keys: u64,

    /// Second payments, as a percentage of the keys. They come last, and each finds its key on disk.
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u64).range(1..))]
    revisits: u64,

    /// Swiftwater's resident memory must stay below this many megabytes.
    #[arg(long, default_value_t = 1000)]
    cap_mb: u64,

    /// Its `stateMemory` [default: 30% of the cap, which it takes by itself in a control group of that size]
    #[arg(long)]
    state_memory: Option<String>,

    /// Flink is stopped this long after its first row. With 0 it is left out.
    #[arg(long, default_value_t = 60)]
    flink_seconds: u64,

    /// Uses the broker of `serve`, in place of starting one.
    #[arg(long)]
    brokers: Option<String>,

    #[command(flatten)]
    binaries: Binaries,
}

/// A time, and the rows that the output then had.
type Look = (Instant, f64);

/// One process's output over time, from its first row.
#[derive(Default)]
struct Stint {
    /// Each look at which the output had grown.
    looks: Vec<Look>,
    cpu_us: f64,
    peak_mb: f64,
}

impl Spill {
    pub async fn run(&self) -> Result<()> {
        ensure!(
            self.keys >= 1000 && MOST_USERS.is_multiple_of(self.keys),
            "--keys must divide a billion, from 1000 up"
        );
        if self.flink_seconds > 0 {
            Engine::FlinkRocksdb.prepare()?;
        }
        let workload = totals_beyond_memory(self.keys);
        let input = Input::backlog(workload.shape, self.keys + self.keys * self.revisits / 100);
        let servers = Servers::open(self.brokers.as_deref(), None, false).await;
        let (backlog, output) = (servers.backlog(&input).await?, unique("out"));
        println!("{} keys, {} rows", self.keys, input.rows);

        let places = Places::new(&servers, Setting::Usual, &backlog, &output)?;
        let ours = self.swiftwater(workload, &input, &places).await?;
        if self.flink_seconds > 0 {
            let output = unique("out");
            let places = Places::new(&servers, Setting::Usual, &backlog, &output)?;
            compare(&ours, &self.flink(workload, &input, &places).await?)?;
        }
        Ok(())
    }

    /// Gives how far through the backlog it was at each look. Rows that it wrote again after the kill are no progress.
    async fn swiftwater(&self, workload: &'static Workload, input: &Input, places: &Places<'_>) -> Result<Vec<Look>> {
        let topic = Topic::create(&places.servers.broker, places.output, workload, input, false).await?;
        let mut command = engine::command(&drain(Engine::Swiftwater, workload, input), places, &self.binaries)?;
        let memory = self.state_memory.clone().unwrap_or(format!("{} MB", self.cap_mb * 3 / 10));
        command.arg("--available-now").env("STATE_MEMORY", memory).env("SWIFTWATER_SPILL_DIR", places.spill());
        let (mut engine, rows) = (Running::start(command), input.rows as f64);

        let before = Stint::follow(&mut engine, &topic, input, |stint| stint.written() >= KILL_AT * rows).await?;
        let killed = Instant::now();
        engine.kill_and_restart()?;
        println!("swiftwater, to the kill: {}", before.summary(0.0)?);
        // What was on its way to the broker is not the new process's first row.
        tokio::time::sleep(BETWEEN_LOOKS).await;
        let after = Stint::follow(&mut engine, &topic, input, |_| false).await?;
        println!("swiftwater, after it: {}", after.summary(before.written())?);
        let (first, last) = after.span()?;
        println!("swiftwater, in its last {} rows, which are revisits: {:.0} rows/s", input.rows - self.keys, {
            let start = after.looks.iter().rfind(|look| last.1 - look.1 >= (input.rows - self.keys) as f64);
            rate(*start.unwrap_or(&first), last)
        });
        println!(
            "swiftwater, from launch to last row: {:.0} rows/s, with {:.1} s to recover and {:.0} rows written again",
            rows / (last.0 - engine.launched).as_secs_f64(),
            (first.0 - killed).as_secs_f64(),
            last.1 - rows,
        );

        let state = last_state(&places.progress())?;
        ensure!(state["numRowsTotal"] == self.keys && last.1 >= rows, "wrote {} rows, and ended with {state}", last.1);
        let checked = topic.check_samples(input)?;
        println!(
            "exact in {checked} sampled rows; {} keys in {} bytes on disk",
            state["numRowsOnDisk"], state["diskUsedBytes"]
        );
        let peak_mb = before.peak_mb.max(after.peak_mb);
        ensure!(peak_mb < self.cap_mb as f64, "{peak_mb:.0} MB were resident, which is over the cap");
        topic.remove().await?;
        let since_the_kill = after.looks.iter().map(|&(time, written)| (time, written - (last.1 - rows)));
        Ok(before.looks.into_iter().chain(since_the_kill).collect())
    }

    async fn flink(&self, workload: &'static Workload, input: &Input, places: &Places<'_>) -> Result<Stint> {
        let topic = Topic::create(&places.servers.broker, places.output, workload, input, false).await?;
        let command = engine::command(&drain(Engine::FlinkRocksdb, workload, input), places, &self.binaries)?;
        let is_late = |first: &Look| first.0.elapsed().as_secs() >= self.flink_seconds;
        let is_over = |stint: &Stint| stint.written() >= input.rows as f64 || stint.looks.first().is_some_and(is_late);
        let stint = Stint::follow(&mut Running::start(command), &topic, input, is_over).await?;
        println!("flink-rocksdb, with no kill and no cap: {}", stint.summary(0.0)?);
        topic.check_samples(input)?;
        topic.remove().await?;
        Ok(stint)
    }
}

impl Stint {
    /// Watches until the engine ends well, or `is_over`.
    async fn follow(
        engine: &mut Running,
        topic: &Topic,
        input: &Input,
        is_over: impl Fn(&Self) -> bool,
    ) -> Result<Self> {
        let written = async || topic.progress().await.map(|share| (share * input.rows as f64).round());
        let (mut stint, mut last) = (Self::default(), (Instant::now(), written().await?));
        loop {
            let (has_ended, rows) = (engine.has_finished()?, written().await?);
            if rows > last.1 {
                last = *stint.looks.push_mut((Instant::now(), rows));
            }
            // It may end at any moment.
            if let (false, Ok(cpu_us), Ok(peak_mb)) = (has_ended, engine.cpu_us(), usage::peak_mb(engine.id())) {
                (stint.cpu_us, stint.peak_mb) = (cpu_us, peak_mb);
            }
            if has_ended || is_over(&stint) {
                return Ok(stint);
            }
            ensure!(last.0.elapsed() < STUCK, "stuck at {rows} rows\n{}", engine.last_words());
            tokio::time::sleep(BETWEEN_LOOKS).await;
        }
    }

    fn written(&self) -> f64 {
        self.looks.last().map_or(0.0, |&(_, rows)| rows)
    }

    fn span(&self) -> Result<(Look, Look)> {
        let [first, .., last] = self.looks[..] else { anyhow::bail!("the backlog is too small to time") };
        Ok((first, last))
    }

    /// The last half shows the rate of a JVM that has compiled its code.
    fn summary(&self, written_before: f64) -> Result<String> {
        let ((first, last), rows) = (self.span()?, self.written() - written_before);
        Ok(format!(
            "{rows:.0} rows at {:.0} rows/s ({:.0} in the last half), {:.2} CPU µs a row, peak {:.0} MB",
            rate(first, last),
            rate(self.looks[self.looks.len() / 2 - 1], last),
            self.cpu_us / rows,
            self.peak_mb
        ))
    }
}

/// Times both from their first row to the one at which Flink ended or was stopped.
fn compare(ours: &[Look], flink: &Stint) -> Result<()> {
    let (first, last) = flink.span()?;
    let reached = ours.iter().skip(1).find(|look| look.1 >= last.1).or(ours.last()).context("no rows")?;
    let (our_rate, its_rate) = (rate(ours[0], *reached), rate(first, last));
    println!(
        "over the same {:.0} rows, with our kill if it falls in them: swiftwater {our_rate:.0} rows/s, \
         flink-rocksdb {its_rate:.0}, ratio {:.2}",
        last.1,
        our_rate / its_rate
    );
    Ok(())
}

fn drain(engine: Engine, workload: &'static Workload, input: &Input) -> Run {
    let pace = Pace::Drain { rows: input.rows };
    Run { test: Test::Drain, engine, tuning: None, workload, pace, setting: Setting::Usual }
}

fn rate(from: Look, to: Look) -> f64 {
    (to.1 - from.1) / (to.0 - from.0).as_secs_f64()
}

fn last_state(progress: &Path) -> Result<Value> {
    let reports = std::fs::read_to_string(progress)?;
    let mut report: Value = serde_json::from_str(reports.lines().last().context("no progress report")?)?;
    Ok(report["stateOperators"][0].take())
}
