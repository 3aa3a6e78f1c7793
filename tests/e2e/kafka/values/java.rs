//! Bytes that Avro's and Protobuf's Java libraries wrote, and ours as they read them.

use std::path::{Path, PathBuf};
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use swiftwater_tests::kafka_class_path;

use super::*;

fn beside(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("e2e/kafka/values").join(name)
}

/// Java's bytes for the samples. It fails if `ours` are given and do not read the same.
async fn java(format: &str, schema: &str, ours: &[Vec<u8>]) -> Vec<Vec<u8>> {
    let mut java = Command::new("java");
    java.args(["-XX:TieredStopAtLevel=1", "-cp", kafka_class_path().await]).arg(beside("Peer.java")).arg(format);
    java.arg(beside(schema)).arg(beside(&format!("orders.{format}.txt")));
    let mut process = Process::spawn(java.args(ours.iter().map(|value| BASE64_STANDARD.encode(value))));
    assert!(process.wait().await.success(), "{}", process.output());
    process.stdout().lines().map(|line| BASE64_STANDARD.decode(line).unwrap()).collect()
}

async fn exchange(format: &str, schema: &str, with_format: impl Fn(Kafka) -> Kafka, rows: [Value; 2]) -> Result<()> {
    let (input, output) = (topic_of(java(format, schema, &[]).await).await, kafka().await.topic(1).await);
    let source = with_format(from_start(&input).await);
    assert_eq!(Job::new().rows(source.clone(), ALL).await?, rows);

    drain(&Job::new().pipeline(source, ALL, with_format(connector().await.topic(&output)))?).await?;
    let ours = values_in(&output).await;
    assert_eq!(java(format, schema, &ours).await.len(), ours.len());
    Ok(())
}

#[tokio::test]
async fn avro_is_exchanged_with_java() -> Result<()> {
    let rows = [
        json!({"id": 9007199254740993_i64, "note": "Café", "paid": true, "weight": 0.1, "rate": -2.5, "state": "SENT",
            "code": "YWI=", "total": -12.34, "day": "2026-03-01", "at": "2026-03-01T09:30:00.250Z",
            "items": [{"count": i32::MIN}, {"count": 1}], "tags": {"k": "v"}, "gift": {"long": null, "Item": {"count": 3}}}),
        json!({"id": i64::MIN, "note": null, "rate": null, "paid": false, "weight": 0.0, "state": "NEW", "code": "AAA=", "total": 1.28,
            "day": "1969-12-31", "at": "1969-12-31T23:59:59.999Z", "items": [], "tags": {}, "gift": {"long": 7, "Item": null}}),
    ];
    exchange("avro", "order.avsc", |kafka| kafka.avro_schema(beside("order.avsc").display()), rows).await
}

#[tokio::test]
async fn protobuf_is_exchanged_with_java() -> Result<()> {
    let rows = [
        json!({"id": 9007199254740993_i64, "note": "Café", "serial": u64::MAX, "change": i64::MIN, "shelf": -2,
            "weight": 0.1, "state": "SENT", "at": "1969-12-31T23:59:59.250Z", "paid": false,
            "items": [{"count": i32::MIN}, {"count": 0}], "rates": Vec::from_iter((1..=17).map(f64::from)),
            "codes": {"-1": "YWI="}, "card": null, "extra": {"count": 3}}),
        json!({"id": -1, "note": "", "serial": 0, "change": 0, "shelf": 0, "weight": 0.0, "state": "NEW", "items": [],
            "rates": [], "codes": {}, "card": "", "extra": null, "at": null, "paid": null}),
    ];
    exchange("protobuf", "order.txtpb", |kafka| kafka.protobuf_schema(beside("order.proto"), "Order"), rows).await
}
