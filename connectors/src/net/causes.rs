//! Failures of a connection, which libraries tell as chains of causes.

use std::error::Error as StdError;
use std::{io, iter};

use swiftwater_engine::Error;

/// For a failure that the other side did not explain. A certificate that is wrong now will be wrong later.
pub fn transport_error(error: &(dyn StdError + 'static), transient: bool) -> Error {
    if is_tls_refusal(error) {
        let help = "check the server's certificate, and that its authority is trusted";
        Error::external(with_causes(error)).with_help(help)
    } else if transient {
        Error::unavailable(with_causes(error))
    } else {
        Error::external(with_causes(error))
    }
}

pub fn is_tls_refusal(error: &(dyn StdError + 'static)) -> bool {
    causes(error).any(|cause| cause.is::<rustls::Error>())
}

pub fn with_causes(error: &(dyn StdError + 'static)) -> String {
    let mut messages: Vec<_> = causes(error).map(ToString::to_string).collect();
    messages.dedup();
    messages.join(": ")
}

/// An I/O error's `source` skips the error that it wraps.
pub fn causes<'a>(error: &'a (dyn StdError + 'static)) -> impl Iterator<Item = &'a (dyn StdError + 'static)> {
    iter::successors(Some(error), |&error| match error.downcast_ref::<io::Error>() {
        Some(wrapper) => wrapper.get_ref().map(|inner| inner as _),
        None => error.source(),
    })
}
