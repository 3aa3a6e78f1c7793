//! Who may read. With a token, whoever gives it; without one, programs on this machine.

use std::net::{IpAddr, SocketAddr};

use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, HOST, WWW_AUTHENTICATE};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use secrecy::{ExposeSecret, SecretString};
use subtle::ConstantTimeEq;
use swiftwater_engine::{Error, Result};

pub const TOKEN_VARIABLE: &str = "SWIFTWATER_TOKEN";
const SHORTEST_TOKEN: usize = 16;

#[derive(Clone)]
pub enum Access {
    Loopback,
    Token(SecretString),
}

impl Access {
    pub fn new(address: SocketAddr, token: Option<SecretString>) -> Result<Self> {
        let help = format!("set `{TOKEN_VARIABLE}` to a secret, such as the output of `openssl rand -hex 16`");
        let Some(token) = token else {
            let error = Error::invalid(format!("other machines can reach {address}, so listening there needs a token"));
            return if address.ip().is_loopback() { Ok(Self::Loopback) } else { Err(error.with_help(help)) };
        };
        let text = token.expose_secret();
        if text.len() < SHORTEST_TOKEN || !text.bytes().all(|byte| byte.is_ascii_graphic()) {
            let rule = format!("the token must be at least {SHORTEST_TOKEN} ASCII characters, with no space");
            return Err(Error::invalid(rule).with_help(help));
        }
        Ok(Self::Token(token))
    }
}

/// Trimmed, since a secret that comes from a file tends to end in a line break.
pub fn token_from_environment() -> Option<SecretString> {
    let token = std::env::var_os(TOKEN_VARIABLE)?.to_string_lossy().trim().to_owned();
    (!token.is_empty()).then(|| token.into())
}

pub async fn guard(State(access): State<Access>, request: Request, next: Next) -> Response {
    match access {
        Access::Loopback if !names_loopback(request.headers()) => {
            let why = "Without a token, this server answers only as localhost or a loopback address.\n";
            (StatusCode::FORBIDDEN, why).into_response()
        }
        Access::Token(token) if !gives(request.headers(), &token) => {
            let why = "Give the token: as a bearer token, or as the password with any user name.\n";
            (StatusCode::UNAUTHORIZED, [(WWW_AUTHENTICATE, r#"Basic realm="Swiftwater""#)], why).into_response()
        }
        _ => next.run(request).await,
    }
}

/// A web page can point its own name at 127.0.0.1 and then read from here, but the browser still sends that name.
fn names_loopback(headers: &HeaderMap) -> bool {
    let authority = headers.get(HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    authority.is_some_and(|authority| {
        let host = authority.host().trim_matches(['[', ']']);
        host.eq_ignore_ascii_case("localhost") || host.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
    })
}

fn gives(headers: &HeaderMap, token: &SecretString) -> bool {
    offered_token(headers).is_some_and(|offered| offered.as_bytes().ct_eq(token.expose_secret().as_bytes()).into())
}

/// Browsers ask their user for a password by themselves, so the token is never in a URL or in the page.
fn offered_token(headers: &HeaderMap) -> Option<String> {
    let (scheme, value) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    match scheme.to_ascii_lowercase().as_str() {
        "bearer" => Some(value.trim().to_owned()),
        "basic" => {
            let pair = String::from_utf8(BASE64_STANDARD.decode(value.trim()).ok()?).ok()?;
            Some(pair.split_once(':')?.1.to_owned())
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_goes_without_a_token() {
        let is_allowed = |address: &str, token: Option<&str>| {
            Access::new(address.parse().unwrap(), token.map(SecretString::from)).is_ok()
        };
        assert!(is_allowed("127.0.0.1:1", None) && is_allowed("[::1]:1", None));
        assert!(!is_allowed("0.0.0.0:1", None) && !is_allowed("[::]:1", None));
        assert!(is_allowed("0.0.0.0:1", Some("0123456789abcdef")) && !is_allowed("0.0.0.0:1", Some("short")));
    }
}
