//! Turns a DataFusion logical plan into the stages of a flow.
//!
//! 1. [`rewrite`] swaps in checked arithmetic and a clock that moves.
//! 2. [`optimize`] runs those of DataFusion's rules that are right for a stream. It hides each stateful node from
//!    them, so that what is saved in a checkpoint never depends on the steps around it.
//! 3. [`lower`] has one file for each kind of node. Each adds steps to a [`Stream`](stream::Stream), or refuses.
//! 4. A [`Query`] fits the result to its sink.

mod event_time;
mod lineage;
mod lower;
mod materialize;
mod optimize;
mod providers;
mod pushdown;
mod query;
mod replay;
mod rewrite;
mod spelling;
mod stream;
mod user_step;
mod walk;
mod watermark;

pub use lower::Verdict;
pub use materialize::{definition, obstacle_to_increments, over_no_rows, over_whole_tables};
pub use providers::{Input, Rows, stream_provider, table_provider};
pub use query::{FlowTerms, OutputMode, Query, plan_query};
pub use rewrite::configure;
pub use user_step::{UserCode, UserStep};
pub use watermark::WatermarkNode;
