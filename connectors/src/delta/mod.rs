//! Delta tables, in a local folder or an object store.
//!
//! The Delta kernel reads a table's log and its files, and works out its checkpoints. A [`Table`] keeps what it
//! learnt, and from then on reads and writes one commit at a time, so neither costs more as the log grows.
//!
//! [`Place`], [`Table`] and [`DataFiles`] block. Call them on a thread of their own, or through [`off_the_runtime`].

mod actions;
mod commit;
pub(crate) mod files;
mod history;
mod kernel;
mod lookup;
mod merge;
mod options;
mod place;
mod scan;
mod schema;
mod sink;
mod source;
mod table;
mod upkeep;

pub use actions::DataFile;
pub use commit::{Commit, Outcome};
pub use files::DataFiles;
pub use merge::DeltaMerge;
pub use options::Delta;
pub use place::{Place, off_the_runtime};
pub use table::{Layout, Table};
