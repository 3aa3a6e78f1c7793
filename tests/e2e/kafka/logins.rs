//! Java's ways to sign in, OAuth, and MSK's IAM.

use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use swiftwater::connectors::IntoSource;
use swiftwater_tests::{Certificates, KafkaServer, SASL_PASSWORD, SASL_USER};
use wiremock::matchers::{any, basic_auth, body_string};
use wiremock::{Mock, MockServer, Request, ResponseTemplate};

use super::*;

const SECURITY: &str = "kafkashaded.org.apache.kafka.common.security";
const JAAS: &str = "kafka.sasl.jaas.config";
const IAM: &str = "shadedmskiam.software.amazon.msk.auth.iam.IAMLoginModule required";
const SECRET: &str = "dummy-client-secret";

fn secured(server: &KafkaServer) -> Kafka {
    Kafka::new(server.secure_brokers("SASL_SSL"))
        .option("kafka.security.protocol", "SASL_SSL")
        .option("kafka.ssl.truststore.location", server.ca_file().display())
}

async fn copy_one_row(server: &KafkaServer, client: Kafka) -> Result<()> {
    let (input, output, job) = (server.topic(1).await, server.topic(1).await, Job::new());
    server.produce(&input, ["1"]).await;
    drain(&job.pipeline(client.clone().subscribe(&input).starting_offsets("earliest"), COPY, client.topic(&output))?)
        .await?;
    assert_eq!(numbers_in(&server.records(&output).await), [1]);
    Ok(())
}

#[tokio::test]
async fn javas_options_sign_in() -> Result<()> {
    let (server, folder) = (kafka().await, Folder::new("keys"));
    let login = format!("required\n  username=\"{SASL_USER}\" \\\n  password='{SASL_PASSWORD}';");
    copy_one_row(server, secured(server).option(JAAS, format!("{SECURITY}.plain.PlainLoginModule {login}"))).await?;
    let Certificates { certificate, key, .. } = Certificates::new(&["127.0.0.1"]);
    let scram = secured(server)
        .option(JAAS, format!("{SECURITY}.scram.ScramLoginModule {login}"))
        .option("kafka.sasl.mechanism", "SCRAM-SHA-512")
        .option("kafka.ssl.keystore.type", "PEM")
        .option("kafka.ssl.keystore.location", folder.write("client", key + &certificate).display())
        .option("kafka.ssl.endpoint.identification.algorithm", "");
    copy_one_row(server, scram).await
}

#[tokio::test]
async fn what_cannot_be_translated_is_refused_with_no_secret() {
    let plain = format!("PlainLoginModule required username=\"u\" password=\"{SECRET}\"");
    let cases = [
        (JAAS, format!("{plain}x;"), "not one login module"),
        (JAAS, format!("{plain} {SECRET}=\"\";"), "an option that is not supported"),
        (JAAS, format!("PlainLoginModule required password=\"{SECRET}\";"), "no `username`"),
        (JAAS, plain.replace("Plain", "Scram"), "`kafka.sasl.mechanism` that fits"),
        (JAAS, plain.replace("Plain", "Krb5"), "Kerberos"),
        ("kafka.sasl.login.callback.handler.class", "a.Handler".into(), "cannot be loaded"),
        ("kafka.sasl.mechanism", "OAUTHBEARER".into(), "token.endpoint.url"),
        ("kafka.ssl.truststore.location", "trust.jks".into(), "`kafka.ssl.ca.location`"),
        ("kafka.ssl.keystore.location", "keys.JKS".into(), "`kafka.ssl.key.location`"),
        ("awsSecretKey", SECRET.into(), "AWS_MSK_IAM"),
    ];
    for (option, value, phrase) in cases {
        let source =
            connector().await.subscribe("t").option("kafka.security.protocol", "SASL_SSL").option(option, value);
        let error = assert_refused(source.into_source(), &[option, phrase]);
        assert!(!error.contains(SECRET), "{error}");
        assert!(option != JAAS || !error.contains("`kafka.security.protocol` needs"), "{error}");
    }
}

/// Tokens of three seconds, unsigned as Kafka's validator for tests wants them.
fn issue(_: &Request) -> ResponseTemplate {
    let now = chrono::Utc::now().timestamp_millis() as f64 / 1000.0;
    let parts = [json!({"alg": "none"}), json!({"sub": "tester", "iat": now - 1.0, "exp": now + 3.0})];
    let [header, claims] = parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()));
    ResponseTemplate::new(200).set_body_json(json!({"access_token": format!("{header}.{claims}."), "expires_in": 1}))
}

#[tokio::test]
async fn oauth_tokens_are_fetched_and_renewed() -> Result<()> {
    let (server, issuer, job) = (kafka().await, MockServer::start().await, Job::new());
    let grant = Mock::given(basic_auth("shop", SECRET)).and(body_string("grant_type=client_credentials&scope=orders"));
    grant.respond_with(issue).mount(&issuer).await;
    let refusal = json!({"error": "invalid_client", "error_description": "dummy-wrong is wrong"});
    Mock::given(any()).respond_with(ResponseTemplate::new(401).set_body_json(refusal)).mount(&issuer).await;
    let client = |secret: &str| {
        let options = format!("clientId='shop' clientSecret='{secret}' scope='orders' ssl.protocol='SSL'");
        let login = format!("OAuthBearerLoginModule required {options};");
        secured(server).option(JAAS, login).option("kafka.sasl.oauthbearer.token.endpoint.url", issuer.uri())
    };
    assert_refused(copy_one_row(server, client("dummy-wrong")).await, &["invalid_client: *** is wrong"]);

    let (input, output) = (server.topic(1).await, server.topic(1).await);
    let running = job.pipeline(client(SECRET).subscribe(&input), COPY, client(SECRET).topic(&output))?.start().await?;
    // By then the broker has ended every session that began with one of the first tokens.
    tokio::time::sleep(Duration::from_secs(4)).await;
    server.produce(&input, ["1"]).await;
    assert_eq!(numbers_in(&server.consume(&output, 1).await), [1]);
    running.stop().await
}

/// Only MSK could accept it. Its form is pinned beside the code that signs it.
#[tokio::test]
async fn an_iam_token_reaches_the_broker() {
    let server = kafka().await;
    let client = secured(server)
        .option("kafka.sasl.mechanism", "AWS_MSK_IAM")
        .option(
            "kafka.sasl.client.callback.handler.class",
            IAM.replace("LoginModule required", "ClientCallbackHandler"),
        )
        .option("region", "eu-west-1")
        .option("awsAccessKey", "dummy-access-key")
        .option("awsSecretKey", SECRET);
    let refusal =
        assert_refused(copy_one_row(server, client.clone().option(JAAS, format!("{IAM};"))).await, &["invalid_token"]);
    assert!(!refusal.contains(&BASE64_URL_SAFE_NO_PAD.encode("https://kafka.e")), "{refusal}");
    let by_profile = client.option(JAAS, format!("{IAM} awsProfileName=\"p\";")).subscribe("t");
    assert_refused(by_profile.into_source(), &["profiles are not read"]);
}

/// Writes a row to the topic that `PREFIX_TOPIC` names at `PREFIX_BROKERS`, and reads it back.
async fn live_round_trip(prefix: &str, jaas: String) -> Result<()> {
    let [brokers, topic] = ["BROKERS", "TOPIC"].map(|name| swiftwater::env(&format!("{prefix}_{name}")));
    let (client, topic) =
        (Kafka::new(brokers?).option("kafka.security.protocol", "SASL_SSL").option(JAAS, jaas), topic?);
    let (source, row, jobs) = (client.clone().subscribe(&topic), unique("row"), [Job::new(), Job::new()]);
    jobs[0].rows(source.clone(), TEXTS).await?;
    let seed = from_start(&topic_of([row.as_str()]).await).await;
    drain(&jobs[1].pipeline(seed, COPY, client.topic(&topic))?).await?;
    assert!(jobs[0].rows(source, TEXTS).await?.contains(&json!({"text": row})));
    Ok(())
}

#[tokio::test]
#[ignore = "needs an MSK cluster, and AWS's own variables"]
async fn live_msk_takes_and_gives_a_row() -> Result<()> {
    live_round_trip("SWIFTWATER_TEST_MSK", format!("{IAM};")).await
}

#[tokio::test]
#[ignore = "needs an Event Hubs namespace"]
async fn live_event_hubs_takes_and_gives_a_row() -> Result<()> {
    let password = swiftwater::env("SWIFTWATER_TEST_EVENT_HUBS_CONNECTION_STRING")?;
    let jaas = format!("PlainLoginModule required username=\"$ConnectionString\" password=\"{password}\";");
    live_round_trip("SWIFTWATER_TEST_EVENT_HUBS", jaas).await
}
