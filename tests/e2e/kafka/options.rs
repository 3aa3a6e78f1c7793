//! Mistakes that are found before anything connects.

use swiftwater::connectors::IntoSource;

use super::*;

/// Never contacted.
fn idle() -> Kafka {
    Kafka::new("127.0.0.1:1")
}

#[test]
fn wrong_source_options_are_refused_by_name() {
    let cases = [
        ("startingOfsets", "earliest", "did you mean `startingOffsets`"),
        ("startingOffsets", "first", "`earliest`, `latest` or JSON"),
        ("startingOffsets", r#"{"t":{"0":-3}}"#, "below -2"),
        ("startingTimestamp", "-1", "milliseconds"),
        ("endingOffsets", "latest", "tables only"),
        ("subscribe", " , ", "names no topic"),
        ("subscribe", "a b", "cannot be a topic's name"),
        ("maxPartitions", "0", "not a usable number"),
        ("minPartitions", "4", "repartition"),
        ("maxTriggerDelay", "1s", "needs `minOffsetsPerTrigger`"),
        ("valueFormat", "json", "needs `schema`"),
        ("valueFormat", "xml", "not supported"),
        ("kafka.bootstrap.servers", "host:port", "no valid port"),
        ("kafka.auto.offset.reset", "earliest", "startingOffsets"),
        ("kafka.enable.auto.commit", "true", "checkpoints"),
        ("kafka.fetch.wait.max.ms", "soon", "Invalid value"),
        ("kafka.ssl.ca.location", "ca.pem", "needs `kafka.security.protocol`"),
        ("kafka.sasl.password", "dummy", "needs `kafka.security.protocol`"),
        ("kafka.security.protocol", "sasl_ssl", "needs `kafka.sasl.mechanism`"),
        ("kafka.no.such.setting", "1", "No such configuration property"),
    ];
    for (option, value, phrase) in cases {
        let error = idle().subscribe("t").option(option, value).into_source().err().expect(option);
        assert!(error.to_string().contains(phrase), "{option}: {error}");
        assert_eq!(error.option(), Some(option), "{error}");
    }
    assert_refused(idle().into_source(), &["exactly one of"]);
    assert_refused(idle().subscribe("t").subscribe_pattern("t").into_source(), &["exactly one of"]);
    assert_refused(idle().subscribe("t").json("_key STRING").into_source(), &["Kafka's own columns"]);
}

#[test]
fn settings_that_would_weaken_the_sink_are_refused_under_any_name() {
    let weak =
        [("acks", "1"), ("request.required.acks", "0"), ("enable.idempotence", "false"), ("delivery.timeout.ms", "9")];
    for (setting, value) in weak {
        assert_refused(
            idle().topic("t").option(format!("kafka.{setting}"), value).into_sink(),
            &[setting, "cannot be changed"],
        );
    }
    assert!(idle().topic("t").option("kafka.acks", "all").option("kafka.linger.ms", 5).into_sink().is_ok());
    assert_refused(idle().exactly_once().into_sink(), &["needs the `topic` option"]);
}

#[test]
fn secrets_are_never_shown() {
    let secret = "dummy-secret";
    let mistakes = [
        ("kafka.sasl.pasword", secret.to_owned()),
        ("kafka.sasl.password", format!("{secret}\0")),
        ("kafka.sasl.jaas.config", format!("Module required password=\"{secret}\";")),
        ("kafka.bootstrap.servers", format!("user:{secret}@127.0.0.1:1")),
    ];
    for (option, value) in mistakes {
        let source = idle().subscribe("t").option(option, value);
        assert!(!format!("{source:?}").contains(secret));
        assert!(!assert_refused(source.into_source(), &[option]).contains(secret));
    }
}

#[tokio::test]
async fn rows_that_do_not_fit_the_sink_are_refused_by_check() {
    let topic = kafka().await.topic(1).await;
    let sink = connector().await.topic(&topic);
    let cases = [
        ("SELECT key FROM input", sink.clone(), "no column `value`"),
        ("SELECT 1 AS value FROM input", sink.clone(), "STRING or BINARY"),
        (COPY, sink.clone().key_column("key"), "needs `valueFormat"),
        (COPY, sink.write_json().key_column("kye"), "no column `kye`"),
        (COPY, connector().await, "option `topic` is required"),
    ];
    for (sql, sink, phrase) in cases {
        let job = Job::new();
        assert_refused(job.pipeline(from_start(&topic).await, sql, sink).unwrap().check().await, &[phrase]);
    }
}

#[tokio::test]
async fn an_interval_that_no_transaction_could_last_is_refused() -> Result<()> {
    let (topic, trigger) = (kafka().await.topic(1).await, Trigger::real_time("5 minutes")?);
    let check = async |sink: Kafka| {
        let job = Job::new();
        job.pipeline_with(from_start(&topic).await, COPY, sink, |flow| _ = flow.trigger(trigger))?.check().await
    };
    let sink = connector().await.topic(&topic);
    assert_refused(check(sink.clone().exactly_once()).await, &["would last 5m", "transaction.timeout.ms"]);
    check(sink.clone().exactly_once().option("kafka.transaction.timeout.ms", 600_000)).await?;
    check(sink).await.map(drop)
}
