//! One request with its whole answer, and trying it again.

use std::borrow::Cow;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use bytesize::ByteSize;
use chrono::{DateTime, Utc};
use reqwest::header::{AsHeaderName, HeaderMap, RETRY_AFTER};
use reqwest::{RequestBuilder, StatusCode};
use swiftwater_engine::{Error, ErrorKind, Result};

use super::transport_error;

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

pub struct Answer {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Answer {
    pub fn header(&self, name: impl AsHeaderName) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn date(&self, name: impl AsHeaderName) -> Option<DateTime<Utc>> {
        Some(DateTime::parse_from_rfc2822(self.header(name)?).ok()?.to_utc())
    }

    pub fn text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.body)
    }

    /// Whether the same request may succeed later.
    pub fn is_transient(&self) -> bool {
        matches!(self.status.as_u16(), 408 | 429 | 500 | 502..=504 | 506..)
    }

    /// A refusal, of the kind that says whether it may pass.
    pub fn error(&self, message: impl std::fmt::Display) -> Error {
        if self.is_transient() { Error::unavailable(message) } else { Error::external(message) }
    }

    /// The header holds seconds or a date.
    fn retry_after(&self) -> Option<Duration> {
        let seconds = self.header(RETRY_AFTER)?.parse().ok().map(Duration::from_secs);
        seconds.or_else(|| (self.date(RETRY_AFTER)? - Utc::now()).to_std().ok())
    }
}

/// Errors call the other side `peer`. They leave out the URL, whose query may hold a secret.
pub async fn exchange(request: RequestBuilder, peer: &str, max_bytes: usize) -> Result<Answer> {
    let failed = |error: reqwest::Error| {
        let transient = !error.is_builder();
        transport_error(&error.without_url(), transient).context(format!("cannot reach {peer}"))
    };
    let (mut response, mut body) = (request.send().await.map_err(failed)?, Vec::new());
    while let Some(chunk) = response.chunk().await.map_err(failed)? {
        if body.len() + chunk.len() > max_bytes {
            return Err(Error::external(format!("an answer from {peer} is over {}", ByteSize(max_bytes as u64))));
        }
        body.extend_from_slice(&chunk);
    }
    Ok(Answer { status: response.status(), headers: std::mem::take(response.headers_mut()), body })
}

/// Whether there was no answer, or one that may be better later.
pub fn is_transient(outcome: &Result<Answer>) -> bool {
    outcome.as_ref().map_or_else(|error| error.kind() == ErrorKind::Unavailable, Answer::is_transient)
}

/// Returns the last outcome. Between tries it waits as the server asks, or else ever longer.
pub async fn retrying<F: Future<Output = Result<Answer>>>(
    retries: usize,
    is_worth_retrying: impl Fn(&Result<Answer>) -> bool,
    attempt: impl Fn() -> F,
) -> Result<Answer> {
    let pauses = ExponentialBuilder::new().with_min_delay(FIRST_PAUSE).with_max_delay(LONGEST_PAUSE).with_jitter();
    let mut pauses = pauses.with_max_times(retries).build();
    loop {
        let outcome = attempt().await;
        let Some(pause) = pauses.next().filter(|_| is_worth_retrying(&outcome)) else { return outcome };
        let asked = outcome.ok().and_then(|answer| answer.retry_after());
        tokio::time::sleep(asked.unwrap_or(pause).min(LONGEST_PAUSE)).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        let seconds = |value: &str| {
            let headers = HeaderMap::from_iter([(RETRY_AFTER, value.parse().unwrap())]);
            Answer { status: StatusCode::TOO_MANY_REQUESTS, headers, body: Vec::new() }
                .retry_after()
                .map(|wait| wait.as_secs())
        };
        assert_eq!(seconds("7"), Some(7));
        assert!(seconds("Fri, 31 Dec 2100 23:59:59 GMT") > Some(86_400));
        assert_eq!([seconds("Fri, 31 Dec 1999 23:59:59 GMT"), seconds("soon")], [None, None]);
    }
}
