//! Signing in to AWS, for Kinesis and MSK. `object_store` finds the credentials and signs the requests.

mod presign;
mod role;

use std::sync::Arc;
use std::time::Duration;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey, AwsAuthorizer, AwsCredential, AwsCredentialProvider};
use object_store::client::HttpRequest;
use object_store::{ClientConfigKey, RetryConfig};
pub use presign::Presigning;
use reqwest::header::{HeaderMap, HeaderValue};
use reqwest::{Client, Method, RequestBuilder};
use role::Role;
use swiftwater_engine::{Error, Result, store_failure};
use tokio::sync::OnceCell;
use url::Url;

use crate::OptionReader;
use crate::net::{quote, web_url};

/// What [`Account::read`] takes.
pub const OPTIONS: [&str; 8] = [
    "region",
    "awsAccessKey",
    "awsSecretKey",
    "awsSessionToken",
    "roleArn",
    "roleExternalId",
    "roleSessionName",
    "stsEndpoint",
];

const TIMEOUT: Duration = Duration::from_secs(30);

/// As whom, and in which region, requests are made.
pub struct Account {
    pub region: String,
    keys: Option<Arc<AwsCredential>>,
    environment: OnceCell<AwsCredentialProvider>,
    role: Option<Role>,
}

impl Account {
    /// `implied_region` is that of an ARN or a host's name. It comes after the option and before the environment.
    pub fn read(options: &mut OptionReader, implied_region: Option<&str>) -> Self {
        let of_environment =
            || ["AWS_REGION", "AWS_DEFAULT_REGION"].into_iter().find_map(|name| std::env::var(name).ok());
        let region = options.text("region").or(implied_region.map(str::to_owned)).or_else(of_environment);
        let region = region.unwrap_or_default().trim().to_ascii_lowercase();
        if region.is_empty() || !region.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') {
            let error = Error::invalid("option `region` must name an AWS region, such as `eu-west-1`");
            options.fail(error.with_help("set it, or `AWS_REGION` in the environment").for_option("region"));
        }
        let mut key = |name| options.text(name).map(|key| key.trim().to_owned());
        let keys = match (key("awsAccessKey"), key("awsSecretKey"), key("awsSessionToken")) {
            (None, None, None) => None,
            (Some(key_id), Some(secret_key), token) => Some(Arc::new(AwsCredential { key_id, secret_key, token })),
            _ => {
                options.fail(Error::invalid("`awsAccessKey` and `awsSecretKey` go together"));
                None
            }
        };
        Self { role: Role::read(options, &region), region, keys, environment: OnceCell::new() }
    }

    /// Temporary ones are renewed before they expire.
    pub async fn credential(&self) -> Result<Arc<AwsCredential>> {
        match &self.role {
            Some(role) => role.credential(self.own_credential(), &self.region).await,
            None => self.own_credential().await,
        }
    }

    async fn own_credential(&self) -> Result<Arc<AwsCredential>> {
        if let Some(keys) = &self.keys {
            return Ok(keys.clone());
        }
        let found =
            async { self.environment.get_or_try_init(async || provider(&self.region)).await?.get_credential().await };
        found.await.map_err(|error| {
            store_failure(&error).context("cannot get AWS credentials").with_help(
                "set `AWS_ACCESS_KEY_ID` and `AWS_SECRET_ACCESS_KEY`, or give the machine, task or pod a role",
            )
        })
    }
}

/// The library gives out its chain of providers only as a part of a client for S3, which is never called.
fn provider(region: &str) -> object_store::Result<AwsCredentialProvider> {
    let builder = AmazonS3Builder::from_env().with_region(region).with_bucket_name("none");
    let builder = builder.with_config(AmazonS3ConfigKey::Client(ClientConfigKey::PoolMaxIdlePerHost), "0");
    Ok(builder.with_retry(RetryConfig { max_retries: 2, ..RetryConfig::default() }).build()?.credentials().clone())
}

/// A service's address: the one in the option `name`, with or without `https://`, or else the region's.
pub fn read_endpoint(options: &mut OptionReader, name: &'static str, service: &str, region: &str) -> Option<Url> {
    let with_scheme =
        |text: &str| web_url(&if text.contains("://") { text.into() } else { format!("https://{}", text.trim()) });
    let suffix = if region.starts_with("cn-") { ".cn" } else { "" };
    options
        .parsed(name, with_scheme)
        .or_else(|| web_url(&format!("https://{service}.{region}.amazonaws.com{suffix}")).ok())
}

/// A POST to one of AWS's services.
pub struct Call<'a> {
    pub service: &'a str,
    pub region: &'a str,
    pub url: &'a Url,
    pub headers: &'a [(&'static str, &'a str)],
    pub body: String,
}

impl Call<'_> {
    pub fn signed(&self, client: &Client, credential: &AwsCredential) -> Result<RequestBuilder> {
        // The signer would panic.
        if credential.token.iter().chain([&credential.key_id]).any(|text| HeaderValue::from_str(text).is_err()) {
            return Err(Error::invalid("the AWS access key or session token holds a control character"));
        }
        let mut request = HttpRequest::new(self.body.clone().into());
        *request.method_mut() = Method::POST;
        *request.uri_mut() = self.url.as_str().parse().map_err(Error::invalid)?;
        for &(name, value) in self.headers {
            request.headers_mut().insert(name, value.parse().map_err(Error::internal)?);
        }
        AwsAuthorizer::new(credential, self.service, self.region).authorize(&mut request, None);
        let headers: HeaderMap = request.into_parts().0.headers;
        Ok(client.post(self.url.clone()).headers(headers).body(self.body.clone()).timeout(TIMEOUT))
    }
}

/// AWS answers a bad signature with the whole request, session token and all.
pub fn quote_complaint(complaint: &str, credential: &AwsCredential) -> String {
    let secrets = credential.token.iter().chain([&credential.secret_key]).map(String::as_str);
    quote(complaint.lines().next().unwrap_or_default(), secrets)
}
