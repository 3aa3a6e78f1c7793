//! `swiftwater feed`.

use swiftwater_tests::{S3_BUCKET, Signal, postgres, s3, s3_environment, unique};

use super::*;
use crate::cli::{failure, json_lines};

#[tokio::test]
async fn a_feed_is_prepared_started_shown_and_stopped() {
    let server = logical().start().await;
    let case = Case { database: server.database().await, folder: Folder::new("feed") };
    let run = async |arguments: &[&str]| Process::run(&mut case.command(arguments)).await;
    case.execute(&format!("{ORDERS}; INSERT INTO orders VALUES (1, 1)")).await;
    assert_has(&run(&["status"]).await, "has no feed");
    let mut process = case.spawn();
    process.wait_for_output("ALTER TABLE public.orders REPLICA IDENTITY FULL").await;

    let sql = run(&["prepare", "--schema", "public"]).await;
    assert_eq!(case.database.rows("SELECT relreplident FROM pg_class WHERE relname = 'orders'").await, ["d"]);
    case.execute(&sql).await;
    run(&["prepare", "--schema", "public", "--apply"]).await;
    eventually("the table to stream", async || run(&["status"]).await.contains("lb_orders_history | streaming")).await;
    assert_eq!(json_lines(&run(&["status", "--json"]).await)[0]["state"], "running");

    let second = failure(&mut case.command(&["start", "--schema", "public", "--to", "."])).await;
    assert_has(&second, "if another process is reading it");
    assert_has(&failure(&mut case.command(&["start", "--schema", "public", "--to", "other"])).await, "already goes to");
    assert_has(
        &failure(&mut case.command(&["start", "--schema", "pubic", "--to", "."])).await,
        "did you mean `public`?",
    );
    assert_has(&run(&["stop"]).await, "has stopped");
    assert!(process.wait().await.success(), "{}", process.output());

    case.execute("DELETE FROM orders").await;
    let mut process = case.spawn();
    eventually_eq(["insert|1", "delete|1"], async || case.history("orders", "id").await).await;
    assert!(process.stop(Signal::SIGTERM).await.success(), "{}", process.output());
}

#[tokio::test]
async fn a_feed_writes_to_an_object_store() {
    let (server, store) = tokio::join!(logical().start(), s3());
    let (case, prefix) = (Case::on(&server).await, unique("lake"));
    case.execute(&format!("{ORDERS}; INSERT INTO orders VALUES (1, 1)")).await;
    let mut start = case.command(&["start", "--schema", "public", "--to", &format!("s3://{S3_BUCKET}/{prefix}")]);
    let mut process = Process::spawn(start.envs(s3_environment(store.port())));
    let log = format!("{prefix}/lb_orders_history/_delta_log");
    process.wait_until("the snapshot", async |_| store.keys(&log).await.len() == 2).await;
    case.execute("UPDATE orders SET quantity = 2").await;
    process.wait_until("the update", async |_| store.keys(&log).await.len() == 3).await;
    assert_has(&String::from_utf8_lossy(&store.read(&store.keys(&log).await[2]).await), r#"numRecords\":2"#);
}

#[tokio::test]
async fn a_server_that_does_not_log_enough_is_refused_before_anything_is_created() {
    let case = Case { database: postgres().await.database().await, folder: Folder::new("feed") };
    assert_has(&refusal(case.feed()).await, "ALTER SYSTEM SET wal_level = logical");
    assert_eq!(case.database.rows("SELECT to_regnamespace('swiftwater')").await, ["NULL"]);
}
