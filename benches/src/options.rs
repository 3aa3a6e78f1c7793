//! The flags, and the defaults that depend on the engine or the workload.

use std::path::PathBuf;

use clap::{Args, ValueEnum, value_parser};
use serde::{Deserialize, Serialize};

use crate::engine::{Binaries, Engine, Tuning};
use crate::workload::{self, Target, Workload};

pub const BACKLOG: u64 = 10_000_000;
pub const BROKER_WARM_UP: u64 = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Test {
    Drain,
    Latency,
    Timers,
    Idle,
    Blocked,
    ExactlyOnce,
    Recovery,
    Soak,
    Steady,
    BigState,
    Distant,
    Untuned,
}

#[derive(Args)]
pub struct Options {
    /// Each runs those of the chosen workloads that it has.
    #[arg(
        long,
        value_delimiter = ',',
        default_value = "swiftwater,swiftwater-unsaved,relay,bare,spark,flink,flink-rocksdb,streams"
    )]
    pub engines: Vec<Engine>,

    #[arg(long, value_delimiter = ',', value_parser = workload::parser(), default_values = workload::names())]
    pub workloads: Vec<&'static Workload>,

    /// Each runs on those of the chosen workloads that have it.
    #[arg(long, value_delimiter = ',', default_value = "drain,latency,timers,idle,blocked")]
    pub tests: Vec<Test>,

    /// Rows a second in the latency test.
    #[arg(long, value_delimiter = ',', default_value = "10000,100000", value_parser = value_parser!(u64).range(1..))]
    pub rates: Vec<u64>,

    /// Rows in a drain's backlog [default: 10,000,000; 6,000,000 for Spark; 4,000,000 untuned; 2,000,000 into PostgreSQL]
    #[arg(long, value_parser = value_parser!(u64).range(1000..))]
    rows: Option<u64>,

    /// Seconds that a latency test measures.
    #[arg(long, default_value_t = 20, value_parser = value_parser!(u64).range(1..))]
    pub seconds: u64,

    /// Seconds of load before those [default: 15 for a JVM, for big state and into PostgreSQL, otherwise 3]
    #[arg(long)]
    warm_up: Option<u64>,

    /// Milliseconds between commits in the exactly-once test.
    #[arg(long, value_delimiter = ',', default_value = "100,10", value_parser = value_parser!(u64).range(10..))]
    pub intervals: Vec<u64>,

    /// Rows a second in the steady test's first step. Fewer would not fill the part of the output that is checked.
    #[arg(long, default_value_t = 50_000, value_parser = value_parser!(u64).range(15_000..))]
    pub first_rate: u64,

    /// Seconds that each step of the steady test lasts.
    #[arg(long, default_value_t = 5, value_parser = value_parser!(u64).range(1..))]
    pub step_seconds: u64,

    /// Seconds that a soak lasts.
    #[arg(long, default_value_t = 1800, value_parser = value_parser!(u64).range(5..))]
    pub soak_seconds: u64,

    /// Checkpoints, 10 seconds apart, through which the big-state test measures.
    #[arg(long, default_value_t = 6, value_parser = value_parser!(u64).range(1..))]
    pub checkpoints: u64,

    /// Seconds of load that warm a new broker.
    #[arg(long, default_value_t = BROKER_WARM_UP)]
    pub broker_warm_up: u64,

    /// Times that each run is made.
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u64).range(1..))]
    pub repeats: u64,

    /// The ways in which the bare client drains, each CONNECTIONSxROWS. Each is a line of the table.
    #[arg(long, value_delimiter = ',', default_value = "2x1000,2x10000,4x5000")]
    pub bare: Vec<Tuning>,

    /// Settings for the peers in place of their best, each PARALLELISMxLINGER_MS. Each is a line of the table.
    #[arg(long, value_delimiter = ',')]
    pub peers: Vec<Tuning>,

    #[command(flatten)]
    pub binaries: Binaries,

    /// The file to which each run is appended, as a line of JSON.
    #[arg(long, default_value_os_t = crate::report::default_file())]
    pub results: PathBuf,

    /// Uses the broker of `serve`, in place of starting one.
    #[arg(long)]
    pub brokers: Option<String>,

    /// The address at which that broker is far away.
    #[arg(long, requires = "brokers")]
    pub distant_brokers: Option<String>,

    /// Uses the PostgreSQL of `serve`, in place of starting one.
    #[arg(long)]
    pub database_url: Option<String>,
}

impl Options {
    /// Slower runs get less, to keep each to some seconds.
    pub fn rows(&self, test: Test, engine: Engine, workload: &Workload) -> u64 {
        let usual_rows = self.rows.unwrap_or(match (workload.target, engine) {
            _ if test == Test::Untuned => 4_000_000,
            (Target::Table, _) => 2_000_000,
            (Target::Topic, Engine::Spark) => 6_000_000,
            (Target::Topic, _) => BACKLOG,
        });
        usual_rows / workload.shape.weight
    }

    /// A JVM must compile its code, a table must pass from inserts to updates, and new state must be saved once.
    pub fn warm_up(&self, test: Test, engine: Engine, workload: &Workload) -> u64 {
        let is_slow = engine.is_peer() || workload.target == Target::Table || test == Test::BigState;
        self.warm_up.unwrap_or(if is_slow { 15 } else { 3 })
    }
}
