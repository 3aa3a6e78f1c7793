//! `transform_with_state`: the user's code, called once a row with its key's state and timers.
//!
//! A call is a small transaction. Each change to state or timers notes how to undo itself, and what is emitted waits
//! in a buffer, so a call that returns an error leaves no trace but its bad row.
//!
//! State stays as Rust values, in one column for each [variable](state). It becomes bytes only for a checkpoint.

mod context;
mod initial;
mod operator;
mod plan;
mod saved;
mod state;
mod store;
mod tables;
mod timers;

pub use context::Context;
pub use initial::InitialRows;
pub use plan::HandlerPlan;
use serde::Serialize;
use serde::de::DeserializeOwned;
pub use state::{ListState, MapState, StateVariable, ValueState, Variable, Variables};
pub use timers::Timer;

use crate::typed::Outcome;

/// Code that runs for each row of a grouped stream, with state and timers of the row's key.
///
/// One value serves all of a flow's actors, so its fields are settings. Whatever changes belongs in
/// [`Handler::State`]. Calls run on the engine's threads and must not block. A panic fails the flow.
pub trait Handler: Send + Sync + Sized + 'static {
    /// The value of the one grouping column, or a tuple or struct of several.
    type Key: DeserializeOwned;
    /// A struct with a field for each column that the handler reads.
    type Input: DeserializeOwned;
    /// A struct, whose fields become columns. They are found through its `Deserialize`.
    type Output: Serialize + DeserializeOwned + Send;
    /// A [`ValueState`], [`ListState`] or [`MapState`], or a tuple of them.
    type State: Variables;

    /// The stream's event-time column, if the handler uses event time. It may then set event-time timers, and rows
    /// before the watermark are late and never reach it.
    const EVENT_TIME: Option<&'static str> = None;

    /// Saved state that may be discarded: a variable that is gone, as `"name"`, or a field, as `"name.field"`.
    const DROPPED: &'static [&'static str] = &[];

    /// Names the variables and gives them their TTLs.
    fn state(&self) -> Self::State;

    /// An error undoes all that the call has done, and makes the row a bad row.
    fn on_row(&self, row: Self::Input, state: &mut Self::State, cx: &mut Context<Self>) -> Outcome;

    /// Called once for each timer that is due. An error is treated as in [`Handler::on_row`]; the timer is spent.
    fn on_timer(&self, _timer: Timer, _state: &mut Self::State, _cx: &mut Context<Self>) -> Outcome {
        Err("a timer is due, but the handler has no `on_timer`".into())
    }
}

/// A handler that can take its first state from a table.
pub trait InitialState: Handler {
    /// A struct with a field for each column of the table that it reads.
    type Row: DeserializeOwned;

    /// Called for each row of the table before any row of the stream, and never again once a checkpoint holds the
    /// result. An error keeps the flow from starting.
    fn on_initial_row(&self, row: Self::Row, state: &mut Self::State, cx: &mut Context<Self>) -> Outcome;
}
