//! CSV: the dialect that files and messages share, and one record to a message.

mod decoder;
mod encoder;

use arrow::datatypes::Fields;
pub(super) use decoder::CsvDecoder;
pub(super) use encoder::CsvEncoder;
use swiftwater_engine::{Error, Result};

use super::type_name;
use crate::OptionReader;

#[derive(Clone)]
pub(crate) struct Dialect {
    /// `None` if the user named none, so that another than the comma may be pointed out.
    pub separator: Option<u8>,
    pub quote: u8,
    pub escape: Option<u8>,
    pub null_value: Option<String>,
    pub trim_start: bool,
    pub trim_end: bool,
}

impl Dialect {
    pub(crate) fn read(options: &mut OptionReader) -> Self {
        let quote = options.parsed("quote", character).unwrap_or(b'"');
        Self {
            separator: options.parsed("sep", character).or(options.parsed("delimiter", character)),
            quote,
            escape: options.parsed("escape", character).filter(|&escape| escape != quote),
            null_value: options.text("nullValue"),
            trim_start: options.flag("ignoreLeadingWhiteSpace").unwrap_or(true),
            trim_end: options.flag("ignoreTrailingWhiteSpace").unwrap_or(true),
        }
    }

    pub(crate) fn separator(&self) -> u8 {
        self.separator.unwrap_or(b',')
    }

    /// `None` is null.
    pub(crate) fn value<'a>(&self, cell: &'a str) -> Option<&'a str> {
        let text = if self.trim_start { cell.trim_start() } else { cell };
        let text = if self.trim_end { text.trim_end() } else { text };
        (!text.is_empty() && Some(text) != self.null_value.as_deref()).then_some(text)
    }

    /// Whether a space comes before an opening quote, which then would not open anything.
    pub(crate) fn is_quoted_late(&self, cell: &str) -> bool {
        self.trim_start && cell.starts_with(' ') && cell.trim_start().starts_with(char::from(self.quote))
    }
}

pub(crate) fn character(text: &str) -> Result<u8> {
    match text.as_bytes() {
        br"\t" => Ok(b'\t'),
        &[byte] if !b"\0\r\n".contains(&byte) => Ok(byte),
        _ => Err(Error::invalid(format!("`{text}` is not one ASCII character"))),
    }
}

pub(crate) fn check_flat(fields: &Fields) -> Result<()> {
    let Some(field) = fields.iter().find(|field| field.data_type().is_nested()) else { return Ok(()) };
    let problem = format!("column `{}`: CSV cannot hold {}", field.name(), type_name(field.data_type()));
    Err(Error::invalid(problem).with_help("make it a STRING of JSON, with `from_json` or `to_json`"))
}
