//! Tables that come, go and are renamed, and what each kind of change writes.

use super::*;

#[tokio::test]
async fn a_snapshot_is_followed_by_each_change_with_its_images() {
    on_each_version(async |case| {
        let feed = case.start_after(&format!("{ORDERS}; INSERT INTO orders VALUES (1, 4)")).await;
        case.apply(&feed, ["UPDATE orders SET quantity = 6", "BEGIN; INSERT INTO orders VALUES (9, 9); ROLLBACK"])
            .await;
        let xid = case.database.rows("DELETE FROM orders RETURNING pg_current_xact_id()").await;
        case.apply(&feed, []).await;
        let changes = ["insert|1|4", "update_preimage|1|4", "update_postimage|1|6", "delete|1|6"];
        assert_eq!(case.history("orders", "id, quantity").await, changes);
        let system =
            "SELECT count(DISTINCT _pg_lsn), count(DISTINCT _sort_by), count(_timestamp), max(_pg_xid) FROM history";
        assert_eq!(case.query("lb_orders_history", system).await, [format!("3|4|4|{}", xid[0])]);
        let status =
            "SELECT history, status, committed_lsn > '0/0', last_write_time <= now() FROM swiftwater.feed_tables";
        assert_eq!(case.database.rows(status).await, ["lb_orders_history|streaming|t|t"]);
    })
    .await;
}

#[tokio::test]
async fn a_later_table_has_no_history_until_it_has_a_row_and_keeps_it_through_a_rename_and_a_drop() {
    on_each_version(async |case| {
        let feed = case.start_after("").await;
        case.apply(&feed, [ORDERS]).await;
        assert!(!case.folder.path().join("lb_orders_history").exists());
        feed.stop().await.unwrap();

        let feed = case.start_after("INSERT INTO orders VALUES (1, 1); DELETE FROM orders").await;
        case.apply(&feed, ["ALTER TABLE orders RENAME TO sales", "INSERT INTO sales VALUES (2, 2)"]).await;
        feed.stop().await.unwrap();

        let again = "INSERT INTO sales VALUES (3, 3); DROP TABLE sales; CREATE TABLE orders AS SELECT 7 AS id";
        let _feed = case.start_after(again).await;
        assert_eq!(case.history("orders", "id").await, ["insert|1", "delete|1", "insert|2", "insert|3"]);
        assert_eq!(case.status("sales").await.status, TableState::Dropped);
        assert_eq!(case.query("lb_orders_history_1", "SELECT id FROM history").await, ["7"]);
    })
    .await;
}

#[tokio::test]
async fn schemas_and_databases_that_share_a_destination_get_names_of_their_own() {
    on_each_version(async |case| {
        let users = |schema| {
            format!("CREATE SCHEMA \"{schema}\"; CREATE TABLE \"{schema}\".users AS SELECT '{schema}' AS origin;")
        };
        case.execute(&(users("sales") + &users("Odd $q0$ one"))).await;
        let both = case.unnamed_feed().schema("sales").schema("Odd $q0$ one");
        both.set_replica_identity().await.unwrap();
        let feed = both.start().await.unwrap();
        case.apply(&feed, []).await;
        assert_eq!(case.query("lb_users_history", "SELECT origin FROM history").await, ["sales"]);
        assert_eq!(case.query("lb_users_history_1", "SELECT origin FROM history").await, ["Odd $q0$ one"]);

        assert_eq!(case.unnamed_feed().schema("sales").stop().await.unwrap(), ["sales"]);
        let states: Vec<_> = both.status().await.unwrap().iter().map(|feed| feed.state).collect();
        assert_eq!(states, [FeedState::Stopped, FeedState::Running]);
        case.unnamed_feed().stop_and_drop_slot().await.unwrap();
        feed.await_termination().await.unwrap();

        // Without its records, this is another database as far as the destination can tell.
        case.execute("DROP SCHEMA swiftwater CASCADE").await;
        let feed = case.unnamed_feed().schema("sales").start().await.unwrap();
        case.apply(&feed, []).await;
        assert_eq!(case.query("lb_users_history_2", "SELECT origin FROM history").await, ["sales"]);
    })
    .await;
}

#[tokio::test]
async fn truncate_deletes_every_row_and_keeps_what_came_before() {
    on_each_version(async |case| {
        let feed = case.start_after("CREATE TABLE t (n int); INSERT INTO t VALUES (1), (1), (2)").await;
        case.apply(&feed, ["DELETE FROM t WHERE n = 2", "TRUNCATE t; INSERT INTO t VALUES (3)"]).await;
        let changes = ["insert|1", "insert|1", "insert|2", "delete|2", "delete|1", "delete|1", "insert|3"];
        assert_eq!(case.history("t", "n").await, changes);
    })
    .await;
}

#[tokio::test]
async fn a_table_without_full_identity_is_skipped_and_can_still_be_updated() {
    on_each_version(async |case| {
        let tables = "CREATE TABLE t (n int); INSERT INTO t VALUES (1); ALTER TABLE t REPLICA IDENTITY DEFAULT;
                      CREATE UNLOGGED TABLE cache (n int)";
        let feed = case.start_after(tables).await;
        case.apply(&feed, ["UPDATE t SET n = 2"]).await;
        assert_eq!(case.status("t").await.status, TableState::Skipped);
        assert_has(&case.status("t").await.detail.unwrap(), "ALTER TABLE public.t REPLICA IDENTITY FULL");
        assert_has(&case.status("cache").await.detail.unwrap(), "unlogged");

        case.apply(&feed, ["ALTER TABLE t REPLICA IDENTITY FULL"]).await;
        case.apply(&feed, ["ALTER TABLE t REPLICA IDENTITY DEFAULT"]).await;
        case.apply(&feed, ["UPDATE t SET n = 3", "ALTER TABLE t REPLICA IDENTITY FULL"]).await;
        assert_eq!(case.history("t", "n").await, ["insert|2", "delete|2", "insert|3"]);
    })
    .await;
}

#[tokio::test]
async fn a_partitioned_table_has_one_history_however_its_partitions_change() {
    on_each_version(async |case| {
        let table = "CREATE TABLE t (id int, day int) PARTITION BY LIST (day);
                     CREATE TABLE one PARTITION OF t FOR VALUES IN (1); INSERT INTO t VALUES (1, 1)";
        let feed = case.start_after(table).await;
        case.apply(&feed, ["CREATE TABLE two PARTITION OF t FOR VALUES IN (2)"]).await;
        case.apply(&feed, ["UPDATE t SET day = 2"]).await;
        assert_eq!(case.history("t", "id, day").await, ["insert|1|1", "delete|1|1", "insert|1|2"]);

        let attach = "CREATE TABLE three (day int, id int); INSERT INTO three VALUES (3, 30);
                      ALTER TABLE t ATTACH PARTITION three FOR VALUES IN (3)";
        for change in [attach, "INSERT INTO t VALUES (10, 1), (31, 3)", "TRUNCATE one", "DROP TABLE two"] {
            case.apply(&feed, [change]).await;
            let source = case.database.rows("SELECT id, day FROM t ORDER BY id").await;
            assert_eq!(case.current("t", "id, day").await, source, "after {change}");
        }
    })
    .await;
}

#[tokio::test]
async fn a_role_that_is_no_superuser_feeds_what_it_may_read_in_full_over_tls() {
    let server = logical().tls().password("dummy-admin").start().await;
    let case = Case::on(&server).await;
    let setup = format!(
        "CREATE ROLE app LOGIN PASSWORD 'dummy-app'; CREATE ROLE reader LOGIN REPLICATION PASSWORD 'dummy-reader';
         GRANT CREATE ON DATABASE {} TO app; GRANT CREATE ON SCHEMA public TO app;
         CREATE TABLE theirs AS SELECT 1 AS n;
         SET ROLE app; CREATE TABLE ours AS SELECT 1 AS n; CREATE TABLE guarded AS SELECT 1 AS n;
         ALTER TABLE guarded ENABLE ROW LEVEL SECURITY; GRANT SELECT ON ours, guarded TO reader",
        case.database.name()
    );
    case.execute(&setup).await;
    let feed = case.feed().option("user", "app").option("password", "dummy-app").option("sslmode", "verify-full");
    let feed = feed.option("sslrootcert", server.ca_file().display());
    assert_has(&refusal(feed.clone()).await, "replication");
    let wrong = refusal(feed.clone().replication_login("reader", "dummy-wrong")).await;
    assert!(wrong.contains("password authentication failed") && !wrong.contains("dummy"), "{wrong}");

    let running = feed.replication_login("reader", "dummy-reader").start().await.unwrap();
    case.apply(&running, []).await;
    assert_eq!(case.history("ours", "n").await, ["insert|1"]);
    assert_has(&case.status("theirs").await.detail.unwrap(), "must be owner");
    assert_has(&case.status("guarded").await.detail.unwrap(), "row-level security");
}
