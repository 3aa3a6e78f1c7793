//! A flow's checkpoint, in a local folder or an object store.
//!
//! It is one numbered manifest and the state files that the manifest names. State files are written first and never
//! change, so creating the next manifest is the one step that commits a checkpoint.
//!
//! Each `fail_point!` here and in the sinks names a step at which the fault suite kills or pauses the process. Those
//! named `broken.*` let it break the protocol, to show that its checker notices. All are empty in a user's build.

mod backend;
mod bucket;
mod compaction;
mod files;
mod folder;
mod location;
mod manifest;
mod merging;
mod ownership;
mod recovery;
mod seed;
mod snapshot;
mod store;
mod task_place;

pub use bucket::client::from_environment as store_client;
pub use bucket::failure::of_request as store_failure;
pub use location::Location;
pub use manifest::{Checkpoint, Layout, Manifest};
pub use ownership::Claim;
pub use recovery::{adopt, check_fit, settle_with_sink};
pub use seed::Seed;
pub use snapshot::{OperatorSnapshot, Snapshot};
pub use store::Store;
pub use task_place::TaskPlace;

pub const START_AGAIN: &str = "start again with `--full-refresh`, which discards the saved positions and state";
