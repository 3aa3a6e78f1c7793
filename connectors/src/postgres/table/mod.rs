//! The target table: what it is, whether a stream fits it, and the SQL that writes to it.

mod catalog;
mod keys;
mod layout;
mod names;
mod sql;
mod types;

pub use catalog::{check_creatable, ensure, inspect};
pub use keys::Keys;
pub use layout::Layout;
pub use names::{LONGEST_NAME, TableName, check_length, check_new_column, quote};
pub use sql::{definition, delete_and_insert, insert, label};
pub use types::{BaseType, Kind, Wire};
