//! The flags, and the defaults that depend on the engine or the workload.

use std::path::PathBuf;

use clap::{Args, ValueEnum, value_parser};
use serde::{Deserialize, Serialize};

use crate::engine::{Binaries, Engine};
use crate::workload::{self, Target, Workload};
use crate::yardsticks::Tuning;

pub const BACKLOG: u64 = 10_000_000;
pub const BROKER_WARM_UP: u64 = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Test {
    Drain,
    Latency,
    Timers,
    Idle,
    Blocked,
}

impl Test {
    /// Whether engines other than Swiftwater take it.
    pub fn is_contest(self) -> bool {
        matches!(self, Self::Drain | Self::Latency)
    }
}

#[derive(Args)]
pub struct Options {
    /// Each runs those of the chosen workloads that it has.
    #[arg(long, value_delimiter = ',', default_value = "swiftwater,relay,bare,spark,flink,streams")]
    pub engines: Vec<Engine>,

    #[arg(long, value_delimiter = ',', value_parser = workload::parser(), default_values = workload::names())]
    pub workloads: Vec<&'static Workload>,

    /// Each runs on those of the chosen workloads that have it.
    #[arg(long, value_delimiter = ',', default_value = "drain,latency,timers,idle,blocked")]
    pub tests: Vec<Test>,

    /// Rows a second in the latency test.
    #[arg(long, value_delimiter = ',', default_value = "10000,100000", value_parser = value_parser!(u64).range(1..))]
    pub rates: Vec<u64>,

    /// Rows in a drain's backlog [default: 10,000,000; 6,000,000 for Spark; 2,000,000 into PostgreSQL]
    #[arg(long, value_parser = value_parser!(u64).range(1000..))]
    rows: Option<u64>,

    /// Seconds that a latency test measures.
    #[arg(long, default_value_t = 20, value_parser = value_parser!(u64).range(1..))]
    pub seconds: u64,

    /// Seconds of load before those [default: 15 for a JVM and into PostgreSQL, otherwise 3]
    #[arg(long)]
    warm_up: Option<u64>,

    /// Seconds of load that warm a new broker.
    #[arg(long, default_value_t = BROKER_WARM_UP)]
    pub broker_warm_up: u64,

    /// Times that each run is made.
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u64).range(1..))]
    pub repeats: u64,

    /// The ways in which the bare client drains, each CONNECTIONSxROWS. Each is a line of the table.
    #[arg(long, value_delimiter = ',', default_value = "2x1000,2x10000,4x5000")]
    pub bare: Vec<Tuning>,

    #[command(flatten)]
    pub binaries: Binaries,

    /// The file to which each run is appended, as a line of JSON.
    #[arg(long, default_value_os_t = crate::report::default_file())]
    pub results: PathBuf,

    /// Uses the broker of `serve`, in place of starting one.
    #[arg(long)]
    pub brokers: Option<String>,

    /// Uses the PostgreSQL of `serve`, in place of starting one.
    #[arg(long)]
    pub database_url: Option<String>,
}

impl Options {
    /// Slower runs get less, to keep each to some seconds.
    pub fn rows(&self, engine: Engine, workload: &Workload) -> u64 {
        self.rows.unwrap_or(match (workload.target, engine) {
            (Target::Table, _) => 2_000_000,
            (Target::Topic, Engine::Spark) => 6_000_000,
            (Target::Topic, _) => BACKLOG,
        })
    }

    /// A JVM must compile its code, and a table must pass from inserts to updates.
    pub fn warm_up(&self, engine: Engine, workload: &Workload) -> u64 {
        self.warm_up.unwrap_or(if engine.is_peer() || workload.target == Target::Table { 15 } else { 3 })
    }
}
