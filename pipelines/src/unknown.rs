//! The error for a name that nothing has.

use swiftwater_connectors::suggest;
use swiftwater_engine::Error;

/// `what` is the kind of thing that was looked for, and `known` are the names that there are.
pub fn unknown_name<'a>(what: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> Error {
    Error::invalid(format!("there is no {what} named `{name}`")).with_help(suggest(name, known))
}
