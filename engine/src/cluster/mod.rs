//! One flow in many processes, with no consensus, membership or transport of our own.
//!
//! The plan is cut into [parts](parts) wherever rows are shuffled by key, and the partitions and keys are dealt into a
//! fixed number of [`Share`]s. One part of one share is a task, and a task is an ordinary flow: it has a checkpoint, an
//! owner, a supervisor and, if it needs one, a marker. The [`Bus`] hands the shares to the copies, and carries the
//! [shuffles](shuffle) between parts.
//!
//! Nothing rests on the bus giving a share to one copy at a time. Whoever claims a task's checkpoint fences the rest.

mod bus;
mod description;
mod dissolution;
mod flow;
mod founding;
mod keeper;
mod lease;
mod member;
mod obstacles;
mod parts;
mod planning;
pub(crate) mod shuffle;
mod task;
mod topics;

pub use bus::{Bus, Membership, Shares};
pub(crate) use dissolution::Remains;
pub use flow::{ClusterFlow, Sinks};
pub use lease::Contact;
pub(crate) use lease::Lease;
pub use member::Member;
pub use task::{ClusterTask, Share};
pub use topics::{START_ANEW, TOPIC_PREFIX};
