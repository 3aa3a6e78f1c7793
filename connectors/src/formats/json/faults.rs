//! What is wrong with a JSON message, in words.

use arrow::datatypes::DataType;
use jiter::{JiterError, JiterErrorType, JsonErrorType};

use crate::formats::scalars::excerpt;
use crate::formats::spelling::Decimals;
use crate::formats::{Malformed, Spelling};

#[cold]
pub(super) fn mismatch(value: &[u8], data_type: &DataType, spelling: &Spelling) -> Malformed {
    let is_quoted = value[0] == b'"';
    let hint = match data_type {
        DataType::Timestamp(..) if value[0].is_ascii_digit() && spelling.unit.is_none() => {
            "; say what a number counts with `timestampUnit`"
        }
        DataType::Decimal128(..) if is_quoted && spelling.decimals == Decimals::Unknown => {
            "; the message has no `schema`, so set `decimalHandlingMode` as the connector has it"
        }
        DataType::Binary => ", which is written in base64",
        numeric if (numeric.is_integer() || numeric.is_floating()) && is_quoted => {
            "; read a quoted number as STRING and CAST it"
        }
        _ => "",
    };
    Malformed::new(format!("{} does not fit {}{hint}", show(value), spelling.expectation(data_type)))
}

#[cold]
pub(super) fn not_an_object(message: &[u8]) -> Malformed {
    match message.trim_ascii() {
        [] => Malformed::new("expected a JSON object, but the message is empty"),
        text => Malformed::new(format!("expected a JSON object, but found {}", show(text))),
    }
}

fn show(value: &[u8]) -> String {
    format!("`{}`", excerpt(&String::from_utf8_lossy(value)).replace(char::is_control, " "))
}

impl From<JiterError> for Malformed {
    #[cold]
    fn from(error: JiterError) -> Self {
        match error.error_type {
            JiterErrorType::JsonError(JsonErrorType::RecursionLimitExceeded) => {
                Self::new("values nest more than 200 deep")
            }
            problem => Self::new(format!("invalid JSON at byte {}: {problem}", error.index + 1)),
        }
    }
}
