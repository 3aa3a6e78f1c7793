//! What the engines are asked to do, and what the right answer is.
//!
//! To add a workload, add an entry to [`ALL`], a pipeline file of the same name to `examples/` or a case to `flows/`, and
//! a case to each peer that has it.

mod per_payment;
pub mod timers;
pub mod windows;

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
pub use per_payment::PerPayment;
use per_payment::velocities;
use serde_json::Value;

use crate::engine::Engine::{self, Bare, Flink, Relay, Spark, Streams, Swiftwater};
use crate::input::Input;
use crate::options::Test::{self, Blocked, Drain, Idle, Latency, Timers};

#[derive(Clone, Copy, PartialEq)]
pub enum Target {
    Topic,
    /// A table of each user's totals.
    Table,
}

pub struct Workload {
    pub name: &'static str,
    pub target: Target,
    pub engines: &'static [Engine],
    pub tests: &'static [Test],
    /// The arguments of the program in `flows/`. With none, Swiftwater runs the file of this name in `examples/`.
    pub flow: &'static [&'static str],
    pub answers: Answers,
}

pub enum Answers {
    PerPayment(PerPayment),
    /// Few rows come out, and they are checked together.
    Few {
        rows_from: fn(u64) -> u64,
        check: fn(&[Value], &Input) -> Result<()>,
    },
}

pub const COPY: Workload = Workload {
    name: "copy",
    target: Target::Topic,
    engines: &[Swiftwater, Relay, Spark, Flink, Streams],
    tests: &[Drain, Latency],
    flow: &[],
    answers: Answers::PerPayment(per_payment::COPIED),
};

const ENRICH: Workload = Workload {
    name: "enrich",
    engines: &[Swiftwater, Spark, Flink, Streams],
    answers: Answers::PerPayment(per_payment::ENRICHED),
    ..COPY
};

const TOTALS: Workload = Workload {
    name: "totals",
    tests: &[Drain, Latency, Idle],
    answers: Answers::PerPayment(per_payment::TOTALS),
    ..ENRICH
};

const TOTALS_TO_POSTGRES: Workload = Workload {
    name: "totals_to_postgres",
    target: Target::Table,
    engines: &[Swiftwater, Bare, Spark],
    tests: &[Drain, Latency, Blocked],
    ..TOTALS
};

const HANDLER: Workload = Workload {
    name: "handler",
    engines: &[Swiftwater, Spark, Flink],
    flow: &["handler"],
    answers: Answers::PerPayment(per_payment::JUDGED),
    ..COPY
};

const WINDOWED: Workload = Workload {
    name: "windowed",
    tests: &[Drain],
    flow: &["windowed"],
    answers: Answers::Few { rows_from: windows::rows_from, check: windows::check },
    ..HANDLER
};

const TIMERS: Workload = Workload {
    name: "timers",
    engines: &[Swiftwater],
    tests: &[Timers],
    flow: &["timers"],
    answers: Answers::Few { rows_from: |payments| payments, check: timers::check },
    ..COPY
};

const fn velocity<const ROWS: u64>(name: &'static str, flow: &'static [&'static str]) -> Workload {
    Workload {
        name,
        engines: &[Swiftwater],
        tests: &[Drain],
        flow,
        answers: Answers::PerPayment(velocities::<ROWS>()),
        ..COPY
    }
}

const ALL: &[Workload] = &[
    COPY,
    ENRICH,
    TOTALS,
    TOTALS_TO_POSTGRES,
    HANDLER,
    WINDOWED,
    TIMERS,
    velocity::<10>("velocity_10", &["velocity", "10"]),
    velocity::<1000>("velocity_1000", &["velocity", "1000"]),
    velocity::<100_000>("velocity_100000", &["velocity", "100000"]),
];

impl Answers {
    /// How many rows the first `payments` give.
    pub fn rows_from(&self, payments: u64) -> u64 {
        match self {
            Self::PerPayment(answers) => answers.rows_from(payments),
            Self::Few { rows_from, .. } => rows_from(payments),
        }
    }
}

pub fn names() -> impl Iterator<Item = &'static str> {
    ALL.iter().map(|workload| workload.name)
}

pub fn parser() -> impl TypedValueParser<Value = &'static Workload> {
    let find = |name: String| ALL.iter().find(|workload| workload.name == name).ok_or("unknown workload");
    PossibleValuesParser::new(names()).try_map(find)
}
