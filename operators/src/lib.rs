//! Swiftwater's stream operators, one to a module.
//!
//! Each is an [`OperatorPlan`](swiftwater_engine::OperatorPlan) made from DataFusion expressions that were compiled
//! once. None builds a DataFusion plan for a batch.

mod agenda;
mod aggregate;
pub mod async_map;
mod distinct;
mod error;
mod event_time;
mod expectation;
mod filter;
pub mod functions;
pub mod handler;
mod isolate;
mod join;
mod project;
mod saved;
mod stateless;
mod stream_join;
pub mod typed;
pub mod udf;
mod unnest;
mod unwanted;

pub use aggregate::{Aggregate, AggregateCall, AggregateOutput, Emit, Extent, WindowShape, Windows};
pub use distinct::Distinct;
pub use error::{from_datafusion, into_datafusion};
pub use expectation::{Expectation, OnViolation};
pub use filter::Filter;
pub use join::{BroadcastJoin, JoinKind, JoinRules, PairCondition, RowByRow, RowStep, TableSide};
pub use project::Project;
pub use stateless::{Stateless, Transform};
pub use stream_join::{StreamJoin, StreamSide};
pub use unnest::{Unnest, Unnested};
pub use unwanted::Unwanted;

/// The most rows in a batch from an operator that makes many rows of one.
const MAX_OUTPUT_ROWS: usize = 8192;
