//! Schemas from a registry, and to it.

use super::mock_registry::{MockRegistry, PASSWORD};
use super::*;

fn framed(id: u8, body: &[u8]) -> Record {
    Record::new([&[0, 0, 0, 0, id], body].concat())
}

fn avro(fields: Value) -> Value {
    json!({"schema": json!({"type": "record", "name": "Mark", "fields": fields}).to_string()})
}

fn proto(text: &str) -> Value {
    json!({"schemaType": "PROTOBUF", "schema": format!("syntax = 'proto3'; {text}")})
}

fn referring(mut schema: Value, name: &str, subject: &str) -> Value {
    schema["references"] = json!([{"name": name, "subject": subject, "version": 1}]);
    schema
}

#[tokio::test]
async fn an_explicit_null_stays_null_and_only_a_missing_field_gets_the_default() -> Result<()> {
    let (registry, topic) = (MockRegistry::start().await, kafka().await.topic(1).await);
    let (n, subject) = (json!({"name": "n", "type": "int"}), format!("{topic}-value"));
    let old = registry.state().add(&subject, avro(json!([n])));
    let grade = json!({"name": "grade", "type": ["string", "null"], "default": "B"});
    let new = registry.state().add(&subject, avro(json!([n, grade])));
    kafka().await.produce(&topic, [framed(new, &[2, 2]), framed(old, &[4]), framed(new, b"\x06\x00\x02A")]).await;

    let rows = Job::new().rows(registry.serving(from_start(&topic).await.avro()), ALL).await?;
    assert_eq!(rows, [json!({"n": 1, "grade": null}), json!({"n": 2, "grade": "B"}), json!({"n": 3, "grade": "A"})]);
    assert_eq!(registry.state().fetches_by_id, 2);
    Ok(())
}

#[tokio::test]
async fn avro_writers_may_change_mid_stream_and_only_what_cannot_be_read_is_set_aside() -> Result<()> {
    let registry = MockRegistry::start().await;
    registry.state().add("shop/money", json!({"schema": r#"{"type":"enum","name":"shop.Money","symbols":["EUR"]}"#}));
    let reordered = avro(json!([{"name": "in", "type": "shop.Money"}, {"name": "n", "type": "long"}]));
    let [renamed, reordered, retyped, lacking, other] = [
        avro(json!([{"name": "count", "type": "int"}])),
        referring(reordered, "shop.Money", "shop/money"),
        avro(json!([{"name": "n", "type": "string"}])),
        avro(json!([])),
        proto("message Mark {}"),
    ]
    .map(|schema| registry.state().add("marks", schema));
    let bad = [framed(retyped, b"\x02x"), framed(lacking, &[]), framed(other, &[0]), framed(99, &[]), "{}".into()];
    let topic = topic_of([framed(renamed, &[2])].into_iter().chain(bad).chain([framed(reordered, &[0, 4])])).await;

    let own = avro(json!([{"name": "n", "type": "long", "aliases": ["count"]}]));
    let (source, sink) = (from_start(&topic).await.avro_schema(own["schema"].as_str().unwrap()), MemorySink::new());
    let letters = set_aside(registry.serving(source), sink.clone()).await?;
    assert_eq!(sink.json_rows(), [json!({"n": 1}), json!({"n": 2})]);
    let reasons =
        [(1, "does not fit BIGINT"), (2, "no default"), (3, "PROTOBUF, not AVRO"), (4, "the id 99"), (5, "a zero")];
    assert_letters(&letters, &reasons);
    assert_eq!(letters[3]["source_value"], "AAAAAGM=");
    Ok(())
}

#[tokio::test]
async fn protobuf_fields_are_matched_by_number_across_versions_and_imports() -> Result<()> {
    let registry = MockRegistry::start().await;
    registry.state().add("money", proto("message Money { int64 cents = 1; }"));
    let old = registry.state().add("marks", proto("message Mark { int32 count = 1; }"));
    let new = proto("import 'a/money.proto'; message Other {} message Mark { int64 n = 1; Money fee = 2; }");
    let new = registry.state().add("marks", referring(new, "a/money.proto", "money"));
    let messages =
        [framed(old, &[0, 8, 1]), framed(new, &[2, 2, 8, 2, 0x12, 2, 8, 5]), framed(new, &[0]), framed(new, &[2, 8])];
    let source = registry.serving(from_start(&topic_of(messages).await).await.protobuf());

    let sink = MemorySink::new();
    let latest = source.clone().option("schemaRegistrySubject", "marks").option("protobufMessage", "Mark");
    assert_letters(&set_aside(latest, sink.clone()).await?, &[(2, "`Other`, not a `Mark`"), (3, "no message at [4]")]);
    assert_eq!(sink.json_rows(), [json!({"n": 1, "fee": null}), json!({"n": 2, "fee": {"cents": 5}})]);

    let sink = MemorySink::new();
    set_aside(source.option("schema", "n BIGINT"), sink.clone()).await?;
    assert_eq!(sink.json_rows(), [None, Some(2), None].map(|n| json!({"n": n})));
    Ok(())
}

#[tokio::test]
async fn an_outage_of_the_registry_delays_rows_and_makes_none_bad() -> Result<()> {
    let (registry, job, sink) = (MockRegistry::start().await, Job::new(), MemorySink::new());
    let id = registry.state().add("counts", json!({"schema": COUNT}));
    registry.state().is_down = true;
    let topic = topic_of((0..50).map(|n| framed(id, &[2 * n]))).await;
    let source = registry.serving(from_start(&topic).await.avro().option("schema", "n INT"));
    let pipeline = job.pipeline_with(source, ALL, sink.clone(), |flow| _ = flow.on_bad_row(OnBadRow::Skip))?;
    let running = pipeline.start().await?;
    let flow = &running.flows()[0];
    eventually_eq(true, async || flow.status().restarts > 0).await;

    registry.state().is_down = false;
    eventually_eq(Vec::from_iter((0..50).map(|n| json!({"n": n}))), async || sink.json_rows()).await;
    running.stop().await
}

#[tokio::test]
async fn a_refused_password_stops_the_flow_and_is_never_shown() -> Result<()> {
    let registry = MockRegistry::start().await;
    let id = registry.state().add("counts", json!({"schema": COUNT}));
    let topic = topic_of([framed(id, &[2])]).await;
    let source = from_start(&topic).await.avro_schema(COUNT);
    let with_login =
        |password: &str| source.clone().schema_registry(registry.url().replace("://", &format!("://user:{password}@")));
    let error = assert_refused(
        set_aside(with_login("dummy-wrong"), MemorySink::new()).await,
        &["401", "schemaRegistryPassword"],
    );
    assert!(!error.contains("dummy-wrong"), "{error}");
    assert_eq!(Job::new().rows(with_login(PASSWORD), ALL).await?, [json!({"n": 1})]);
    Ok(())
}

#[tokio::test]
async fn a_sink_registers_a_schema_for_its_rows_when_it_starts_and_not_at_check() -> Result<()> {
    let (registry, output) = (MockRegistry::start().await, kafka().await.topic(1).await);
    let row = json!({"n": 1, "s": {"at": ["2026-03-01T09:30:00.000Z"], "m": {"k": 1.5}}});
    let ddl = "n INT, s STRUCT<at: ARRAY<TIMESTAMP>, m: MAP<STRING, DECIMAL(3,1)>>";
    let (source, job) = (from_start(&topic_of([row.clone()]).await).await.json(ddl), Job::new());
    let sink = registry.serving(connector().await.topic(&output).avro());
    let existing_only = sink.clone().option("autoRegisterSchemas", false);
    assert_refused(
        job.pipeline(source.clone(), ALL, existing_only.clone())?.check().await,
        &["does not have this schema"],
    );
    job.pipeline(source.clone(), ALL, sink.clone())?.check().await?;
    assert!(registry.state().versions.is_empty());

    for sink in [sink.clone(), existing_only] {
        drain(&Job::new().pipeline(source.clone(), ALL, sink)?).await?;
    }
    assert_eq!(registry.state().versions.len(), 1);
    assert_eq!(values_in(&output).await[0][..7], [0, 0, 0, 0, 1, 2, 2]);
    assert_eq!(Job::new().rows(registry.serving(from_start(&output).await.avro()), ALL).await?, [row.clone(), row]);

    registry.state().is_strict = true;
    assert_refused(job.pipeline(source, "SELECT 'x' AS n FROM input", sink)?.check().await, &["a type differs"]);
    Ok(())
}

#[tokio::test]
async fn a_protobuf_sink_registers_its_imports_and_says_which_message_it_writes() -> Result<()> {
    let (registry, folder, output) = (MockRegistry::start().await, Folder::new("proto"), kafka().await.topic(1).await);
    folder.write("money.proto", "syntax = 'proto3'; message Money { int64 cents = 1; }");
    let imports = "import 'money.proto'; import 'google/protobuf/timestamp.proto';";
    let file = folder.write(
        "m.proto",
        format!("syntax = 'proto3'; {imports} message A {{}} message B {{ message C {{ Money fee = 1; }} }}"),
    );
    let source = from_start(&topic_of([json!({"fee": {"cents": 5}})]).await).await.json("fee STRUCT<cents: INT>");
    let sink = registry.serving(connector().await.topic(&output).protobuf_schema(file, "B.C"));
    drain(&Job::new().pipeline(source, ALL, sink)?).await?;

    assert_eq!(values_in(&output).await, [[0, 0, 0, 0, 2, 4, 2, 0, 0x0a, 2, 8, 5]]);
    let main = registry.state().versions[1].clone();
    assert_eq!([&main["subject"], &main["schemaType"]], [&json!(format!("{output}-value")), &json!("PROTOBUF")]);
    assert_eq!(main["references"], json!([{"name": "money.proto", "subject": "money.proto", "version": 1}]));
    Ok(())
}
