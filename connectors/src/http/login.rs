//! The headers that say who is calling.

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use secrecy::ExposeSecret;
use swiftwater_engine::{Error, Result};

use crate::OptionReader;
use crate::net::{Grant, Lease, OAuthClient, safe_url};
use crate::options::blame;

pub const HEADERS: &str = "headers.";

pub struct Login {
    headers: HeaderMap,
    password: Option<String>,
    oauth: Option<OAuthClient>,
    access_token: Lease,
}

impl Login {
    pub fn read(options: &mut OptionReader) -> Self {
        let mut given: Vec<_> = options
            .prefixed(HEADERS)
            .into_iter()
            .map(|(name, value)| (format!("{HEADERS}{name}"), name, value))
            .collect();
        let mut authorize = |option: &str, value| given.push((option.to_owned(), AUTHORIZATION.to_string(), value));
        if let Some(token) = options.text("bearer_token") {
            authorize("bearer_token", format!("Bearer {}", token.trim()));
        }
        let (user, password) = (options.text("user"), options.text("password"));
        if user.is_some() || password.is_some() {
            let login = format!("{}:{}", user.unwrap_or_default(), password.as_deref().unwrap_or_default());
            authorize("user", format!("Basic {}", BASE64_STANDARD.encode(login)));
        }
        let oauth = read_oauth_client(options);
        if given.iter().filter(|(_, name, _)| *name == AUTHORIZATION.as_str()).count() + oauth.iter().count() > 1 {
            let ways = "`bearer_token`, `user`, `token_endpoint` and `headers.Authorization`";
            options.fail(Error::invalid(format!("only one of {ways} can be set")));
        }
        let mut headers = HeaderMap::new();
        for (option, name, value) in given {
            match header(&name, &value) {
                Ok((name, value)) => drop(headers.insert(name, value)),
                Err(error) => options.fail(blame(&option)(error)),
            }
        }
        Self { headers, password, oauth, access_token: Lease::default() }
    }

    pub fn has_secrets(&self) -> bool {
        self.oauth.is_some() || self.headers.values().any(HeaderValue::is_sensitive)
    }

    pub async fn headers(&self) -> Result<HeaderMap> {
        let mut headers = self.headers.clone();
        if let Some(oauth) = &self.oauth {
            let renewal = async { oauth.issue().await.map(|(token, life)| Grant::new(token, Some(life))) };
            let token = self.access_token.get(renewal).await?;
            headers.extend([header(AUTHORIZATION.as_str(), &format!("Bearer {}", token.expose_secret()))?]);
        }
        Ok(headers)
    }

    /// After a refusal. Says whether the next headers will be new ones.
    pub async fn renew(&self) -> bool {
        self.access_token.forget().await;
        self.oauth.is_some()
    }

    /// What a server could echo of `headers`. A token may come back without its scheme.
    pub fn secrets_in<'a>(&'a self, headers: &'a HeaderMap) -> impl Iterator<Item = &'a str> {
        let values = headers.values().filter(|value| value.is_sensitive());
        let values = values.filter_map(|value| str::from_utf8(value.as_bytes()).ok()?.rsplit(' ').next());
        values.chain(self.password.as_deref())
    }
}

fn read_oauth_client(options: &mut OptionReader) -> Option<OAuthClient> {
    match ["token_endpoint", "client_id", "client_secret", "oauth_scope"].map(|name| options.text(name)) {
        [None, None, None, None] => None,
        [Some(url), Some(id), Some(secret), scope] => {
            let report = |error| options.fail(blame("token_endpoint")(error));
            Some(OAuthClient {
                token_url: safe_url(url.trim()).map_err(report).ok()?,
                id,
                secret: secret.into(),
                scope,
            })
        }
        _ => {
            options.fail(Error::invalid("`token_endpoint`, `client_id` and `client_secret` go together"));
            None
        }
    }
}

fn header(name: &str, value: &str) -> Result<(HeaderName, HeaderValue)> {
    let name = HeaderName::try_from(name).map_err(|_| Error::invalid("that is not a header's name"))?;
    if ["host", "content-length", "transfer-encoding", "accept-encoding"].contains(&name.as_str()) {
        return Err(Error::invalid("that header cannot be chosen"));
    }
    let mut value = HeaderValue::from_bytes(value.trim().as_bytes())
        .map_err(|_| Error::invalid("a header cannot hold a line break or another control character"))?;
    value.set_sensitive(!["accept", "content-type", "user-agent"].contains(&name.as_str()));
    Ok((name, value))
}
