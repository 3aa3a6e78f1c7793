//! Signature Version 4 in a URL's query. `object_store` signs URLs only in S3's way, which leaves the payload out.

use std::time::Duration;

use chrono::{DateTime, Utc};
use object_store::aws::AwsCredential;
use ring::digest::{SHA256, digest};
use ring::hmac;

use crate::net::escaped;

const ALGORITHM: &str = "AWS4-HMAC-SHA256";

/// A GET of `https://HOST/?Action=ACTION`.
pub struct Presigning<'a> {
    pub host: &'a str,
    pub action: &'a str,
    pub service: &'a str,
    pub region: &'a str,
    pub life: Duration,
}

impl Presigning<'_> {
    pub fn url(&self, credential: &AwsCredential, now: DateTime<Utc>) -> String {
        let Self { host, action, service, region, life } = self;
        let time = now.format("%Y%m%dT%H%M%SZ").to_string();
        let scope = format!("{}/{region}/{service}/aws4_request", now.format("%Y%m%d"));
        let (signer, seconds) = (format!("{}/{scope}", credential.key_id), life.as_secs().to_string());
        // In the order of their names, as the signature needs them.
        let parameters = [
            ("Action", Some(*action)),
            ("X-Amz-Algorithm", Some(ALGORITHM)),
            ("X-Amz-Credential", Some(&*signer)),
            ("X-Amz-Date", Some(&*time)),
            ("X-Amz-Expires", Some(&*seconds)),
            ("X-Amz-Security-Token", credential.token.as_deref()),
            ("X-Amz-SignedHeaders", Some("host")),
        ];
        let pairs = parameters.into_iter().filter_map(|(name, value)| Some(format!("{name}={}", escaped(value?))));
        let query = pairs.collect::<Vec<_>>().join("&");
        let request = format!("GET\n/\n{query}\nhost:{host}\n\nhost\n{}", sha256(""));
        let key = scope.split('/').fold(format!("AWS4{}", credential.secret_key).into_bytes(), sign);
        let signature = sign(key, &format!("{ALGORITHM}\n{time}\n{scope}\n{}", sha256(&request)));
        format!("https://{host}/?{query}&X-Amz-Signature={}", hex::encode(signature))
    }
}

fn sha256(text: &str) -> String {
    hex::encode(digest(&SHA256, text.as_bytes()))
}

fn sign(key: Vec<u8>, text: &str) -> Vec<u8> {
    hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), text.as_bytes()).as_ref().to_vec()
}
