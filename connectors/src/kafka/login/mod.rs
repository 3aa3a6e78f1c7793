//! Signing in to brokers. Java's options become librdkafka's, and those for `OAUTHBEARER` a source of [`Tokens`].

mod jaas;
mod stores;
mod tokens;

use std::collections::BTreeMap;

use jaas::Jaas;
use swiftwater_engine::{Error, Result};
pub use tokens::{Token, Tokens};

use crate::net::{OAuthClient, safe_url};
use crate::{OptionReader, Options, aws};

/// The `kafka.*` options, without that prefix.
type Written = BTreeMap<String, String>;

const MECHANISM: &str = "sasl.mechanism";
pub const JAAS: &str = "sasl.jaas.config";
const TOKEN_URL: &str = "sasl.oauthbearer.token.endpoint.url";

/// The options of `IAMLoginModule`, and ours.
const IAM_OPTIONS: [(&str, &str); 6] = [
    ("awsRoleArn", "roleArn"),
    ("awsRoleSessionName", "roleSessionName"),
    ("awsRoleExternalId", "roleExternalId"),
    ("awsRoleAccessKeyId", "awsAccessKey"),
    ("awsRoleSecretAccessKey", "awsSecretKey"),
    ("awsRoleSessionToken", "awsSessionToken"),
];

/// Leaves in `written` only what librdkafka is to see.
pub fn translate(written: &mut Written, options: &mut OptionReader, brokers: &str) -> Option<Tokens> {
    stores::translate(written).unwrap_or_else(|error| options.fail(error));
    let aws = aws::OPTIONS.into_iter().filter_map(|name| Some((name, options.text(name)?))).collect();
    translate_sasl(written, aws, brokers).map_err(|error| options.fail(error)).ok().flatten()
}

fn translate_sasl(written: &mut Written, aws: Options, brokers: &str) -> Result<Option<Tokens>> {
    let handlers_want_iam = take_handlers(written);
    let jaas = written.remove(JAAS).map(|text| Jaas::parse(&text).map_err(|error| blame(JAAS, error))).transpose()?;
    let mechanism = written.get(MECHANISM).map(|name| name.trim().to_ascii_uppercase());
    let module = jaas.as_ref().map(|jaas| jaas.module.clone());
    let implied = match (module.as_deref(), mechanism.as_deref()) {
        (Some("PlainLoginModule"), None | Some("PLAIN")) => "PLAIN",
        (Some("ScramLoginModule"), Some(scram)) if scram.starts_with("SCRAM") => scram,
        (Some("OAuthBearerLoginModule"), None | Some("OAUTHBEARER")) => "OAUTHBEARER",
        (Some("IAMLoginModule"), None | Some("AWS_MSK_IAM" | "OAUTHBEARER")) => "AWS_MSK_IAM",
        (Some(module), _) => return Err(blame(JAAS, unfit(module))),
        (None, mechanism) => mechanism.unwrap_or_default(),
    };
    let is_iam = handlers_want_iam? || implied == "AWS_MSK_IAM";
    if !implied.is_empty() || is_iam {
        written.insert(MECHANISM.to_owned(), if is_iam { "OAUTHBEARER" } else { implied }.to_owned());
    }
    let mut jaas = jaas.unwrap_or_default();
    let tokens = if is_iam {
        Some(Tokens::Iam(read_account(aws, &mut jaas, brokers)?.into()))
    } else if let Some(name) = aws::OPTIONS.into_iter().find(|name| aws.get(name).is_some()) {
        return Err(
            Error::invalid(format!("option `{name}` needs `kafka.{MECHANISM} = \"AWS_MSK_IAM\"`")).for_option(name)
        );
    } else if implied == "OAUTHBEARER" {
        Some(Tokens::OAuth(read_oauth_client(written, &mut jaas)?))
    } else {
        for name in ["username", "password"].into_iter().filter(|_| module.is_some()) {
            let value = jaas.take(name).ok_or_else(|| blame(JAAS, Error::invalid(format!("it has no `{name}`"))))?;
            rename(written, JAAS, &format!("sasl.{name}"), value)?;
        }
        None
    };
    jaas.finish().map(|()| tokens).map_err(|error| blame(JAAS, error))
}

fn unfit(module: &str) -> Error {
    match module {
        "PlainLoginModule" | "ScramLoginModule" | "OAuthBearerLoginModule" | "IAMLoginModule" => {
            Error::invalid(format!("`{module}` needs a `kafka.{MECHANISM}` that fits it"))
        }
        _ => Error::invalid("its login module is not Kafka's for PLAIN, SCRAM or OAuth, nor MSK's for IAM")
            .with_help("set `kafka.sasl.username` and `kafka.sasl.password`; Kerberos is not supported"),
    }
}

/// Takes out the handlers whose work is built in, and says whether one is MSK's.
fn take_handlers(written: &mut Written) -> Result<bool> {
    let handlers = ["sasl.client.callback.handler.class", "sasl.login.callback.handler.class"];
    let mut is_iam = false;
    for (name, class) in handlers.map(|name| Some((name, written.remove(name)?))).into_iter().flatten() {
        match jaas::simple_name(&class) {
            "IAMClientCallbackHandler" | "IAMOAuthBearerLoginCallbackHandler" => is_iam = true,
            "OAuthBearerLoginCallbackHandler" => {}
            _ => {
                let help = format!("for OAuth, set `kafka.{TOKEN_URL}`, `.client.id` and `.client.secret`");
                return Err(blame(name, Error::invalid("Java classes cannot be loaded").with_help(help)));
            }
        }
    }
    Ok(is_iam)
}

fn read_account(mut aws: Options, jaas: &mut Jaas, brokers: &str) -> Result<aws::Account> {
    for (theirs, ours) in IAM_OPTIONS {
        jaas.take(theirs).into_iter().for_each(|value| aws.set(ours, value));
    }
    // These tune Java's logs and retries, or choose among STS's regions, which all issue the same credentials.
    for name in ["awsDebugCreds", "awsMaxRetries", "awsMaxBackOffTimeMs", "awsStsRegion"] {
        jaas.take(name);
    }
    let mut options = aws.reader();
    let account = aws::Account::read(&mut options, region_of(brokers));
    options.finish().map(|()| account)
}

/// MSK's hosts end in `kafka.REGION.amazonaws.com` or `kafka-serverless.REGION.amazonaws.com`.
fn region_of(brokers: &str) -> Option<&str> {
    brokers.split_once(".amazonaws.com")?.0.rsplit('.').next()
}

/// Takes librdkafka's own names for the grant, which it can only make when built with curl.
fn read_oauth_client(written: &mut Written, jaas: &mut Jaas) -> Result<OAuthClient> {
    written.remove("sasl.oauthbearer.method");
    // Databricks' recipe for Event Hubs sets it. The token endpoint is reached by TLS 1.2 or later in any case.
    jaas.take("ssl.protocol");
    let mut take = |ours: &str, theirs| written.remove(&format!("sasl.oauthbearer.{ours}")).or(jaas.take(theirs));
    let (id, secret, scope) =
        (take("client.id", "clientId"), take("client.secret", "clientSecret"), take("scope", "scope"));
    let (Some(url), Some(id), Some(secret)) = (written.remove(TOKEN_URL), id, secret) else {
        let problem = format!("`OAUTHBEARER` needs `kafka.{TOKEN_URL}`, and a client's id and secret");
        let help =
            "set `kafka.sasl.oauthbearer.client.id` and `.client.secret`; for MSK, the mechanism is `AWS_MSK_IAM`";
        return Err(blame(MECHANISM, Error::invalid(problem).with_help(help)));
    };
    let token_url = safe_url(url.trim()).map_err(|error| blame(TOKEN_URL, error))?;
    Ok(OAuthClient { token_url, id, secret: secret.into(), scope })
}

/// Gives librdkafka's setting `ours` the value that came from Java's `theirs`.
fn rename(written: &mut Written, theirs: &str, ours: &str, value: String) -> Result<()> {
    match written.insert(ours.to_owned(), value) {
        Some(_) => Err(blame(theirs, Error::invalid(format!("it cannot be set together with `kafka.{ours}`")))),
        None => Ok(()),
    }
}

pub fn blame(setting: &str, error: Error) -> Error {
    error.context(format!("option `kafka.{setting}`")).for_option(format!("kafka.{setting}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_region_is_that_of_the_first_broker() {
        assert_eq!(region_of("b-1.shop.x1.c2.kafka.eu-west-1.amazonaws.com:9098,b-2"), Some("eu-west-1"));
        assert_eq!(region_of("boot-x.c1.kafka-serverless.cn-north-1.amazonaws.com.cn:9098"), Some("cn-north-1"));
        assert_eq!(region_of("localhost:9092"), None);
    }
}
