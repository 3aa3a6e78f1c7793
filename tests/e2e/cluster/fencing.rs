//! Keyed messages into Kafka, at least once.

use std::collections::BTreeMap;

use serde_json::json;
use swiftwater_tests::{Record, Signal, eventually_eq, kafka};

use super::shop::Shop;
use crate::cli::assert_has;

const COUNTS: &str = r#"
[sinks.counts]
format = "kafka"
kafka.bootstrap.servers = "${BROKERS}"
kafka.linger.ms = "${LINGER}"
topic = "${OUTPUT}"
valueFormat = "json"
keyColumn = "user_id"
[flows.counts]
target = "counts"
sql = "SELECT user_id, count(*) AS n FROM payments GROUP BY user_id"
"#;

/// The sum of what compaction would leave.
async fn last_counts(shop: &Shop) -> i64 {
    let records = kafka().await.records(&shop.output).await;
    let last = BTreeMap::from_iter(records.iter().map(|record| (record.key_text(), record.json()["n"].as_i64())));
    last.into_values().flatten().sum()
}

#[tokio::test]
async fn a_copy_that_wakes_with_totals_in_its_client_cannot_put_them_over_newer_ones() {
    let mut shop = Shop::new(&[COUNTS], 1).await;
    shop.set("LINGER", "6000");
    let mut paused = shop.start(&[]);
    shop.pay().await;
    paused.process.wait_for_output("is not acknowledging rows").await;
    paused.process.signal(Signal::SIGSTOP);

    shop.set("LINGER", "0");
    let successor = shop.start(&[]);
    shop.pay().await;
    eventually_eq(200, async || last_counts(&shop).await).await;

    // Its linger is over, so it sends at once. The successor keeps the share, and has no reason to write again.
    paused.process.signal(Signal::SIGCONT);
    paused.process.wait_for_output("paused or cut off").await;
    paused.stop().await;
    assert_eq!(last_counts(&shop).await, 200);
    successor.stop().await;
}

#[tokio::test]
async fn a_message_that_is_too_large_is_set_aside_and_the_rest_of_its_transaction_keeps_its_order() {
    const PADDED: &str = r#"
    [sinks.letters]
    format = "postgresql"
    url = "${DATABASE}"
    dbtable = "letters"
    [sinks.padded]
    format = "kafka"
    kafka.bootstrap.servers = "${BROKERS}"
    topic = "${SMALL}"
    valueFormat = "json"
    keyColumn = "user_id"
    [flows.padded]
    target = "padded"
    deadLetter = "letters"
    sql = "SELECT id, user_id, repeat('x', CASE id WHEN 70 THEN 20000 ELSE 1 END) AS pad FROM payments"
    "#;
    let (mut shop, kafka) = (Shop::new(&[PADDED], 1).await, kafka().await);
    let small = kafka.topic_with(1, &[("max.message.bytes", "10000")]).await;
    shop.set("SMALL", &small);
    let copy = shop.start(&[]);
    shop.pay().await;
    kafka.consume(&small, 99).await;
    shop.pay().await;

    let ids: Vec<_> = kafka.consume(&small, 199).await.iter().map(Record::json).map(|row| row["id"].clone()).collect();
    assert_eq!(ids, Vec::from_iter((0..200).filter(|&id| id != 70).map(|id| json!(id))));
    copy.stop().await;
    assert_has(&shop.database.rows("SELECT source_offset, reason FROM letters").await.concat(), "70|Kafka refused");
}
