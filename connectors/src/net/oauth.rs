//! OAuth's client credentials grant (RFC 6749, section 4.4).

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;
use swiftwater_engine::{Error, Result};
use url::Url;

use super::{escaped, exchange, is_transient, occasional_client, quote, retrying};

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_ANSWER_BYTES: usize = 1 << 20;

pub struct OAuthClient {
    pub token_url: Url,
    pub id: String,
    pub secret: SecretString,
    pub scope: Option<String>,
}

impl OAuthClient {
    /// A new access token, and how long it lasts: an hour, unless the server says.
    pub async fn issue(&self) -> Result<(SecretString, Duration)> {
        let peer = format!("the OAuth server at {}", self.token_url.origin().ascii_serialization());
        let (client, secret) = (occasional_client(&self.token_url)?, self.secret.expose_secret());
        let mut form = vec![("grant_type", "client_credentials")];
        form.extend(self.scope.as_deref().map(|scope| ("scope", scope)));
        let attempt = || {
            let request = client.post(self.token_url.clone()).timeout(TIMEOUT).form(&form);
            exchange(request.basic_auth(escaped(&self.id), Some(escaped(secret))), &peer, MAX_ANSWER_BYTES)
        };
        let answer = retrying(3, is_transient, attempt).await?;
        let body: Value = serde_json::from_slice(&answer.body).unwrap_or_default();
        if !answer.status.is_success() {
            let login = BASE64_STANDARD.encode(format!("{}:{}", escaped(&self.id), escaped(secret)));
            let words = ["error", "error_description"].into_iter().filter_map(|key| body[key].as_str());
            let complaint: String = words.map(|words| format!(": {}", quote(words, [&login, secret]))).collect();
            return Err(answer.error(format!("{peer} answered {}{complaint}", answer.status)));
        }
        let token = body["access_token"].as_str().filter(|token| !token.is_empty());
        let token = token.ok_or_else(|| Error::external(format!("the answer from {peer} has no `access_token`")))?;
        // Some servers put the number in quotes.
        let seconds = body["expires_in"].as_u64().or_else(|| body["expires_in"].as_str()?.parse().ok());
        Ok((token.into(), Duration::from_secs(seconds.unwrap_or(3600))))
    }
}
