use std::fmt;

use arrow::datatypes::DataType;
use jiter::{JiterError, JiterErrorType, JsonErrorType};

use crate::formats::scalars::{excerpt, expectation};

/// Why a message could not be decoded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Malformed(Box<Details>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Details {
    /// Such as `.items[2].price`. It grows from the end, as the error leaves each value.
    path: String,
    problem: String,
}

impl Malformed {
    #[cold]
    pub(super) fn new(problem: impl Into<String>) -> Self {
        Self(Box::new(Details { path: String::new(), problem: problem.into() }))
    }

    #[cold]
    pub(super) fn mismatch(value: &[u8], data_type: &DataType) -> Self {
        let hint = match data_type {
            DataType::Timestamp(_, Some(_)) if value[0].is_ascii_digit() => {
                "; a whole number counts seconds, so read other units as BIGINT and convert them in SQL"
            }
            DataType::Binary => ", which is written in base64",
            numeric if (numeric.is_integer() || numeric.is_floating()) && value[0] == b'"' => {
                "; read a quoted number as STRING and CAST it"
            }
            _ => "",
        };
        Self::new(format!("{} does not fit {}{hint}", show(value), expectation(data_type)))
    }

    #[cold]
    pub(super) fn not_an_object(message: &[u8]) -> Self {
        match message.trim_ascii() {
            [] => Self::new("expected a JSON object, but the message is empty"),
            text => Self::new(format!("expected a JSON object, but found {}", show(text))),
        }
    }

    #[cold]
    pub(super) fn in_field(mut self, name: &str) -> Self {
        self.0.path.insert_str(0, &format!(".{name}"));
        self
    }

    #[cold]
    pub(super) fn in_element(mut self, index: usize) -> Self {
        self.0.path.insert_str(0, &format!("[{index}]"));
        self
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

impl fmt::Display for Malformed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(path) = self.0.path.strip_prefix('.') {
            write!(f, "field `{path}`: ")?;
        }
        f.write_str(&self.0.problem)
    }
}

impl std::error::Error for Malformed {}
