//! Programs with no engine in them, which show what the broker and the database allow. Each runs as a process of its
//! own, until it is killed, and is measured like any engine.

mod bare;
mod relay;

pub use bare::Bare;
pub use relay::Relay;
