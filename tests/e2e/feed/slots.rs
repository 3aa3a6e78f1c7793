//! The slot: it moves on, it outlasts a slow reader, and a gap is never passed over.

use super::*;

const SLOT: &str = "FROM pg_replication_slots WHERE database = current_database() AND NOT temporary";

#[tokio::test]
async fn the_slot_follows_the_log_while_the_fed_tables_are_quiet() {
    for builder in [logical(), logical().version(17)] {
        let server = builder.start().await;
        let (case, other) = (Case::on(&server).await, server.database().await);
        let _feed = case.start_after(&format!("{ORDERS}; CREATE SCHEMA unfed")).await;
        for (database, table) in [(&case.database, "unfed.noise"), (&other, "noise")] {
            let noise =
                format!("CREATE TABLE {table} AS SELECT generate_series(1, 20000); SELECT pg_current_wal_insert_lsn()");
            let end = database.rows(&noise).await.remove(0);
            let is_near = format!("SELECT '{end}' - confirmed_flush_lsn <= 65536 {SLOT}");
            eventually_eq(["t"], async || case.database.rows(&is_near).await).await;
        }
    }
}

#[tokio::test]
async fn a_slot_that_is_gone_or_made_anew_stops_the_feed_until_it_may_take_new_snapshots() {
    on_each_version(async |case| {
        case.start_after(&format!("{ORDERS}; INSERT INTO orders VALUES (1, 1)")).await.stop().await.unwrap();
        let slot = case.feed().status().await.unwrap().remove(0).slot.unwrap();
        case.feed().stop().await.unwrap();
        case.execute(&format!("SELECT pg_drop_replication_slot('{slot}')")).await;
        case.execute("UPDATE orders SET quantity = 2").await;
        assert_has(&refusal(case.feed()).await, "is gone, so there is a gap");
        assert_eq!(case.feed().status().await.unwrap()[0].state, FeedState::Lost);

        case.execute(&format!("SELECT pg_create_logical_replication_slot('{slot}', 'pgoutput')")).await;
        assert_has(&refusal(case.feed()).await, "was made anew");

        case.feed().stop_and_drop_slot().await.unwrap();
        assert_eq!(
            case.database.rows(&format!("SELECT count(*), (SELECT count(*) FROM pg_publication) {SLOT}")).await,
            ["0|0"]
        );
        let _feed = case.start_after("").await;
        assert_eq!(case.history("orders", "quantity").await, ["insert|1", "delete|1", "insert|2"]);
    })
    .await;
}

#[tokio::test]
async fn a_slot_whose_log_the_server_gave_up_is_an_error() {
    let server = logical().setting("max_slot_wal_keep_size", 0).start().await;
    let case = Case::on(&server).await;
    case.start_after(ORDERS).await.stop().await.unwrap();
    for id in 0..3 {
        case.execute(&format!("INSERT INTO orders VALUES ({id}, 1); SELECT pg_switch_wal()")).await;
    }
    case.execute("CHECKPOINT").await;
    assert_has(&refusal(case.feed()).await, "the server gave up its log");
}

#[tokio::test]
async fn the_connection_outlasts_a_feed_that_is_blocked_behind_a_large_transaction() {
    on_each_version(async |case| {
        case.execute(ORDERS).await;
        let impatient = format!("{}?options=-c%20wal_sender_timeout%3D4s", case.database.url());
        let feed = case.feed().option("url", impatient).start().await.unwrap();
        case.apply(&feed, []).await;
        let (reader, blocker) = (format!("SELECT active_pid {SLOT}"), case.database.client().await);
        let before = case.database.rows(&reader).await;

        // The feed cannot record its progress under this lock.
        blocker.batch_execute("BEGIN; LOCK swiftwater.feeds IN EXCLUSIVE MODE").await.unwrap();
        case.execute("INSERT INTO orders VALUES (0, 1)").await;
        case.execute("INSERT INTO orders SELECT generate_series(1, 50000), 1").await;
        tokio::time::sleep(Duration::from_secs(6)).await;
        drop(blocker);
        case.apply(&feed, []).await;
        assert_eq!(case.database.rows(&reader).await, before);
        assert_eq!(
            case.query("lb_orders_history", "SELECT count(*), count(DISTINCT id) FROM history").await,
            ["50001|50001"]
        );
    })
    .await;
}
