//! Makes an object store's client, with its credentials and endpoint from the environment.

use std::time::Duration;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::azure::{AzureConfigKey, MicrosoftAzureBuilder};
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey};
use object_store::path::Path;
use object_store::{ClientConfigKey, ObjectStore, ObjectStoreScheme, RetryConfig};
use url::Url;

use super::failure::of_settings;
use crate::{Error, Result};

/// Also returns the URL's prefix. `timeout` is for each request.
pub fn from_environment(url: &Url, timeout: Duration, retry: RetryConfig) -> Result<(Box<dyn ObjectStore>, Path)> {
    let timeout = format!("{}s", timeout.as_secs());
    // The three builders have the same methods, and no trait.
    macro_rules! build {
        ($builder:expr, $key:ident) => {{
            let builder = $builder.with_url(url.as_str()).with_config($key::Client(ClientConfigKey::Timeout), timeout);
            let built = builder.with_retry(retry).build();
            Box::new(built.map_err(|error| of_settings(&error))?)
        }};
    }
    let (scheme, prefix) = ObjectStoreScheme::parse(url).map_err(|error| of_settings(&error.into()))?;
    let client: Box<dyn ObjectStore> = match scheme {
        ObjectStoreScheme::AmazonS3 => build!(s3()?, AmazonS3ConfigKey),
        ObjectStoreScheme::GoogleCloudStorage => build!(GoogleCloudStorageBuilder::from_env(), GoogleConfigKey),
        ObjectStoreScheme::MicrosoftAzure => build!(MicrosoftAzureBuilder::from_env(), AzureConfigKey),
        _ => return Err(Error::invalid("it is not the URL of an object store")),
    };
    Ok((client, prefix))
}

fn s3() -> Result<AmazonS3Builder> {
    let is_web_address = |text: &str| Url::parse(text).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
    for name in ["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"] {
        if std::env::var(name).is_ok_and(|endpoint| !is_web_address(&endpoint)) {
            return Err(Error::invalid(format!("`{name}` must be a URL that starts with `https://` or `http://`")));
        }
    }
    let builder = AmazonS3Builder::from_env();
    // As with AWS's own tools, writing `http://` in the endpoint is consent enough.
    Ok(if std::env::var_os("AWS_ALLOW_HTTP").is_none() { builder.with_allow_http(true) } else { builder })
}
