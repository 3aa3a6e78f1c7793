//! Joins of streams, dead letters and idle partitions, whose rows and watermarks cross between shares.

use serde_json::json;
use swiftwater_tests::{Record, eventually_eq, kafka};

use super::shop::Shop;

/// A second source, with an idle timeout.
const REFUNDS: &str = r#"
[sources.refunds]
format = "kafka"
kafka.bootstrap.servers = "${BROKERS}"
subscribe = "${REFUNDS}"
startingOffsets = "earliest"
valueFormat = "json"
schema = "id BIGINT, ts TIMESTAMP"
watermark = { column = "ts", delay = "0 seconds", idleTimeout = "1 second" }
[sinks.letters]
format = "postgresql"
url = "${DATABASE}"
dbtable = "letters"
"#;

/// Refunds have three partitions, and only the first is used.
async fn shop_with_refunds(flows: &'static [&'static str]) -> (Shop, String) {
    let (mut shop, refunds) = (Shop::new(flows, 2).await, kafka().await.topic(3).await);
    shop.set("REFUNDS", &refunds);
    (shop, refunds)
}

fn refund(id: i64, second: i64) -> Record {
    let ts = chrono::DateTime::from_timestamp(1_800_000_000 + second, 0).unwrap().to_rfc3339();
    Record::from(json!({ "id": id, "ts": ts })).partition(0)
}

#[tokio::test]
async fn a_left_join_of_two_streams_keeps_its_waiting_rows_when_the_shares_move() {
    const JOIN: &str = r#"
    [flows.refunded]
    target = "copy"
    sql = """SELECT p.id, r.id AS refund FROM payments p LEFT JOIN refunds r
    ON p.id = r.id AND r.ts BETWEEN p.ts AND p.ts + INTERVAL '1 second'"""
    "#;
    let ((shop, refunds), kafka) = (shop_with_refunds(&[REFUNDS, JOIN]).await, kafka().await);
    let sql = "SELECT count(*), count(DISTINCT id), count(refund) FROM copy WHERE id < 100";
    let counts = async || shop.database.try_rows(sql).await.unwrap_or_default();
    tokio::join!(shop.pay(), kafka.produce(&refunds, (0..10).map(|id| refund(id, 0))));
    let first = shop.start(&["--shares", "2"]);
    eventually_eq(["10|10|10"], counts).await;
    first.stop().await;

    kafka.produce(&refunds, (10..30).map(|id| refund(id, 1)).chain([refund(-1, 9)])).await;
    let second = shop.start(&[]);
    eventually_eq(["30|30|30"], counts).await;
    for _ in 0..3 {
        shop.pay().await;
    }
    eventually_eq(["100|100|30"], counts).await;
    second.stop().await;
}

#[tokio::test]
async fn windows_close_past_idle_shares_and_bad_rows_on_both_sides_of_a_shuffle_become_dead_letters() {
    const WINDOWED: &str = r#"
    [flows.windowed]
    target = "copy"
    outputMode = "append"
    deadLetter = "letters"
    sql = "SELECT id, count(*) AS n FROM refunds GROUP BY id, window(ts, '1 second')"
    "#;
    let ((shop, refunds), kafka) = (shop_with_refunds(&[REFUNDS, WINDOWED]).await, kafka().await);
    let rows = async |sql| shop.database.try_rows(sql).await.unwrap_or_default();
    // The fourth share has no partition at all.
    let copy = shop.start(&["--shares", "4"]);
    kafka.produce(&refunds, (0..40).map(|id| refund(id % 20, 0)).chain([refund(0, 5)])).await;
    eventually_eq(["20|40"], async || rows("SELECT count(*), sum(n) FROM copy").await).await;

    kafka.produce(&refunds, [Record::from("not JSON").partition(1), refund(7, 0)]).await;
    let sql = "SELECT step, source_topic, source_partition, source_offset FROM letters ORDER BY 1";
    eventually_eq([format!("late|{refunds}|0|41"), format!("source|{refunds}|1|0")], async || rows(sql).await).await;
    assert_eq!(rows("SELECT DISTINCT flow FROM letters").await, ["windowed"]);
    copy.stop().await;
    assert_eq!(rows("SELECT count(*), sum(n) FROM copy").await, ["20|40"]);
}
