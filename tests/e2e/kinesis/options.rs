//! Mistakes in options, and signing in with a role.

use swiftwater::connectors::IntoSource;
use wiremock::matchers::{any, body_string_contains, header, header_regex};
use wiremock::{Mock, MockServer, ResponseTemplate};

use super::*;

#[tokio::test]
async fn wrong_options_are_refused_by_name() {
    let unused = MockServer::start().await;
    let cases = [
        ("streamName", "a b", "not a stream's name"),
        ("region", "eu west", "must name an AWS region"),
        ("initialPosition", "first", "`trim_horizon`"),
        ("initialPosition", r#"{"at_timestamp": "06/07/2026 10:00:00 PDT"}"#, "ISO 8601"),
        ("initialPositon", "latest", "did you mean `initialPosition`"),
        ("consumerMode", "efo", "only `polling`"),
        ("maxFetchRate", "0", "MiB a second"),
        ("shardsPerTask", "5", "no use here"),
        ("roleExternalId", "x", "needs `roleArn`"),
        ("schema", "_shardId STRING", "Kinesis' own columns"),
    ];
    for (option, value, phrase) in cases {
        let error =
            connector(&unused.uri(), STREAM).json(SCHEMA).option(option, value).into_source().err().expect(option);
        assert!(error.to_string().contains(phrase), "{option}: {error}");
        assert_eq!(error.option(), Some(option), "{error}");
    }
    let by_arn = Kinesis::arn("arn:aws:kinesis:eu-north-1:000000000000:stream/orders").option("endpoint", unused.uri());
    assert!(by_arn.clone().into_source().unwrap().describe().ends_with("in eu-north-1"));
    assert_refused(by_arn.option("streamName", STREAM).into_source(), &["exactly one of"]);
}

#[tokio::test]
async fn a_role_is_assumed_once_and_its_keys_sign_the_calls() -> Result<()> {
    let (sts, kinesis) = (MockServer::start().await, MockServer::start().await);
    let keys = "<AssumeRoleResponse xmlns=\"https://sts.amazonaws.com/doc/2011-06-15/\"><AssumeRoleResult><Credentials>\
        <AccessKeyId>role-key</AccessKeyId><SecretAccessKey>role-secret</SecretAccessKey>\
        <SessionToken>role-token</SessionToken><Expiration>2100-01-01T00:00:00Z</Expiration>\
        </Credentials></AssumeRoleResult></AssumeRoleResponse>";
    Mock::given(header_regex("authorization", "Credential=dummy-access-key/.*/us-east-1/sts/"))
        .and(body_string_contains(
            "RoleArn=arn%3Aaws%3Aiam%3A%3A1%3Arole%2Fr&RoleSessionName=swiftwater&ExternalId=right",
        ))
        .respond_with(ResponseTemplate::new(200).set_body_string(keys))
        .expect(1)
        .mount(&sts)
        .await;
    let denied =
        "<ErrorResponse><Error><Code>AccessDenied</Code><Message>not allowed</Message></Error></ErrorResponse>";
    Mock::given(any()).respond_with(ResponseTemplate::new(403).set_body_string(denied)).mount(&sts).await;
    let stream =
        json!({"StreamDescriptionSummary": {"StreamCreationTimestamp": 1, "RetentionPeriodHours": 24}, "Shards": []});
    Mock::given(header_regex("authorization", "Credential=role-key/.*/us-east-1/kinesis/"))
        .and(header("x-amz-security-token", "role-token"))
        .respond_with(ResponseTemplate::new(200).set_body_json(stream))
        .expect(2)
        .mount(&kinesis)
        .await;
    let source =
        connector(&kinesis.uri(), STREAM).option("roleArn", "arn:aws:iam::1:role/r").option("stsEndpoint", sts.uri());
    source.clone().option("roleExternalId", "right").into_source()?.check().await?;
    assert_refused(source.into_source()?.check().await, &["cannot assume the role", "AccessDenied not allowed"]);
    Ok(())
}
