//! Swiftwater's stream operators, one to a module.
//!
//! Each is an [`OperatorPlan`](swiftwater_engine::OperatorPlan) made from DataFusion expressions that were compiled
//! once. None builds a DataFusion plan for a batch.

mod error;
mod filter;
pub mod functions;
mod isolate;
mod project;
mod stateless;

pub use error::{from_datafusion, into_datafusion};
pub use filter::{Filter, Unwanted};
pub use project::Project;
pub use stateless::{Stateless, Transform};
