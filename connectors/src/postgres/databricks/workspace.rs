//! Authenticated calls to a workspace, with a personal token or by OAuth for a service principal.

use std::time::Duration;

use reqwest::{Client, Method, RequestBuilder, StatusCode};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;
use swiftwater_engine::{Error, Result};
use tokio::sync::OnceCell;
use url::Url;

use super::config::{Identity, WorkspaceConfig};
use super::http::{Reply, send};
use crate::net::{Grant, Lease, occasional_client, safe_url};
use crate::postgres::server::Attempt;

const OAUTH_METADATA: &str = "/.well-known/oauth-authorization-server";

pub struct Workspace {
    config: WorkspaceConfig,
    client: Client,
    oauth: OnceCell<OAuthServer>,
    access_token: Lease,
}

struct OAuthServer {
    token_endpoint: Url,
    workspace_id: Option<String>,
}

/// A workspace, and the deadline for each request to it.
pub struct Api<'a> {
    workspace: &'a Workspace,
    deadline: Duration,
}

impl Workspace {
    pub fn new(config: WorkspaceConfig) -> Result<Self> {
        let client = occasional_client(&config.host)?;
        Ok(Self { config, client, oauth: OnceCell::new(), access_token: Lease::default() })
    }

    pub fn api(&self, deadline: Duration) -> Api<'_> {
        Api { workspace: self, deadline }
    }
}

impl Api<'_> {
    pub async fn get(&self, path: &str) -> Attempt<Reply> {
        self.call(Method::GET, path, None).await
    }

    pub async fn post(&self, path: &str, body: Value) -> Attempt<Reply> {
        self.call(Method::POST, path, Some(&body)).await
    }

    async fn call(&self, method: Method, path: &str, body: Option<&Value>) -> Attempt<Reply> {
        let Workspace { config, access_token, .. } = self.workspace;
        let (client_id, secret) = match &config.identity {
            Identity::Token(token) => return self.call_as(token, &method, path, body).await,
            Identity::ServicePrincipal { client_id, secret } => (client_id, secret),
        };
        let mut renewed = false;
        loop {
            let token = access_token.get(self.issue_access_token(client_id, secret)).await?;
            let reply = self.call_as(&token, &method, path, body).await?;
            if renewed || !matches!(reply.status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
                return Ok(reply);
            }
            access_token.forget().await;
            renewed = true;
        }
    }

    async fn call_as(&self, token: &SecretString, method: &Method, path: &str, body: Option<&Value>) -> Attempt<Reply> {
        let Workspace { config, oauth, .. } = self.workspace;
        let workspace_id = config.workspace_id.as_ref().or_else(|| oauth.get()?.workspace_id.as_ref());
        let (url, token) = (self.url(path)?, token.expose_secret());
        let request = || {
            let mut request = self.request(method.clone(), &url).bearer_auth(token);
            if let Some(id) = workspace_id {
                request = request.header("X-Databricks-Workspace-Id", id);
            }
            body.into_iter().fold(request, RequestBuilder::json)
        };
        send(request, Some(token)).await
    }

    async fn issue_access_token(&self, client_id: &str, secret: &SecretString) -> Attempt<Grant> {
        let server = self.workspace.oauth.get_or_try_init(|| self.discover()).await?;
        let (form, secret) = ([("grant_type", "client_credentials"), ("scope", "all-apis")], secret.expose_secret());
        let request =
            || self.request(Method::POST, &server.token_endpoint).basic_auth(client_id, Some(secret)).form(&form);
        let reply = send(request, Some(secret)).await?;
        Ok(Grant::new(reply.text("/access_token")?, reply.json()?["expires_in"].as_u64().map(Duration::from_secs)))
    }

    async fn discover(&self) -> Attempt<OAuthServer> {
        let fetch = |url: Url| async move { send(|| self.request(Method::GET, &url), None).await };
        let (mut metadata, mut workspace_id) = (self.workspace.config.discovery_url.clone(), None);
        if metadata.is_none() {
            let about = fetch(self.url("/.well-known/databricks-config")?).await?;
            workspace_id = about.text("/workspace_id").ok().map(str::to_owned);
            if let Ok(oidc) = about.text("/oidc_endpoint") {
                let oidc = oidc.replace("{account_id}", about.text("/account_id").unwrap_or_default());
                metadata = Some(oauth_url(&format!("{}{OAUTH_METADATA}", oidc.trim_end_matches('/')))?);
            }
        }
        let metadata = metadata.map_or_else(|| self.url(&format!("/oidc{OAUTH_METADATA}")), Ok)?;
        Ok(OAuthServer { token_endpoint: oauth_url(fetch(metadata).await?.text("/token_endpoint")?)?, workspace_id })
    }

    fn url(&self, path: &str) -> Result<Url> {
        self.workspace.config.host.join(path).map_err(Error::internal)
    }

    fn request(&self, method: Method, url: &Url) -> RequestBuilder {
        self.workspace.client.request(method, url.clone()).timeout(self.deadline)
    }
}

fn oauth_url(text: &str) -> Result<Url> {
    safe_url(text).map_err(|error| error.context("the workspace's OAuth server"))
}
