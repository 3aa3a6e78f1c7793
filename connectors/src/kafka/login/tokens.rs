//! Tokens for `OAUTHBEARER`. librdkafka asks for the next when four fifths of one's life have passed.

use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use chrono::{DateTime, Utc};
use object_store::aws::AwsCredential;
use secrecy::SecretString;
use swiftwater_engine::{Error, Result};

use crate::aws::{Account, Presigning};
use crate::net::OAuthClient;

const IAM_TOKEN_LIFE: Duration = Duration::from_mins(15);
/// `object_store` hands out temporary credentials until five minutes before their end, and a token dies with them.
const TEMPORARY_IAM_TOKEN_LIFE: Duration = Duration::from_mins(5);
const LONGEST_LIFE: Duration = Duration::from_hours(24);

pub enum Tokens {
    Iam(Box<Account>),
    OAuth(OAuthClient),
}

pub struct Token {
    pub value: SecretString,
    pub expiry: DateTime<Utc>,
}

impl Tokens {
    /// Blocks, and is for librdkafka's own thread.
    pub fn issue(&self) -> Result<Token> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Error::internal)?;
        let (value, life) = match self {
            Self::Iam(account) => {
                let credential = runtime.block_on(account.credential())?;
                let life = if credential.token.is_some() { TEMPORARY_IAM_TOKEN_LIFE } else { IAM_TOKEN_LIFE };
                (iam_token(&credential, &account.region, Utc::now()).into(), life)
            }
            Self::OAuth(client) => runtime.block_on(client.issue())?,
        };
        Ok(Token { value, expiry: Utc::now() + life.min(LONGEST_LIFE) })
    }
}

/// MSK's token is a signed URL, which nobody ever calls.
fn iam_token(credential: &AwsCredential, region: &str, now: DateTime<Utc>) -> String {
    let host = &format!("kafka.{region}.amazonaws.com");
    let call =
        Presigning { host, action: "kafka-cluster:Connect", service: "kafka-cluster", region, life: IAM_TOKEN_LIFE };
    let url = format!("{}&User-Agent=swiftwater%2F{}", call.url(credential, now), env!("CARGO_PKG_VERSION"));
    BASE64_URL_SAFE_NO_PAD.encode(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The signatures come from botocore's `SigV4QueryAuth`, called as AWS's signer for MSK calls it.
    #[test]
    fn an_iam_token_is_signed_as_aws_signs_it() {
        let cases = [
            (None, "", "105a8eb1d0efc660cfb749b4ee9c27cc55a52e17f1d9a1742f274785441d1264"),
            (
                Some("dummy/session+token=".to_owned()),
                "&X-Amz-Security-Token=dummy%2Fsession%2Btoken%3D",
                "53b08423c051e9b51eabb3c52d4e981e6824bee22ea2b7cac18cd4e9d5f9fe21",
            ),
        ];
        for (token, session, signature) in cases {
            let keys =
                AwsCredential { key_id: "dummy-access-key".into(), secret_key: "dummy-secret-key".into(), token };
            let token = iam_token(&keys, "eu-west-1", "2026-03-04T05:06:07Z".parse().unwrap());
            let expected = format!(
                "https://kafka.eu-west-1.amazonaws.com/?Action=kafka-cluster%3AConnect&X-Amz-Algorithm=AWS4-HMAC-SHA256\
                 &X-Amz-Credential=dummy-access-key%2F20260304%2Feu-west-1%2Fkafka-cluster%2Faws4_request\
                 &X-Amz-Date=20260304T050607Z&X-Amz-Expires=900{session}&X-Amz-SignedHeaders=host\
                 &X-Amz-Signature={signature}&User-Agent=swiftwater%2F{}",
                env!("CARGO_PKG_VERSION")
            );
            assert_eq!(String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(token).unwrap()).unwrap(), expected);
        }
    }
}
