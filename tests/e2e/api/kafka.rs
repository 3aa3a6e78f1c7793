//! Kafka's own columns, used as Spark's users write them.

use serde_json::json;
use swiftwater::Result;
use swiftwater_tests::{Record, kafka};

use super::*;

/// A topic that holds three keyed messages.
async fn messages() -> Kafka {
    let kafka = kafka().await;
    let topic = kafka.topic(1).await;
    let records = [("ann", r#"{"shop": 1}"#), ("bob", r#"{"shop": 9}"#), ("ann", r#"{"shop": 2}"#)];
    kafka.produce(&topic, records.map(|(key, value)| Record::new(value).key(key))).await;
    Kafka::new(kafka.brokers()).subscribe(topic).starting_offsets("earliest")
}

async fn raw() -> Stream {
    Pipeline::new("test").read_stream(messages().await).unwrap()
}

/// What `stream` writes to a topic, as `key=value`.
async fn produced(stream: Stream) -> Result<Vec<String>> {
    let (kafka, mut pipeline) = (kafka().await, Pipeline::new("test"));
    let topic = kafka.topic(1).await;
    pipeline.create_sink("out", Kafka::new(kafka.brokers()).topic(&topic))?;
    pipeline.update_flow("flow", "out", stream).parallelism(1);
    drain(&pipeline).await?;
    Ok(kafka.records(&topic).await.iter().map(|record| format!("{}={}", record.key_text(), record.text())).collect())
}

#[tokio::test]
async fn raw_columns_pass_through() -> Result<()> {
    let copy = raw().await.select_expr(["CAST(key AS STRING)", "CAST(value AS STRING)"])?;
    assert_eq!(produced(copy).await?, [r#"ann={"shop": 1}"#, r#"bob={"shop": 9}"#, r#"ann={"shop": 2}"#]);
    Ok(())
}

#[tokio::test]
async fn a_cast_key_joins_a_broadcast_table() -> Result<()> {
    let users = table("id STRING, name STRING", &[r#"{"id": "bob", "name": "Robert"}"#]);
    let users = Pipeline::new("test").read(users).await?;
    let named = raw().await.join(broadcast(users), "CAST(key AS STRING) = id")?;
    let named = named.select_expr(["key", "to_json(struct(name, offset)) AS value"])?;
    assert_eq!(produced(named).await?, [r#"bob={"name":"Robert","offset":1}"#]);
    Ok(())
}

#[tokio::test]
async fn messages_are_counted_by_key() -> Result<()> {
    let counts = raw().await.group_by(["CAST(key AS STRING)"]).count()?;
    let counts = counts.select_expr(["key", "CAST(count AS STRING) AS value"])?;
    assert_eq!(produced(counts).await?, ["ann=1", "bob=1", "ann=2"]);
    Ok(())
}

#[tokio::test]
async fn sql_can_name_every_raw_column() -> Result<()> {
    let mut pipeline = Pipeline::new("test");
    pipeline.create_view("raw", pipeline.read_stream(messages().await)?)?;
    let all = pipeline.sql("SELECT key, value, topic, partition, offset, timestamp, timestampType FROM raw");
    assert_eq!(names(all), ["key", "value", "topic", "partition", "offset", "timestamp", "timestampType"]);
    let last = pipeline.sql("SELECT CAST(key AS STRING), max(offset) AS last FROM raw GROUP BY CAST(key AS STRING)")?;
    let rows = written_to(MemorySink::new().keyed(["key"]), last).await?;
    assert_eq!(rows, json!([{"key": "ann", "last": 2}, {"key": "bob", "last": 1}]));
    Ok(())
}

#[tokio::test]
async fn steps_reach_hidden_columns_but_do_not_write_them() -> Result<()> {
    let pipeline = Pipeline::new("test");
    let shops = broadcast(pipeline.read(shops()).await?);
    let joined = pipeline.read_stream(messages().await.json("shop BIGINT"))?.alias("m")?;
    let joined = joined.filter("_offset > 0")?.join(shops, ["shop"])?.with_column("shop", "shop * 10")?;
    assert_eq!(names(Ok(joined.clone())), ["shop", "city"]);
    assert_eq!(written(Ok(joined.clone())).await, json!([{"shop": 20, "city": "Rome"}]));
    let shown = joined.select(["*", "m._offset", "CAST(_key AS STRING)"]);
    assert_eq!(written(shown).await, json!([{"shop": 20, "city": "Rome", "_offset": 2, "_key": "ann"}]));
    Ok(())
}

#[tokio::test]
async fn sql_reaches_hidden_columns_but_no_star_has_them() -> Result<()> {
    let mut pipeline = pipeline().await;
    pipeline.create_view("visits", pipeline.read_stream(messages().await.json("shop BIGINT"))?.filter("shop < 5")?)?;
    assert_eq!(names(pipeline.sql("SELECT * FROM visits")), ["shop"]);
    assert_eq!(names(pipeline.sql("SELECT * FROM (SELECT v.*, _key FROM visits v)")), ["shop", "_key"]);
    assert_eq!(names(pipeline.sql("SELECT * FROM visits UNION ALL SELECT shop FROM payments")), ["shop"]);
    let query =
        "SELECT *, v._offset, to_json(struct(*)) AS json FROM visits v JOIN shops USING (shop) WHERE _offset > 0";
    let expected = json!([{"shop": 2, "city": "Rome", "_offset": 2, "json": r#"{"shop":2,"city":"Rome"}"#}]);
    assert_eq!(written(pipeline.sql(query)).await, expected);
    Ok(())
}

#[tokio::test]
async fn check_reports_a_missing_topic_together_with_a_missing_sink() -> Result<()> {
    let mut pipeline = Pipeline::new("test");
    let missing = pipeline.read_stream(Kafka::new(kafka().await.brokers()).subscribe("never_created"))?;
    pipeline.update_flow("flow", "nowhere", missing);
    assert_refused(pipeline.check().await, &["no sink named `nowhere`", "never_created"]);
    Ok(())
}
