//! What the engines are asked to do, and what the right answer is.
//!
//! To add a workload, add an entry to [`ALL`], a pipeline file of the same name to `examples/` or a case to `flows/`, and
//! a case to each peer that has it.

mod per_payment;
pub mod timers;
mod untuned;
pub mod windows;

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
pub use per_payment::PerPayment;
use per_payment::velocities;
use serde_json::Value;

use crate::engine::Engine::{
    self, Bare, Flink, FlinkRocksdb, Relay, Spark, Streams, Swiftwater, SwiftwaterRust, SwiftwaterUnsaved,
    SwiftwaterWatched,
};
use crate::engine::PipelineFile;
use crate::input::{Body, Input, Shape};
use crate::options::Test::{
    self, BigState, Blocked, Distant, Drain, ExactlyOnce, Idle, Latency, Recovery, Soak, Steady, Timers,
};

#[derive(Clone, Copy, PartialEq)]
pub enum Target {
    Topic,
    /// A table of each user's totals.
    Table,
}

pub struct Workload {
    pub name: &'static str,
    /// The workload whose programs it runs, if it has none of its own.
    pub variant_of: Option<&'static str>,
    pub shape: &'static Shape,
    pub target: Target,
    pub engines: &'static [Engine],
    pub tests: &'static [Test],
    /// The arguments of the program in `flows/`. With none, Swiftwater runs the workload's file in `examples/`.
    pub flow: &'static [&'static str],
    /// Changes that file.
    pub edit: fn(&mut PipelineFile, &Shape),
    pub answers: Answers,
}

pub enum Answers {
    PerPayment(PerPayment),
    /// Few rows come out, and they are checked together.
    Few {
        rows_from: fn(&Input) -> u64,
        check: fn(&[Value], &Input) -> Result<()>,
    },
}

pub const COPY: Workload = Workload {
    name: "copy",
    variant_of: None,
    shape: &Shape::USUAL,
    target: Target::Topic,
    engines: &[Swiftwater, SwiftwaterRust, SwiftwaterWatched, Relay, Spark, Flink, Streams],
    tests: &[Drain, Latency, Distant],
    flow: &[],
    edit: |_, _| (),
    answers: Answers::PerPayment(per_payment::COPIED),
};

const ENRICH: Workload = Workload {
    name: "enrich",
    engines: &[Swiftwater, SwiftwaterRust, SwiftwaterWatched, Spark, Flink, Streams],
    tests: &[Drain, Latency, Distant, ExactlyOnce, Steady],
    answers: Answers::PerPayment(per_payment::ENRICHED),
    ..COPY
};

const TOTALS: Workload = Workload {
    name: "totals",
    tests: &[Drain, Latency, Distant, ExactlyOnce, Steady, Idle, Soak],
    answers: Answers::PerPayment(per_payment::TOTALS),
    ..ENRICH
};

const TOTALS_1M: Workload = Workload {
    tests: &[Recovery],
    ..TOTALS.on(&Shape { name: "1m_users", users: 1_000_000, ..Shape::USUAL }, "totals_1m")
};

const TOTALS_5M: Workload = Workload {
    engines: &[Swiftwater, SwiftwaterUnsaved, Flink, FlinkRocksdb],
    tests: &[BigState],
    ..TOTALS.on(&Shape { name: "5m_users", users: 5_000_000, ..Shape::USUAL }, "totals_5m")
};

/// The totals of any number of users, whose payments have no note. `STATE_MEMORY` is the flow's `stateMemory`.
pub fn totals_beyond_memory(users: u64) -> &'static Workload {
    let shape = Shape { name: format!("{users}_users").leak(), users, body: Body::Note(0), ..Shape::USUAL };
    Box::leak(Box::new(Workload {
        edit: |file, _| file.set("flows", "stateMemory", "${STATE_MEMORY}"),
        ..TOTALS.on(Box::leak(Box::new(shape)), "totals_beyond_memory")
    }))
}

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
    tests: &[Drain, Latency],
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
    answers: Answers::Few { rows_from: |input| input.rows, check: timers::check },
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
    TOTALS_1M,
    TOTALS_5M,
    TOTALS_TO_POSTGRES,
    HANDLER,
    WINDOWED,
    TIMERS,
    velocity::<10>("velocity_10", &["velocity", "10"]),
    velocity::<1000>("velocity_1000", &["velocity", "1000"]),
    velocity::<100_000>("velocity_100000", &["velocity", "100000"]),
];

impl Workload {
    /// The same work on another input.
    const fn on(self, shape: &'static Shape, name: &'static str) -> Self {
        Self { name, variant_of: Some(self.name), shape, ..self }
    }

    /// The name of its file in `examples/`, and of its case in the peers.
    pub fn program(&self) -> &'static str {
        self.variant_of.unwrap_or(self.name)
    }
}

impl Answers {
    /// How many rows an input gives.
    pub fn rows_from(&self, input: &Input) -> u64 {
        match self {
            Self::PerPayment(answers) => answers.rows_from(0..input.rows, input.shape),
            Self::Few { rows_from, .. } => rows_from(input),
        }
    }

    /// How many of those come after the primer's.
    pub fn rows_after_primer(&self, input: &Input) -> u64 {
        match self {
            Self::PerPayment(answers) => answers.rows_from(input.primer..input.rows, input.shape),
            Self::Few { rows_from, .. } => rows_from(input) - rows_from(&Input::primer(input.shape, input.primer)),
        }
    }
}

fn all() -> impl Iterator<Item = &'static Workload> {
    ALL.iter().chain(untuned::ALL)
}

pub fn names() -> impl Iterator<Item = &'static str> {
    all().map(|workload| workload.name)
}

pub fn parser() -> impl TypedValueParser<Value = &'static Workload> {
    let find = |name: String| all().find(|workload| workload.name == name).ok_or("unknown workload");
    PossibleValuesParser::new(names()).try_map(find)
}
