//! Swiftwater is a stream processing engine for work that must react in milliseconds.
//!
//! A [`Pipeline`] reads [`Stream`]s and [`StaticTable`]s from [`connectors`]. Steps such as `filter`, `join` and
//! `group_by`, or SQL, make new streams of them. A [`Flow`] writes a stream to a sink. [`Pipeline::run`] runs the
//! flows until a signal; [`Pipeline::start`] returns handles instead. The `examples` folder has whole programs.
//!
//! ```no_run
//! use swiftwater::prelude::*;
//!
//! #[tokio::main]
//! async fn main() -> swiftwater::Result<()> {
//!     let mut pipeline = Pipeline::new("payments").storage("checkpoints");
//!
//!     let merchants = pipeline.read(Csv::new("merchants.csv")).await?;
//!     let totals = pipeline
//!         .read_stream(Kafka::new("localhost:9092").subscribe("payments").json("user_id STRING, merchant_id BIGINT, amount BIGINT"))?
//!         .filter("amount > 0")?
//!         .join(broadcast(merchants), ["merchant_id"])?
//!         .group_by(["user_id", "category"])
//!         .agg(["count(*) AS n", "sum(amount) AS total"])?;
//!
//!     pipeline.create_sink("totals", Lakebase::endpoint("shop.production").table("public.totals").upsert_key(["user_id", "category"]))?;
//!     pipeline.update_flow("totals_by_user", "totals", totals).trigger(Trigger::real_time("10 seconds")?);
//!     pipeline.on_progress(|p| println!("{}: p99 {} ms", p.name, p.latencies.e2e.p99));
//!
//!     pipeline.run().await // until Ctrl-C; `start()` returns handles instead
//! }
//! ```
//!
//! Both the steps and SQL (`frame`, `dialect`) make a DataFusion logical plan. The `planner` turns that into stages,
//! and `pipeline` hands those to the engine with their sinks and checkpoint folders.

pub mod cli;
pub mod conformance;
pub mod custom;
mod dialect;
mod file;
mod frame;
mod monitor;
mod pipeline;
mod planner;
mod registry;
mod stack;
pub mod state;
mod stderr;
pub mod testing;
mod unknown;

pub use arrow;
pub use datafusion;
pub use frame::{
    Bounded, Broadcast, Expression, Frame, Grouped, JoinOn, JoinWith, Span, StaticTable, Stream, Unbounded, Watermark,
    broadcast, col, from_json, to_json,
};
pub use pipeline::{
    BadRowPreview, ClusterCopy, ClusterOptions, Flow, Pipeline, Preview, PreviewOptions, RunOptions, Running,
};
pub use registry::{Connector, Format};
pub use swiftwater_connectors as connectors;
/// The runtime. [`custom`] gathers what a connector of your own needs of it.
pub use swiftwater_engine as engine;
pub use swiftwater_engine::{
    Delivery, Error, ErrorKind, FlowHandle, FlowStatus, OnBadRow, Result, SaveMode, Trigger, Written,
    dead_letter_schema, progress,
};
pub use swiftwater_operators::async_map::AsyncMap;
pub use swiftwater_operators::handler::{
    Context, Handler, InitialState, ListState, MapState, StateVariable, Timer, ValueState, Variable, Variables,
};
pub use swiftwater_operators::typed::{Outcome, Timestamp};
pub use swiftwater_operators::udf;

/// An environment variable, like `${NAME}` in a pipeline file. The error names it, and never shows its value.
pub fn env(name: &str) -> Result<String> {
    std::env::var(name).map_err(|cause| {
        let problem = if cause == std::env::VarError::NotPresent { "is not set" } else { "is not UTF-8" };
        Error::invalid(format!("the environment variable `{name}` {problem}"))
    })
}

/// What most pipelines need: `use swiftwater::prelude::*`.
pub mod prelude {
    pub use datafusion::logical_expr::{Expr, lit};

    #[cfg(feature = "adbc")]
    pub use crate::connectors::adbc::{Adbc, BigQuery, Snowflake};
    pub use crate::connectors::delta::{Delta, DeltaMerge};
    pub use crate::connectors::feed::Feed;
    pub use crate::connectors::files::{Csv, Json, Parquet};
    pub use crate::connectors::http::Http;
    pub use crate::connectors::kafka::Kafka;
    pub use crate::connectors::kinesis::Kinesis;
    pub use crate::connectors::local::{
        Console, Foreach, ForeachBatch, MemorySink, MemorySource, MemoryTable, MicroBatch, Rate,
    };
    #[cfg(feature = "mysql")]
    pub use crate::connectors::mysql::MySql;
    pub use crate::connectors::postgres::{Lakebase, Postgres, PostgresChanges, Redshift};
    #[cfg(feature = "sqlserver")]
    pub use crate::connectors::sqlserver::{SqlServer, Synapse};
    pub use crate::progress::{FlowEvent, Listener, Progress};
    pub use crate::udf::{row_udf, vectorised_udf};
    pub use crate::{
        AsyncMap, ClusterOptions, Context, Delivery, Flow, FlowHandle, Handler, InitialState, ListState, MapState,
        OnBadRow, Outcome, Pipeline, RunOptions, Running, SaveMode, StaticTable, Stream, Timer, Timestamp, Trigger,
        ValueState, Watermark, broadcast, col, from_json, to_json,
    };
}

/// jemalloc also replaces `malloc`, where librdkafka spends much of its time. It is set here, not in the binary, so
/// that users' programs are as fast.
#[cfg(feature = "jemalloc")]
#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;
