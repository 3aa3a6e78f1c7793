//! Assuming a role through STS.

use std::sync::Arc;
use std::time::Duration;

use object_store::aws::AwsCredential;
use serde::Deserialize;
use swiftwater_engine::{Error, Result};
use url::{Url, form_urlencoded};

use super::{Call, quote_complaint, read_endpoint};
use crate::OptionReader;
use crate::net::{Grant, Lease, exchange, is_transient, occasional_client, retrying};

const MAX_ANSWER_BYTES: usize = 1 << 20;
/// How long STS's credentials last when no time is asked for.
const LIFE: Duration = Duration::from_hours(1);

pub(super) struct Role {
    arn: String,
    external_id: Option<String>,
    session_name: String,
    endpoint: Url,
    lease: Lease<Arc<AwsCredential>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Reply {
    assume_role_result: Option<Assumed>,
    error: Option<Refusal>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Assumed {
    credentials: Keys,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Keys {
    access_key_id: String,
    secret_access_key: String,
    session_token: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Refusal {
    code: String,
    #[serde(default)]
    message: String,
}

impl Role {
    pub(super) fn read(options: &mut OptionReader, region: &str) -> Option<Self> {
        let Some(arn) = options.text("roleArn") else {
            for name in ["roleExternalId", "roleSessionName", "stsEndpoint"] {
                options.refuse(name, "needs `roleArn`");
            }
            return None;
        };
        Some(Self {
            arn: arn.trim().to_owned(),
            external_id: options.text("roleExternalId"),
            session_name: options.text("roleSessionName").unwrap_or("swiftwater".into()),
            endpoint: read_endpoint(options, "stsEndpoint", "sts", region)?,
            lease: Lease::default(),
        })
    }

    /// Awaits `own` only when the role has to be assumed again.
    pub(super) async fn credential(
        &self,
        own: impl Future<Output = Result<Arc<AwsCredential>>>,
        region: &str,
    ) -> Result<Arc<AwsCredential>> {
        self.lease.get(async { Ok(Grant::new(self.assume(&*own.await?, region).await?, Some(LIFE))) }).await
    }

    async fn assume(&self, own: &AwsCredential, region: &str) -> Result<AwsCredential> {
        let body = form_urlencoded::Serializer::new(String::new())
            .extend_pairs([("Action", "AssumeRole"), ("Version", "2011-06-15")])
            .extend_pairs([("RoleArn", &self.arn), ("RoleSessionName", &self.session_name)])
            .extend_pairs(self.external_id.iter().map(|id| ("ExternalId", id)))
            .finish();
        let headers = &[("content-type", "application/x-www-form-urlencoded")];
        let call = Call { service: "sts", region, url: &self.endpoint, headers, body };
        let client = occasional_client(&self.endpoint)?;
        let attempt = || async { exchange(call.signed(&client, own)?, "AWS STS", MAX_ANSWER_BYTES).await };
        let answer = retrying(3, is_transient, attempt).await?;
        let reply: Reply = quick_xml::de::from_str(&answer.text()).unwrap_or_default();
        if let Some(Assumed { credentials: keys }) = reply.assume_role_result {
            let token = Some(keys.session_token);
            return Ok(AwsCredential { key_id: keys.access_key_id, secret_key: keys.secret_access_key, token });
        }
        let (code, message) =
            reply.error.map_or((answer.status.to_string(), String::new()), |it| (it.code, it.message));
        let message =
            format!("cannot assume the role `{}`: {}", self.arn, quote_complaint(&format!("{code} {message}"), own));
        Err(if code == "Throttling" { Error::unavailable(message) } else { answer.error(message) })
    }
}
