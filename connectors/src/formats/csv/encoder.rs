//! A row as one CSV record, with no line break after it. Values are spelled as in JSON.

use std::sync::Arc;

use arrow::array::{ArrayRef, new_empty_array};
use arrow::datatypes::{DataType, Fields, TimeUnit};
use swiftwater_engine::Result;

use super::{Dialect, check_flat};
use crate::formats::cells::{Cells, in_column};
use crate::formats::columns::Scalar;
use crate::formats::encode::{Encode, Output};
use crate::formats::json::write;
use crate::formats::{Malformed, Spelling};

pub(in crate::formats) struct CsvEncoder {
    fields: Fields,
    dialect: Dialect,
    spelling: Arc<Spelling>,
}

impl CsvEncoder {
    pub fn new(fields: &Fields, dialect: &Dialect, spelling: &Arc<Spelling>) -> Result<Self> {
        check_flat(fields)?;
        for field in fields {
            Cells::rows(&[new_empty_array(field.data_type())]).map_err(in_column(field.name()))?;
        }
        Ok(Self { fields: fields.clone(), dialect: dialect.clone(), spelling: spelling.clone() })
    }

    /// `scratch` holds the text of a value that has none of its own.
    fn text<'a>(&self, value: Scalar<'a>, column: &DataType, scratch: &'a mut Vec<u8>) -> Option<&'a str> {
        scratch.clear();
        match value {
            Scalar::Text(text) => return Some(text),
            Scalar::Bytes(bytes) => return str::from_utf8(bytes).ok(),
            Scalar::Boolean(value) => return Some(if value { "true" } else { "false" }),
            Scalar::Integer(value) => write::integer(value, scratch),
            Scalar::Float(value) if *column == DataType::Float32 => write::float(value as f32, scratch),
            Scalar::Float(value) => write::float(value, scratch),
            Scalar::Decimal(value, scale) => write::decimal(value, scale as usize, scratch),
            Scalar::Date(days) => write::spelled_date(days, &self.spelling, scratch),
            Scalar::Timestamp(micros) => {
                let zoned = matches!(column, DataType::Timestamp(_, Some(_)));
                write::spelled_timestamp(micros, TimeUnit::Microsecond, zoned, &self.spelling, scratch)
            }
        }
        str::from_utf8(scratch).ok().map(|json| json.trim_matches('"'))
    }

    /// Quotes whatever would otherwise read back as something else.
    fn write_cell(&self, text: &str, out: &mut Vec<u8>) {
        let Dialect { quote, escape, .. } = self.dialect;
        let specials = [self.dialect.separator(), quote, b'\r', b'\n'];
        let is_plain = self.dialect.value(text) == Some(text) && !text.starts_with('\u{feff}');
        if is_plain && !text.bytes().any(|byte| specials.contains(&byte)) {
            return out.extend_from_slice(text.as_bytes());
        }
        out.push(quote);
        for byte in text.bytes() {
            if byte == quote || Some(byte) == escape {
                out.push(escape.unwrap_or(quote));
            }
            out.push(byte);
        }
        out.push(quote);
    }
}

impl Encode for CsvEncoder {
    fn encode(&self, columns: &[ArrayRef], output: &mut Output) -> Result<()> {
        let (rows, mut scratch) = (Cells::rows(columns)?, Vec::new());
        output.fill(|row, out| {
            for (position, (cells, field)) in rows.children.iter().zip(&self.fields).enumerate() {
                if position > 0 {
                    out.push(self.dialect.separator());
                }
                let Some(value) = cells.scalar(row).filter(|_| !cells.is_null(row)) else {
                    out.extend(self.dialect.null_value.iter().flat_map(|text| text.bytes()));
                    continue;
                };
                let not_text = || Malformed::new("it is not text in UTF-8").in_field(field.name());
                self.write_cell(self.text(value, field.data_type(), &mut scratch).ok_or_else(not_text)?, out);
            }
            Ok(())
        })
    }
}
