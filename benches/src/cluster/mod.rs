//! Running totals in several copies, beside the same in one process. All run the `swiftwater` program, and are judged
//! by what reaches the broker.

mod rig;

use anyhow::{Result, ensure};
use hdrhistogram::Histogram;
use rig::{Deployment, Rig};

use crate::input::{Shape, now_us, until};
use crate::options::BROKER_WARM_UP;
use crate::output::histogram;
use crate::servers::Servers;
use crate::suite::warm_broker;

/// Seconds of each load before anything is timed or killed.
const WARM_UP: u64 = 4;
/// Rows a second that a backlog is written at, if the machine can.
const FLOOD: u64 = 1_000_000;
/// A cluster has caught up once no row is later than this.
const CAUGHT_UP_US: u64 = 1_000_000;

#[derive(clap::Args)]
pub struct ClusterBench {
    /// Copies, which is also the number of partitions and shares.
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(i32).range(2..=128))]
    copies: i32,
    /// Rows a second while latency and failover are measured.
    #[arg(long, default_value_t = 10_000, value_parser = clap::value_parser!(u64).range(1..))]
    rate: u64,
    /// For how many seconds latency is measured.
    #[arg(long, default_value_t = 15, value_parser = clap::value_parser!(u64).range(1..))]
    seconds: u64,
    /// Rows in the flood by which CPU a row is measured.
    #[arg(long, default_value_t = 4_000_000, value_parser = clap::value_parser!(u64).range(1..))]
    rows: u64,
    /// A broker that is already running.
    #[arg(long)]
    brokers: Option<String>,
}

struct Figures {
    latencies: Histogram<u64>,
    /// Microseconds of CPU a row, of each process.
    steady_cpu: Vec<f64>,
    flood_cpu: Vec<f64>,
}

impl ClusterBench {
    pub async fn run(&self) -> Result<()> {
        let servers = Servers::open(self.brokers.as_deref(), None, false).await;
        if self.brokers.is_none() {
            warm_broker(&servers, BROKER_WARM_UP).await?;
        }
        let shape = Box::leak(Box::new(Shape { partitions: self.copies, ..Shape::USUAL }));
        let start = |deployment| Rig::start(&servers.broker, shape, deployment);
        let alone = self.measure(&mut start(Deployment::OneProcess).await?).await?;
        let unfenced = self.measure(&mut start(Deployment::Unfenced).await?).await?;
        let mut rig = start(Deployment::Cluster).await?;
        let (together, rows) = (self.measure(&mut rig).await?, rig.rows_of_each().await?);

        let Self { copies, rate, .. } = self;
        println!(
            "| Measure | One process | {copies} copies, `fencing = false` | {copies} copies |\n| --- | --- | --- | --- |"
        );
        let compare = |measure: &str, figure: &dyn Fn(&Figures) -> f64| {
            println!("| {measure} | {:.2} | {:.2} | {:.2} |", figure(&alone), figure(&unfenced), figure(&together));
        };
        for (name, quantile) in [("p50", 0.5), ("p99", 0.99), ("p99.9", 0.999)] {
            let measure = format!("Latency at {rate} rows/s, {name}, ms");
            compare(&measure, &|figures| figures.latencies.value_at_quantile(quantile) as f64 / 1e3);
        }
        compare(&format!("CPU a row at {rate} rows/s, µs"), &|figures| figures.steady_cpu.iter().sum());
        compare("CPU a row in a flood, µs", &|figures| figures.flood_cpu.iter().sum());
        let [read, written] = [0, 1].map(|end| Vec::from_iter(rows.iter().map(|rows| rows[end] as f64)));
        for (what, amounts) in
            [("rows read", read), ("rows written", written), ("CPU in the flood", together.flood_cpu)]
        {
            let percent = |amount: &f64| format!("{:.0}%", 100.0 * amount / amounts.iter().sum::<f64>());
            println!(
                "| Each copy's part of the {what} | | | {} |",
                Vec::from_iter(amounts.iter().map(percent)).join(", ")
            );
        }
        self.fail_over(&mut rig).await
    }

    async fn measure(&self, rig: &mut Rig) -> Result<Figures> {
        let flood_cpu = rig.flood(FLOOD, self.rows).await?;
        let (input, before) = (rig.plan(self.rate, WARM_UP + self.seconds), rig.cpu_us()?);
        let mut latencies = histogram();
        for (due, seen) in rig.send_and_watch(input).await? {
            if due >= input.start_us + WARM_UP * 1_000_000 {
                latencies.record(seen.saturating_sub(due))?;
            }
        }
        Ok(Figures { latencies, steady_cpu: rig.cpu_a_row_since(&before, input)?, flood_cpu })
    }

    /// The longest that any row waits is the time for which its share had no copy.
    async fn fail_over(&self, rig: &mut Rig) -> Result<()> {
        let (input, mut victim) = (rig.plan(self.rate, WARM_UP + 20), rig.take_process());
        let kill = async {
            tokio::time::sleep(until(input.start_us + WARM_UP * 1_000_000)).await;
            victim.kill();
            now_us()
        };
        let (rows, killed) = tokio::join!(rig.send_and_watch(input), kill);
        let late: Vec<_> = rows?.into_iter().filter(|(due, seen)| *seen > killed.max(due + CAUGHT_UP_US)).collect();
        let longest = late.iter().map(|(due, seen)| seen - killed.max(*due)).max().unwrap_or(0);
        let caught_up = late.iter().map(|(_, seen)| seen - killed).max().unwrap_or(0);
        ensure!(longest > 0, "no row was held up, so the copy that was killed had no share");
        println!("| After `kill -9`, the longest wait of a row, s | | | {:.1} |", longest as f64 / 1e6);
        println!("| After `kill -9`, until no row is a second late, s | | | {:.1} |", caught_up as f64 / 1e6);
        Ok(())
    }
}
