//! What the API itself does for Postgres and Lakebase. The sink has tests of its own.

use serde_json::json;
use swiftwater::Result;
use swiftwater_tests::{Record, kafka, postgres};
use wiremock::matchers::path;
use wiremock::{Mock, MockServer, ResponseTemplate};

use super::*;

#[tokio::test]
async fn payments_from_kafka_are_joined_totalled_and_upserted() -> Result<()> {
    let (kafka, database, folder) = (kafka().await, postgres().await.database().await, tempfile::tempdir().unwrap());
    let (topic, csv) = (kafka.topic(2).await, folder.path().join("merchants.csv"));
    std::fs::write(&csv, "merchant_id,category\n1,food\n2,fuel\n").unwrap();

    let mut pipeline = Pipeline::new("payments").storage(folder.path().join("checkpoints"));
    let merchants = pipeline.read(Csv::new(csv)).await?;
    let payments = Kafka::new(kafka.brokers()).subscribe(&topic);
    let totals = pipeline
        .read_stream(payments.json("user_id STRING, merchant_id BIGINT, amount BIGINT"))?
        .filter("amount > 0")?
        .join(broadcast(merchants), ["merchant_id"])?
        .group_by(["user_id", "category"])
        .agg(["count(*) AS n", "sum(amount) AS total"])?;
    let table = Postgres::url(database.url()).table("public.totals").upsert_key(["user_id", "category"]);
    pipeline.create_sink("totals", table)?;
    pipeline.update_flow("totals_by_user", "totals", totals).trigger(Trigger::real_time("10 seconds")?);

    let running = pipeline.start().await?;
    let payment = |(merchant, amount)| json!({"user_id": "ann", "merchant_id": merchant, "amount": amount}).to_string();
    kafka.produce(&topic, [(1, 5), (2, 7), (1, 6), (1, -1), (3, 9)].map(payment).map(Record::new)).await;
    running.process_all_available().await?;
    assert_eq!(database.rows("SELECT * FROM totals ORDER BY category").await, ["ann|food|2|11", "ann|fuel|1|7"]);
    running.stop().await
}

#[tokio::test]
async fn exactly_once_needs_storage() -> Result<()> {
    let (database, folder) = (postgres().await.database().await, tempfile::tempdir().unwrap());
    let mut pipeline = pipeline().await;
    pipeline.create_sink("log", Postgres::url(database.url()).table("log"))?;
    pipeline.append_flow("copy", "log", pipeline.sql("SELECT amount FROM payments")?);
    assert_refused(pipeline.start().await, &["sink `log` delivers exactly once, which needs `storage`"]);

    drain(&pipeline.storage(folder.path())).await?;
    assert_eq!(database.rows("SELECT amount FROM log ORDER BY 1").await, ["-5", "7", "10"]);
    Ok(())
}

#[tokio::test]
async fn to_table_adds_a_flow_that_asks_unity_catalog_for_its_target() -> Result<()> {
    let workspace = MockServer::start().await;
    let lookup = Mock::given(path("/api/2.0/postgres/catalogs/shop")).respond_with(ResponseTemplate::new(403));
    lookup.expect(1..).mount(&workspace).await;

    let mut pipeline = pipeline().await;
    let payments = pipeline.sql("SELECT * FROM payments")?;
    let options = |sink: Lakebase| sink.workspace(workspace.uri()).token("dummy");
    assert_refused(payments.clone().to_table_with(&mut pipeline, "payments", options), &["catalog.schema.table"]);
    payments.to_table_with(&mut pipeline, "shop.public.payments", options)?;
    assert_refused(pipeline.check().await, &["flow `shop.public.payments`: sink `shop.public.payments`", "403"]);
    Ok(())
}
