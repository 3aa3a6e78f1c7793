//! What every caller of a web service needs: a client that keeps secrets to one host, answers of a bounded size,
//! retries, and tokens that expire.

mod causes;
mod exchange;
mod lease;
mod oauth;

pub use causes::{causes, is_tls_refusal, transport_error, with_causes};
pub use exchange::{Answer, exchange, is_transient, retrying};
pub use lease::{Grant, Lease};
pub use oauth::OAuthClient;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, PercentEncode, utf8_percent_encode};
use reqwest::redirect::Policy;
use reqwest::{Client, ClientBuilder};
use swiftwater_engine::{Error, Result};
use url::{Host, Url};

/// Follows no redirect, which could take a secret elsewhere.
pub fn client(url: &Url) -> ClientBuilder {
    let client = Client::builder().redirect(Policy::none());
    let client = client.user_agent(concat!("swiftwater/", env!("CARGO_PKG_VERSION")));
    if is_loopback(url) { client.no_proxy() } else { client }
}

/// For calls that are minutes apart and come from several runtimes, so that no connection is worth keeping.
pub fn occasional_client(url: &Url) -> Result<Client> {
    client(url).pool_max_idle_per_host(0).build().map_err(Error::internal)
}

/// An HTTP or HTTPS address with no login in it. No error repeats the text, which may hold a secret.
pub fn web_url(text: &str) -> Result<Url> {
    let url = Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or_else(|| Error::invalid("it is not a URL that begins with `https://` or `http://`"))?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err(Error::invalid("the URL cannot hold a user or a password"));
    }
    Ok(url)
}

/// A URL to which a secret may be sent.
pub fn safe_url(text: &str) -> Result<Url> {
    let mut url = Url::parse(text).map_err(|cause| Error::invalid(format!("its URL is not valid: {cause}")))?;
    if !is_private(&url) {
        return Err(Error::invalid("its URL must begin with `https://`"));
    }
    // Both succeed for a URL that has a host.
    let _ = (url.set_username(""), url.set_password(None));
    Ok(url)
}

/// Whether nobody on the way can read a request.
pub fn is_private(url: &Url) -> bool {
    url.scheme() == "https" || url.scheme() == "http" && is_loopback(url)
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

/// Escapes all but the unreserved characters of RFC 3986.
pub fn escaped(text: &str) -> PercentEncode<'_> {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    utf8_percent_encode(text, RESERVED)
}

/// A server's complaint on one short line, without the secrets that it may echo.
pub fn quote<'a>(complaint: &str, secrets: impl IntoIterator<Item = &'a str>) -> String {
    let hide = |text: String, secret: &str| text.replace(secret, "***").replace(&escaped(secret).to_string(), "***");
    let text = secrets.into_iter().filter(|secret| !secret.is_empty()).fold(complaint.to_owned(), hide);
    text.trim().chars().take(300).map(|letter| if letter.is_control() { ' ' } else { letter }).collect()
}
