//! Sorts failures by what can be done about them.

use std::error::Error as StdError;
use std::io;
use std::time::Duration;

use swiftwater_engine::{Error, ErrorKind};

use crate::net::{causes, transport_error};

pub type Attempt<T> = Result<T, Failure>;

#[derive(Debug)]
pub struct Failure {
    pub remedy: Remedy,
    pub error: Error,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Remedy {
    /// Try again on a new connection, for as long as the patience lasts.
    Retry,
    /// Poolers and proxies use these codes for their own faults, but so do faults that last.
    RetryBriefly,
    NewCredential,
    /// A named statement went missing or clashed, so there is a pooler.
    UnnamedStatements,
    /// Something in the rows is at fault, if the call carried any.
    FindRow,
    GiveUp,
}

impl Remedy {
    fn of(sqlstate: &str) -> Self {
        match sqlstate {
            "57014" | "08P01" | "XX000" => Self::RetryBriefly,
            "40001" | "40003" | "40P01" | "55P03" | "57P01" | "57P02" | "57P03" | "57P05" | "25P03" | "25P04"
            | "25006" | "53000" | "53200" | "53300" => Self::Retry,
            "28P01" | "28000" => Self::NewCredential,
            "26000" | "42P05" => Self::UnnamedStatements,
            "54000" => Self::FindRow,
            _ => match sqlstate.get(..2) {
                Some("08") => Self::Retry,
                // One key twice, a bad value, a broken constraint, or an exception that a trigger raised.
                Some("21" | "22" | "23" | "P0") => Self::FindRow,
                _ => Self::GiveUp,
            },
        }
    }

    pub fn most_retries(self) -> usize {
        match self {
            Self::Retry => usize::MAX,
            Self::RetryBriefly => 10,
            Self::NewCredential | Self::UnnamedStatements => 1,
            Self::FindRow | Self::GiveUp => 0,
        }
    }
}

impl Failure {
    pub fn transient(message: impl std::fmt::Display) -> Self {
        Self { remedy: Remedy::Retry, error: Error::unavailable(message) }
    }

    pub fn timed_out(after: Duration) -> Self {
        Self::transient(format!("the server did not answer within {after:?}"))
    }

    /// For an error that the server sent.
    pub fn answered(sqlstate: &str, message: &str, detail: Option<&str>) -> Self {
        let text = spell(sqlstate, message, detail);
        match Remedy::of(sqlstate) {
            remedy @ (Remedy::Retry | Remedy::RetryBriefly) => Self { remedy, error: Error::unavailable(text) },
            remedy => Self { remedy, error: Error::external(text) },
        }
    }

    /// For a failure that the other side did not explain.
    pub fn of_transport(error: &(dyn StdError + 'static), transient: bool) -> Self {
        Self::of_kind(transport_error(error, transient))
    }

    /// Worth another try if the other side was away.
    pub fn of_kind(error: Error) -> Self {
        Self { remedy: if error.kind() == ErrorKind::Unavailable { Remedy::Retry } else { Remedy::GiveUp }, error }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { remedy: Remedy::GiveUp, error }
    }
}

impl From<tokio_postgres::Error> for Failure {
    fn from(error: tokio_postgres::Error) -> Self {
        let Some(answer) = error.as_db_error() else {
            let broken = error.is_closed() || causes(&error).any(|cause| cause.is::<io::Error>());
            return Self::of_transport(&error, broken);
        };
        Self::answered(answer.code().code(), answer.message(), answer.detail())
    }
}

/// The server quotes values in full, however long they are.
fn spell(sqlstate: &str, message: &str, detail: Option<&str>) -> String {
    let shorten = |text: &str| match text.char_indices().nth(300) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.replace('\n', " "),
    };
    let mut text = format!("{} (SQLSTATE {sqlstate})", shorten(message));
    text.extend(detail.map(|detail| format!(": {}", shorten(detail))));
    text
}
