//! One error type for the whole product: what happened, where, and what to do about it.

use std::fmt;

use arrow::error::ArrowError;
use tokio::task::JoinError;

use crate::secrets::mask;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Whose fault an error is, which decides whether trying again can help.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The pipeline's definition is wrong: an option, a query, a schema.
    Invalid,
    /// One row could not be decoded, computed or stored.
    BadRow,
    /// Another system did not answer, or the checkpoint's disk failed. A flow with storage is restarted.
    Unavailable,
    /// Another system refused, or lost what the flow needs. Someone has to act.
    External,
    /// The checkpoint is damaged, in use, taken over, or does not fit the flow.
    Checkpoint,
    /// A panic or a broken invariant, in user code or in ours.
    Internal,
}

#[derive(Clone, PartialEq, Eq)]
pub struct Error(Box<Details>);

#[derive(Clone, PartialEq, Eq)]
struct Details {
    kind: ErrorKind,
    message: String,
    help: Option<String>,
    option: Option<String>,
    others: Vec<Error>,
}

impl Error {
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self(Box::new(Details { kind, message: mask(message), help: None, option: None, others: Vec::new() }))
    }

    pub fn invalid(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub fn unavailable(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Unavailable, message)
    }

    pub fn external(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::External, message)
    }

    pub fn checkpoint(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Checkpoint, message)
    }

    pub fn internal(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Internal, message)
    }

    /// Describes what `catch_unwind` caught.
    pub fn from_panic(panic: Box<dyn std::any::Any + Send>) -> Self {
        let text = panic.downcast_ref::<&str>().copied().or(panic.downcast_ref::<String>().map(String::as_str));
        Self::internal(format!("panicked: {}", text.unwrap_or("no message")))
    }

    /// Describes a tokio task that panicked or was cancelled.
    pub fn from_task(error: JoinError) -> Self {
        error.try_into_panic().map_or_else(Self::internal, Self::from_panic)
    }

    /// Fails with all of `errors` at once, so that users can mend their mistakes in one go.
    pub fn all(errors: impl IntoIterator<Item = Error>) -> Result<()> {
        let mut errors = errors.into_iter().flat_map(Error::into_parts);
        let Some(mut first) = errors.next() else { return Ok(()) };
        first.0.others = errors.collect();
        Err(first)
    }

    /// The single errors that [`Error::all`] joined.
    pub fn into_parts(mut self) -> Vec<Error> {
        let others = std::mem::take(&mut self.0.others);
        std::iter::once(self).chain(others).collect()
    }

    /// Says what the user can do next.
    pub fn with_help(mut self, help: impl fmt::Display) -> Self {
        self.0.help = Some(mask(help));
        self
    }

    /// Blames an option, so that a pipeline file can point at its line.
    pub fn for_option(mut self, name: impl Into<String>) -> Self {
        self.0.option = Some(name.into());
        self
    }

    /// Puts the place where it happened in front of the message.
    pub fn context(mut self, place: impl fmt::Display) -> Self {
        let place = mask(place);
        self.0.message = format!("{place}: {}", self.0.message);
        self.0.others = std::mem::take(&mut self.0.others).into_iter().map(|other| other.context(&place)).collect();
        self
    }

    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    pub fn message(&self) -> &str {
        &self.0.message
    }

    pub fn help(&self) -> Option<&str> {
        self.0.help.as_deref()
    }

    pub fn option(&self) -> Option<&str> {
        self.0.option.as_deref()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.message())?;
        if let Some(help) = self.help() {
            write!(f, "\n  help: {help}")?;
        }
        self.0.others.iter().try_for_each(|other| write!(f, "\n{other}"))
    }
}

/// The same as `Display`, because this is what a `main` that returns the error prints.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        Self::internal(error)
    }
}
