//! Kills, and a server that goes away.

use std::time::Instant;

use futures::SinkExt;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::*;

pub fn random_change(random: &mut StdRng) -> String {
    let (id, quantity) = (random.random_range(0..60), random.random_range(1..100));
    match random.random_range(0..6) {
        0..3 => format!("INSERT INTO orders VALUES ({id}, {quantity}) ON CONFLICT DO NOTHING;"),
        3 | 4 => format!("UPDATE orders SET quantity = {quantity} WHERE id % 20 = {id} % 20;"),
        _ => format!("DELETE FROM orders WHERE id = {id};"),
    }
}

#[tokio::test]
async fn the_history_matches_the_table_after_random_changes_with_kills_in_between() {
    on_each_version(async |case| {
        case.execute(ORDERS).await;
        let (mut random, client) = (StdRng::seed_from_u64(9), case.database.client().await);
        for round in 0..9 {
            // The changes go on while the process starts, takes its snapshots and is killed.
            let mut process = case.spawn();
            let (mut left, spawned) = (random.random_range(0..120), Instant::now());
            while left > 0 {
                let transaction: String = (0..random.random_range(1..4)).map(|_| random_change(&mut random)).collect();
                client.batch_execute(&transaction).await.unwrap();
                tokio::time::sleep(Duration::from_millis(4)).await;
                assert!(process.exit_status().is_none() && spawned.elapsed() < PATIENCE, "{}", process.output());
                left -= i32::from(process.stderr().contains("is running"));
            }
            match round {
                3 => case.execute("ALTER TABLE orders ALTER quantity TYPE bigint").await,
                6 => case.execute("TRUNCATE orders").await,
                _ => {}
            }
            process.kill();
        }
        let _feed = case.start_after("").await;
        let table = case.database.rows("SELECT id, quantity FROM orders ORDER BY id").await;
        assert!(!table.is_empty());
        assert_eq!(case.current("orders", "id, quantity").await, table);
        let latest =
            "SELECT id, quantity FROM (SELECT *, row_number() OVER (PARTITION BY id ORDER BY _sort_by DESC) AS age
                      FROM history) WHERE age = 1 AND _pg_change_type <> 'delete' ORDER BY id";
        assert_eq!(case.query("lb_orders_history", latest).await, table);
    })
    .await;
}

#[tokio::test]
async fn rows_that_share_a_place_in_the_log_appear_once_after_a_kill_before_the_slot_is_told() {
    on_each_version(async |case| {
        case.execute(ORDERS).await;
        let mut process = case.spawn();
        let status =
            async || case.database.try_rows("SELECT status FROM swiftwater.feed_tables").await.unwrap_or_default();
        eventually_eq(["streaming"], status).await;
        let (blocker, client) = (case.database.client().await, case.database.client().await);
        blocker.batch_execute("BEGIN; LOCK swiftwater.feed_tables IN EXCLUSIVE MODE").await.unwrap();
        let mut copy = Box::pin(client.copy_in("COPY orders FROM STDIN").await.unwrap());
        copy.send(std::io::Cursor::new((0..5000).map(|id| format!("{id}\t1\n")).collect::<String>())).await.unwrap();
        copy.as_mut().finish().await.unwrap();

        let count = async || case.query("lb_orders_history", "SELECT count(*), count(DISTINCT id) FROM history").await;
        eventually_eq(["5000|5000"], &count).await;
        process.kill();
        drop(blocker);
        let _feed = case.start_after("INSERT INTO orders VALUES (-1, 1)").await;
        assert_eq!(count().await, ["5001|5001"]);
    })
    .await;
}

#[tokio::test]
async fn the_feed_lets_the_server_shut_down_and_rides_out_its_crash() {
    let mut server = logical().start().await;
    let case = Case::on(&server).await;
    let feed = case.start_after(&format!("{ORDERS}; INSERT INTO orders VALUES (1, 1)")).await;
    server.restart().await;
    case.apply(&feed, ["INSERT INTO orders VALUES (2, 1)"]).await;
    server.stop();
    server.restart().await;
    case.apply(&feed, ["INSERT INTO orders VALUES (3, 1)"]).await;
    assert_eq!(case.history("orders", "id").await, ["insert|1", "insert|2", "insert|3"]);
}
