//! Rows as the user's own serde types.
//!
//! The columns of a type are found without a value of it, by [tracing](shape) what its `Deserialize` asks for. That
//! gives an output its schema, and lets a mismatched input be reported before any row is read.

mod fit;
mod reader;
mod shape;
mod timestamp;
mod writer;

pub use reader::{RowReader, Rows};
pub use timestamp::Timestamp;
pub use writer::RowWriter;
pub(crate) use writer::column_of;

/// What user code returns. `?` takes any error, and `Err("why".into())` makes one.
pub type Outcome<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// An error with its causes, which often say more than it does.
pub(crate) fn explain(error: &(dyn std::error::Error + 'static)) -> String {
    let causes = std::iter::successors(error.source(), |cause| cause.source()).map(ToString::to_string);
    causes.fold(error.to_string(), |all, cause| if all.contains(&cause) { all } else { format!("{all}: {cause}") })
}

/// A type's name without its module paths, for messages.
pub(crate) fn name_of<T>() -> String {
    let parts = std::any::type_name::<T>().split_inclusive(['<', '(', ' ']);
    parts.filter_map(|part| part.rsplit("::").next()).collect()
}

fn reason_of(error: serde_arrow::Error) -> String {
    error.to_string().trim_start_matches("Error: ").to_owned()
}

#[cfg(test)]
mod tests;
