//! One HTTP call to Databricks: its retries, and its answer or its many shapes of error.

use std::time::Duration;

use reqwest::header::{ACCEPT, LOCATION, RETRY_AFTER};
use reqwest::{RequestBuilder, StatusCode};
use serde_json::Value;
use swiftwater_engine::{Error, Result};
use url::{Host, Url};

use crate::postgres::server::{Attempt, Failure};

const MOST_TRIES: usize = 8;
const LONGEST_WAIT_SECONDS: u64 = 60;

pub struct Reply {
    /// The method and path.
    call: String,
    pub status: StatusCode,
    body: Value,
    /// What went wrong, if the status says that something did.
    complaint: String,
}

/// A URL to which a secret may be sent.
pub fn safe_url(text: &str) -> Result<Url> {
    let mut url = Url::parse(text).map_err(|cause| Error::invalid(format!("its URL is not valid: {cause}")))?;
    if !(url.scheme() == "https" || url.scheme() == "http" && is_loopback(&url)) {
        return Err(Error::invalid("its URL must begin with `https://`"));
    }
    // Both succeed for a URL that has a host.
    let _ = (url.set_username(""), url.set_password(None));
    Ok(url)
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

/// Waits and tries again while the workspace is busy. `secret` is kept out of any error that echoes it.
pub async fn send(request: impl Fn() -> RequestBuilder, secret: Option<&str>) -> Attempt<Reply> {
    let failed = |error: reqwest::Error| Failure::of_transport(&error, !error.is_builder());
    let mut tries = 0;
    loop {
        let (client, request) = request().header(ACCEPT, "application/json").build_split();
        let request = request.map_err(failed)?;
        let call = format!("{} {}", request.method(), request.url().path());
        let response = client.execute(request).await.map_err(failed)?;
        let header = |name| response.headers().get(name).and_then(|value| value.to_str().ok());
        let wait = header(RETRY_AFTER).and_then(|seconds| seconds.parse().ok()).unwrap_or(1);
        let barred = header(LOCATION).is_some_and(|to| to.contains("private-link-validation-error"));
        let (status, mut text) = (response.status(), response.text().await.map_err(failed)?);
        if barred {
            text = "the workspace does not allow requests from this network".to_owned();
        } else if let Some(secret) = secret.filter(|secret| !status.is_success() && !secret.is_empty()) {
            text = text.replace(secret, "***");
        }
        let reply = Reply::new(call, status, &text);
        tries += 1;
        if !reply.is_busy() || tries == MOST_TRIES {
            return Ok(reply);
        }
        tokio::time::sleep(Duration::from_secs(LONGEST_WAIT_SECONDS.min(wait))).await;
    }
}

impl Reply {
    fn new(call: String, status: StatusCode, text: &str) -> Self {
        let body: Value = serde_json::from_str(text).unwrap_or_default();
        let parts = ["error_code", "error", "message", "detail", "error_description"].map(|key| body[key].as_str());
        let mut complaint = parts.into_iter().flatten().collect::<Vec<_>>().join(": ");
        if !status.is_success() && body.is_null() && !text.trim_start().starts_with('<') {
            complaint = text.trim().chars().take(300).collect();
        }
        Self { call, status, body, complaint }
    }

    fn is_busy(&self) -> bool {
        matches!(self.status, StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE)
            || self.complaint.contains("RPC token bucket limit has been exceeded")
    }

    pub fn json(&self) -> Attempt<&Value> {
        if self.status.is_success() && self.body.is_object() {
            return Ok(&self.body);
        }
        let complaint = if self.status.is_success() { "its answer is not JSON" } else { &self.complaint };
        let message = format!("Databricks answered {} to {}: {complaint}", self.status, self.call);
        let message = message.trim_end_matches([':', ' ']);
        if self.is_busy() {
            return Err(Failure::transient(message));
        }
        let help = match self.status.as_u16() {
            400 | 401 | 403 => "check the Databricks credentials and their permissions",
            404 => "check the sink's `endpoint` or `table`",
            _ => "check the workspace's URL",
        };
        Err(Error::external(message).with_help(help).into())
    }

    /// The text at a JSON pointer. Any field of an answer can be absent.
    pub fn text(&self, pointer: &str) -> Attempt<&str> {
        let text = self.json()?.pointer(pointer).and_then(Value::as_str).filter(|text| !text.is_empty());
        Ok(text
            .ok_or_else(|| Error::external(format!("Databricks' answer to {} lacks `{}`", self.call, &pointer[1..])))?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_shape_of_error_gives_its_message() {
        for (body, ending) in [
            (r#"{"error_code":"NOT_FOUND","message":"no such branch"}"#, ": NOT_FOUND: no such branch"),
            (r#"{"detail":"no such user","status":"404"}"#, ": no such user"),
            (r#"{"error":"invalid_client"}"#, ": invalid_client"),
            ("BAD_REQUEST: no\n", ": BAD_REQUEST: no"),
            ("<html>oops</html>", "GET /x"),
            ("", "GET /x"),
        ] {
            let failure = Reply::new("GET /x".to_owned(), StatusCode::NOT_FOUND, body).json().unwrap_err();
            assert!(failure.error.message().ends_with(ending), "{}", failure.error);
        }
    }
}
