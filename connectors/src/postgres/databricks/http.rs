//! One HTTP call to Databricks: its retries, and its answer or its many shapes of error.

use reqwest::header::{ACCEPT, LOCATION};
use reqwest::{RequestBuilder, StatusCode};
use serde_json::Value;
use swiftwater_engine::{Error, Result};

use crate::net::{Answer, exchange, retrying};
use crate::postgres::server::{Attempt, Failure};

const RETRIES: usize = 7;
const MAX_ANSWER_BYTES: usize = 16 << 20;

pub struct Reply {
    /// The method and path.
    call: String,
    pub status: StatusCode,
    body: Value,
    /// What went wrong, if the status says that something did.
    complaint: String,
}

/// Waits and tries again while the workspace is busy. `secret` is kept out of any error that echoes it.
pub async fn send(request: impl Fn() -> RequestBuilder, secret: Option<&str>) -> Attempt<Reply> {
    let first = request().build().map_err(|error| Failure::of_transport(&error, false))?;
    let call = format!("{} {}", first.method(), first.url().path());
    let peer = format!("Databricks at {}", first.url().origin().ascii_serialization());
    let reply = |answer: &Answer| {
        let mut text = answer.text().into_owned();
        if answer.header(LOCATION).is_some_and(|to| to.contains("private-link-validation-error")) {
            text = "the workspace does not allow requests from this network".to_owned();
        } else if let Some(secret) = secret.filter(|secret| !answer.status.is_success() && !secret.is_empty()) {
            text = text.replace(secret, "***");
        }
        Reply::new(call.clone(), answer.status, &text)
    };
    let is_busy = |outcome: &Result<Answer>| outcome.as_ref().is_ok_and(|answer| reply(answer).is_busy());
    let attempt = || exchange(request().header(ACCEPT, "application/json"), &peer, MAX_ANSWER_BYTES);
    Ok(reply(&retrying(RETRIES, is_busy, attempt).await.map_err(Failure::of_kind)?))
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
