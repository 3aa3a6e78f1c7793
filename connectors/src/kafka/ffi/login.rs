//! Answers librdkafka's calls for an `OAUTHBEARER` token. They come on its background thread, so they may block, and
//! are served whether or not anybody polls the client.

use std::ffi::{CString, c_char, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;
use std::sync::Arc;

use rdkafka::{ClientContext, bindings as rd};
use secrecy::ExposeSecret;
use swiftwater_engine::{Error, Result};

use super::{Code, text_at};
use crate::kafka::login::{Token, Tokens};

/// The `rdkafka` crate makes a client's context the opaque value of its callbacks, and frees it after the client.
pub(super) struct Login(pub Option<Arc<Tokens>>);

impl ClientContext for Login {}

/// # Safety
/// `client` is alive, and `login` is its context.
pub(super) unsafe extern "C" fn refresh_token(client: *mut rd::rd_kafka_t, _: *const c_char, login: *mut c_void) {
    // SAFETY: the caller's promise.
    let Login(Some(tokens)) = (unsafe { &*login.cast::<Login>() }) else { return };
    let token = catch_unwind(AssertUnwindSafe(|| tokens.issue())).map_err(Error::from_panic).flatten();
    // SAFETY: likewise.
    if let Err(error) = token.and_then(|token| unsafe { set_token(client, &token) }) {
        let reason = CString::new(error.message().replace('\0', " ")).unwrap_or_default();
        // SAFETY: likewise, and the text is copied. librdkafka reports it, and asks again after ten seconds.
        unsafe { rd::rd_kafka_oauthbearer_set_token_failure(client, reason.as_ptr()) };
    }
}

/// # Safety
/// `client` is alive.
unsafe fn set_token(client: *mut rd::rd_kafka_t, token: &Token) -> Result<()> {
    let value = CString::new(token.value.expose_secret()).map_err(|_| Error::external("the token holds a NUL"))?;
    let (expiry, principal, mut problem) = (token.expiry.timestamp_millis(), c"swiftwater".as_ptr(), [0; 256]);
    // SAFETY: the texts are copied, and `problem` has the room that it is said to have.
    unsafe {
        let (text, room) = (problem.as_mut_ptr(), problem.len());
        match rd::rd_kafka_oauthbearer_set_token(
            client,
            value.as_ptr(),
            expiry,
            principal,
            ptr::null_mut(),
            0,
            text,
            room,
        )
        .into()
        {
            Code::NoError => Ok(()),
            _ => Err(Error::external(text_at(text))),
        }
    }
}
