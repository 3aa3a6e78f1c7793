//! How rows are spelled outside the engine: schemas as text, and JSON.

mod ddl;
mod json;
pub(crate) mod scalars;
pub(crate) mod text;

pub use ddl::{parse_schema, parse_type, timestamp_type, type_name};
pub use json::{JsonDecoder, JsonEncoder, JsonRows, JsonSample, JsonValues, Malformed, ProposedColumn, json_values};
pub use text::read_text;
