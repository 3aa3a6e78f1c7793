//! What the command line writes for people. Unlike `println!`, none of it panics when the reader has gone.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};

use swiftwater_engine::{Error, Result};

pub(super) use crate::stderr::note;

/// Writes a command's result to standard output. A reader that has seen enough, such as `head`, is no failure.
pub(super) fn print(text: impl Display) -> Result<()> {
    try_print(text).map(drop)
}

/// The same, and says whether there still is a reader.
pub(super) fn try_print(text: impl Display) -> Result<bool> {
    match writeln!(io::stdout(), "{text}") {
        Ok(()) => Ok(true),
        Err(cause) if cause.kind() == ErrorKind::BrokenPipe => Ok(false),
        Err(cause) => Err(Error::external(format!("cannot write to standard output: {cause}"))),
    }
}

/// For text that came in a message, whose control characters a terminal would obey.
pub(super) fn harmless(text: impl Display) -> String {
    text.to_string().replace(|c: char| c.is_control() && c != '\n', "\u{fffd}")
}
