//! TLS, SASL, and brokers that are not there.

use std::time::Duration;

use swiftwater::ErrorKind;
use swiftwater_tests::{Certificates, KafkaServer, Proxy, SASL_PASSWORD, SASL_USER, free_port};

use super::*;

#[tokio::test]
async fn a_missing_topic_is_named_by_check_and_at_start() -> Result<()> {
    let (present, job) = (kafka().await.topic(1).await, Job::new());
    let absent = format!("{present}x");
    for (input, output) in [(&absent, &present), (&present, &absent)] {
        let pipeline = job.pipeline(from_start(input).await, COPY, connector().await.topic(output))?;
        let (checked, started) = tokio::join!(pipeline.check(), pipeline.start());
        assert_refused(checked, &[&format!("topic `{absent}` does not exist"), "did you mean"]);
        assert_refused(started, &[&format!("topic `{absent}` does not exist")]);
    }
    Ok(())
}

#[tokio::test]
async fn an_unreachable_broker_is_named_by_check_and_at_start() -> Result<()> {
    let (proxy, topic) = (Proxy::start(free_port()), kafka().await.topic(1).await);
    proxy.refuse();
    let (away, jobs) = (Kafka::new(proxy.address()), [Job::new(), Job::new()]);
    let reading = jobs[0].pipeline(away.clone().subscribe("t"), COPY, MemorySink::new())?;
    let writing = jobs[1].pipeline(from_start(&topic).await, COPY, away.topic("t"))?;
    let (a, b, c, d) = tokio::join!(reading.check(), reading.start(), writing.check(), writing.start());
    for outcome in [a.map(drop), b.map(drop), c.map(drop), d.map(drop)] {
        assert_eq!(outcome.as_ref().map_err(|error| error.kind()), Err(ErrorKind::Unavailable));
        assert_refused(outcome, &["cannot reach Kafka", &proxy.address()]);
    }
    Ok(())
}

#[tokio::test]
async fn tls_and_sasl_carry_rows_and_refuse_strangers() -> Result<()> {
    let server = kafka().await;
    let (input, output) = (server.topic(1).await, server.topic(1).await);
    server.produce(&input, ["1"]).await;
    let client = |protocol: &str, mechanism: Option<&str>| {
        let client = Kafka::new(server.secure_brokers(protocol)).option("kafka.security.protocol", protocol);
        mechanism.into_iter().fold(
            client.option("kafka.ssl.ca.location", server.ca_file().display()),
            |client, name| {
                let client = client.option("kafka.sasl.mechanism", name).option("kafka.sasl.username", SASL_USER);
                client.option("kafka.sasl.password", SASL_PASSWORD)
            },
        )
    };
    let copy = async |client: Kafka| -> Result<String> {
        let (job, source) = (Job::new(), client.clone().subscribe(&input).starting_offsets("earliest"));
        let flow = drain(&job.pipeline(source, COPY, client.topic(&output))?).await?;
        Ok(format!("{} {:?}", flow.explain(), flow.last_progress()))
    };
    let ways = [
        ("SSL", None),
        ("SASL_PLAINTEXT", Some("SCRAM-SHA-256")),
        ("SASL_SSL", Some("PLAIN")),
        ("SASL_SSL", Some("SCRAM-SHA-512")),
    ];
    for (protocol, mechanism) in ways {
        assert!(!copy(client(protocol, mechanism)).await?.contains(SASL_PASSWORD));
    }
    assert_eq!(numbers_in(&server.records(&output).await), [1; 4]);

    let stranger = client("SASL_SSL", Some("SCRAM-SHA-512")).option("kafka.sasl.password", "dummy-wrong-password");
    assert!(!assert_refused(copy(stranger).await, &["uthentication", "kafka.sasl"]).contains("dummy-wrong"));
    let folder = Folder::new("authority");
    let other_authority = folder.write("ca.pem", Certificates::new(&["127.0.0.1"]).authority);
    let distrustful = client("SSL", None).option("kafka.ssl.ca.location", other_authority.display());
    assert_refused(copy(distrustful).await, &["certificate"]);
    Ok(())
}

async fn await_status(running: &Running, phrase: &str, shown: bool) {
    eventually(phrase, async || {
        assert_eq!(running.flows()[0].exception(), None);
        running.flows()[0].status().message.contains(phrase) == shown
    })
    .await;
}

#[tokio::test]
async fn outages_show_in_the_status_and_the_flow_goes_on_after_them() -> Result<()> {
    let mut server = KafkaServer::builder().proxied().start().await;
    let (direct, proxied) = (Kafka::new(server.brokers()), Kafka::new(server.proxy().address()));
    let (input, output, job) = (server.topic(1).await, server.topic(1).await, Job::new());
    let pipeline = job.pipeline(direct.subscribe(&input), COPY, proxied.clone().topic(&output))?;
    let running = pipeline.start().await?;
    server.produce(&input, numbered(0..10, 0)).await;
    server.consume(&output, 10).await;

    // The sink's broker hangs. Its rows are sent again on a new connection, and stored once.
    server.proxy().stall();
    server.produce(&input, numbered(10..20, 0)).await;
    await_status(&running, "not acknowledging", true).await;
    server.proxy().cut();
    server.proxy().resume();
    await_status(&running, "not acknowledging", false).await;

    // The broker dies, and comes back.
    server.stop();
    await_status(&running, "cannot reach Kafka", true).await;
    server.restart().await;
    await_status(&running, "cannot reach Kafka", false).await;
    server.produce(&input, numbered(20..30, 0)).await;
    assert_eq!(numbers_in(&server.consume(&output, 30).await), all(0..30));
    running.stop().await?;

    // Records are deleted while two running readers cannot reach them.
    let (source, jobs, sink) = (proxied.subscribe(&input), [Job::new(), Job::new()], MemorySink::new());
    let strict = jobs[0].pipeline(source.clone(), TEXTS, MemorySink::new())?.start().await?;
    let tolerant = jobs[1].pipeline(source.clone().fail_on_data_loss(false), TEXTS, sink.clone())?.start().await?;
    server.proxy().refuse();
    server.proxy().cut();
    server.produce(&input, numbered(30..40, 0)).await;
    server.delete_records(&input, 0, 35).await;
    server.proxy().resume();
    assert_refused(strict.await_termination().await, &["offsets 30-34"]);
    eventually_eq(all(35..40), async || sorted_numbers(&sink.json_rows())).await;

    // A distant broker gets other queue sizes.
    server.proxy().delay(Duration::from_millis(10));
    let far_job = Job::new();
    let far = far_job.pipeline(
        source.starting_offsets("earliest"),
        COPY,
        Kafka::new(server.proxy().address()).topic(&output),
    )?;
    drain(&far).await?;
    assert_eq!(numbers_in(&server.records(&output).await), [all(0..30), all(35..40)].concat());

    // A flow stops although its broker is gone.
    server.stop();
    tolerant.stop().await
}
