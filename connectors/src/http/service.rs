//! Requests to one service: its credentials, retries, redirects and complaints.

use std::time::Duration;

use bytes::Bytes;
use reqwest::header::{HeaderMap, LOCATION};
use reqwest::{Client, Method, StatusCode};
use swiftwater_engine::{Error, Result};
use url::Url;

use super::address;
use super::login::Login;
use crate::OptionReader;
use crate::net::{self, Answer, exchange, is_private, is_transient, quote, retrying};

const MAX_REDIRECTS: usize = 10;
/// A part of a URL that is shorter would match ordinary words.
const SHORTEST_SECRET: usize = 12;

pub struct Service {
    pub url: Url,
    /// Only the origin, since the path of a webhook is its secret.
    pub name: String,
    login: Login,
    client: Client,
    timeout: Duration,
    retries: usize,
    follows_other_hosts: bool,
}

#[derive(Clone)]
pub struct Request {
    pub method: Method,
    pub url: Url,
    /// The user's own replace these.
    pub headers: HeaderMap,
    pub body: Bytes,
    /// A write follows only the redirects that keep its body.
    pub is_write: bool,
    pub max_answer_bytes: usize,
}

/// An answer that reports success.
pub struct Reply {
    pub answer: Answer,
    /// Where it came from.
    pub url: Url,
    /// The credentials that it could echo.
    pub sent: HeaderMap,
}

/// The service's last word on a request that it did not take.
pub struct Refusal {
    pub status: StatusCode,
    pub error: Error,
}

impl Service {
    /// `None` after a mistake.
    pub fn read(options: &mut OptionReader) -> Option<Self> {
        let (url, login) = (address::read(options), Login::read(options));
        let timeout = options.duration("timeout").unwrap_or(Duration::from_secs(60));
        let retries = options.number("retries").unwrap_or(6);
        let follows_other_hosts = options.flag("followOtherHosts").unwrap_or(false);
        let allows_plain = options.flag("allowInsecureHttp").unwrap_or(false);
        let url = url?;
        if login.has_secrets() && !is_private(&url) && !allows_plain {
            let error = Error::invalid("credentials and headers would travel in the clear");
            options.fail(error.with_help("use `https://`, or set `allowInsecureHttp = true`"));
        }
        let client = net::client(&url).build().map_err(|cause| options.fail(Error::internal(cause))).ok()?;
        Some(Self {
            name: url.origin().ascii_serialization(),
            url,
            login,
            client,
            timeout,
            retries,
            follows_other_hosts,
        })
    }

    pub async fn send(&self, mut request: Request) -> Result<Result<Reply, Refusal>> {
        let mut is_renewed = false;
        for _ in 0..=MAX_REDIRECTS {
            let is_home = request.url.origin() == self.url.origin();
            let own = if is_home { self.login.headers().await? } else { HeaderMap::new() };
            let peer = request.url.origin().ascii_serialization();
            let attempt = || {
                let call = self.client.request(request.method.clone(), request.url.clone()).timeout(self.timeout);
                let call = call.headers(request.headers.clone()).headers(own.clone()).body(request.body.clone());
                exchange(call, &peer, request.max_answer_bytes)
            };
            let answer = retrying(self.retries, is_transient, attempt).await?;
            match (answer.status.as_u16(), answer.header(LOCATION)) {
                (200..=299, _) => return Ok(Ok(Reply { answer, url: request.url, sent: own })),
                (301..=303, Some(location))
                    if !request.is_write && (request.body.is_empty() || answer.status == 303) =>
                {
                    (request.method, request.body) = (Method::GET, Bytes::new());
                    request.url = self.follow(&request.url, location)?;
                }
                (307 | 308, Some(location)) => request.url = self.follow(&request.url, location)?,
                (401, _) if is_home && !is_renewed && self.login.renew().await => is_renewed = true,
                _ => return Ok(Err(Refusal { status: answer.status, error: self.complaint(&answer, &peer, &own) })),
            }
        }
        Err(Error::external(format!("{} redirected more than {MAX_REDIRECTS} times", self.name)))
    }

    /// Where a redirect or a link leads, if that is a place to go.
    pub fn follow(&self, from: &Url, reference: &str) -> Result<Url> {
        let url = from.join(reference.trim()).ok().and_then(|url| net::web_url(url.as_str()).ok());
        let url = url.ok_or_else(|| {
            Error::external(format!("{} points to something that is not a plain HTTP address", self.name))
        })?;
        let elsewhere = || Error::external(format!("{} points to {}", self.name, url.origin().ascii_serialization()));
        match url.origin() == self.url.origin() {
            false if from.scheme() == "https" && url.scheme() != "https" => {
                Err(elsewhere().with_help("that would leave TLS"))
            }
            false if !self.follows_other_hosts => Err(elsewhere().with_help(
                "change `url`, or set `followOtherHosts = true` to go there with no credentials or headers",
            )),
            _ => Ok(url),
        }
    }

    /// The service's words, without the secrets that were `sent` to it or are in its URL.
    pub fn quote(&self, words: &str, sent: &HeaderMap) -> String {
        let parameters = Vec::from_iter(self.url.query_pairs().map(|(_, value)| value));
        let in_url = self.url[url::Position::BeforePath..]
            .split(['/', '?', '&', '='])
            .chain(parameters.iter().map(|value| &**value));
        quote(words, self.login.secrets_in(sent).chain(in_url.filter(|part| part.len() >= SHORTEST_SECRET)))
    }

    fn complaint(&self, answer: &Answer, peer: &str, sent: &HeaderMap) -> Error {
        let text = answer.text();
        let words = if text.trim_start().starts_with('<') { String::new() } else { self.quote(&text, sent) };
        let error = answer.error(format!("{peer} answered {}: {words}", answer.status).trim_end_matches([':', ' ']));
        match answer.status.as_u16() {
            401 | 403 => error.with_help("check the credentials, and what they allow"),
            300..=399 | 404 | 405 => error.with_help("check `url` and `method`"),
            _ => error,
        }
    }
}

/// The first of `choices` is the default.
pub fn read_method(options: &mut OptionReader, choices: &[Method]) -> Method {
    let named: Vec<_> = choices.iter().map(|method| (method.as_str(), method)).collect();
    options.choice("method", &named).unwrap_or(&choices[0]).clone()
}

pub fn read_bytes(options: &mut OptionReader, name: &'static str) -> Option<usize> {
    options.size(name).map(|size| size.get().min(1 << 30) as usize)
}
