//! How rows are spelled outside the engine.
//!
//! A connector whose messages hold rows reads its `valueFormat` into a [`ReadFormat`] or a [`WriteFormat`], and needs
//! to know no more of JSON, Avro, Protobuf, CSV or Debezium. Every decoder fills the same `columns`, one message at a
//! time, and a bad message leaves no trace in them.

mod avro;
mod binary;
pub(crate) mod cells;
pub(crate) mod columns;
pub(crate) mod csv;
mod ddl;
mod debezium;
mod decode;
mod encode;
mod json;
mod malformed;
pub(crate) mod messages;
mod pattern;
mod protobuf;
mod registry;
pub(crate) mod scalars;
mod spelling;
#[cfg(test)]
mod tests;
pub(crate) mod text;
mod wire;

pub(crate) use ddl::parse_sized_columns;
pub use ddl::{parse_schema, timestamp_type, type_name};
pub use decode::{Pushed, ReadFormat, ValueDecoder};
pub use encode::{Encoded, ValueEncoder, WriteFormat};
pub use json::{JsonDecoder, JsonEncoder, JsonSample, JsonValues, ProposedColumn, json_values};
pub use malformed::Malformed;
pub use pattern::to_strftime;
pub(crate) use spelling::Spelling;
use swiftwater_engine::Error;
pub use text::read_text;

use crate::{OptionReader, suggest};

#[derive(Clone, Copy, PartialEq, Eq)]
enum ValueFormat {
    Json,
    Avro,
    Protobuf,
    Csv,
    Debezium,
}

impl ValueFormat {
    const ALL: [(&str, Self); 5] = [
        ("json", Self::Json),
        ("avro", Self::Avro),
        ("protobuf", Self::Protobuf),
        ("csv", Self::Csv),
        ("debezium", Self::Debezium),
    ];

    /// `None` for raw bytes. A wrong name is reported, and the other options are then checked as JSON's.
    fn read(options: &mut OptionReader) -> Option<Self> {
        let name = options.text("valueFormat")?;
        let found = Self::ALL.iter().find(|(known, _)| known.eq_ignore_ascii_case(name.trim()));
        Some(found.map(|&(_, format)| format).unwrap_or_else(|| {
            let help = format!("{}; leave it out for raw bytes", suggest(&name, Self::ALL.map(|(known, _)| known)));
            let error = Error::invalid(format!("option `valueFormat`: `{name}` is not supported"));
            options.fail(error.with_help(help).for_option("valueFormat"));
            Self::Json
        }))
    }
}

/// A format that lacks an option.
fn needs(what: &str) -> Error {
    Error::invalid(format!("option `valueFormat` needs {what}")).for_option("valueFormat")
}

/// Tells an option that is absent, `Some(None)`, from one that is wrong and has been reported.
fn given<T>(
    options: &mut OptionReader,
    name: &'static str,
    parse: impl FnOnce(&str) -> swiftwater_engine::Result<T>,
) -> Option<Option<T>> {
    let mut is_set = false;
    let parsed = options.parsed(name, |text| {
        is_set = true;
        parse(text)
    });
    if is_set { parsed.map(Some) } else { Some(None) }
}
