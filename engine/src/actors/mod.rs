//! The actors that move a flow's rows, and the lanes between them.
//!
//! Rows, watermarks and barriers travel in lanes. Orders from the flow's coordinator travel in actix mailboxes, so they pass
//! a full lane.

pub mod activity;
pub mod arbiters;
pub mod bad_rows;
pub mod barrier;
pub mod chain;
pub mod detach;
pub mod lane;
pub mod ledger;
pub mod operator_task;
pub mod outlet;
mod pace;
pub mod partition_watermarks;
pub mod sink_queue;
pub mod sink_task;
pub mod source_task;
pub mod worker;
