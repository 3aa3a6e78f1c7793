//! What a pipeline shows of itself over HTTP: a dashboard, Prometheus metrics, probes and JSON.
//!
//! All of it is made from progress reports, which a [`Board`] gathers as a listener. A request reads the board and
//! never asks an actor, so it holds up no rows. `swiftwater report` fills the same board from a log.

mod access;
mod address;
mod board;
mod history;
mod metrics;
mod page;
mod server;

pub use access::{TOKEN_VARIABLE, token_from_environment};
pub use address::{USUAL_ADDRESS, parse_address};
pub use board::{Board, FlowView};
pub use page::standalone_page;
pub use server::{Server, ServerOptions};
