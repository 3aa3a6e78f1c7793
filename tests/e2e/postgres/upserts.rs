//! What ends up in a table when nothing goes wrong.

use futures::future::join_all;

use super::*;

const KEYED: &str = "CREATE TABLE t (id bigint PRIMARY KEY, n bigint)";
/// Sums the changes to each key, and keeps the keys whose sum is positive.
const BALANCES: &str = "SELECT id, sum(n) AS n FROM input GROUP BY id HAVING sum(n) > 0";

#[tokio::test]
async fn the_last_row_of_a_key_wins_and_rows_are_written_in_key_order() {
    for delivery in DELIVERIES {
        let job = Job::new(NUMBERS, "CREATE TABLE t (id bigint PRIMARY KEY, n bigint, arrival serial)").await;
        job.push_pairs([(9, 0), (1, 1), (2, 5), (1, 2), (-4, 0), (1, 3)]);
        job.drain(job.sink().delivery(delivery)).await;
        assert_eq!(job.table().await, ["-4|0|1", "1|3|2", "2|5|3", "9|0|4"]);
    }
}

#[tokio::test]
async fn deletes_and_upserts_of_one_batch_keep_their_order_for_each_key() {
    for delivery in DELIVERIES {
        let job = Job::new(NUMBERS, KEYED).await.query(BALANCES);
        let running = job.start(job.sink().delivery(delivery)).await;
        job.push_pairs((1..=50).map(|id| (id, 1)));
        running.process_all_available().await.unwrap();
        job.push_pairs((1..=50).rev().flat_map(|id| [(id, -1), (id + 1, 1)]));
        running.process_all_available().await.unwrap();
        assert_eq!(job.value("SELECT min(id), max(id), count(*) FROM t").await, "2|51|50");

        job.push_pairs([(7, -1), (7, 70), (8, 5), (8, -6)]);
        running.process_all_available().await.unwrap();
        assert_eq!(job.database.rows("SELECT * FROM t WHERE id IN (7, 8)").await, ["7|70"]);
        running.stop().await.unwrap();
    }
}

#[tokio::test]
async fn a_delete_frees_a_unique_value_for_an_upsert_of_the_same_batch() {
    let job = Job::new(NUMBERS, "CREATE TABLE t (id numeric(9, 2) PRIMARY KEY, n bigint UNIQUE)").await.query(BALANCES);
    job.push_pairs([(2, 5)]);
    job.drain(job.sink()).await;
    job.push_pairs([(2, -5), (1, 5)]);
    job.drain(job.sink()).await;
    assert_eq!(job.table().await, ["1.00|5"]);
}

#[tokio::test]
async fn an_older_version_never_replaces_a_newer_one() {
    let job = Job::new("id BIGINT, version INT, note STRING", "").await;
    let row = |id, version: Option<i32>, note| json!({"id": id, "version": version, "note": note});
    let sink = || job.sink().upsert_key(["id"]).version_column("version");
    job.push([row(1, Some(5), "newest"), row(1, Some(3), "older"), row(2, None, "unknown"), row(3, Some(1), "first")]);
    job.drain(sink()).await;
    job.push([row(1, Some(4), "older"), row(1, None, "unknown"), row(2, Some(0), "known"), row(3, Some(1), "equal")]);
    job.drain(sink()).await;
    assert_eq!(job.table().await, ["1|5|newest", "2|0|known", "3|1|equal"]);
}

#[tokio::test]
async fn an_older_delete_never_removes_a_newer_row() {
    let job = Job::new(NUMBERS, &format!("{KEYED}; INSERT INTO t VALUES (1, 5), (2, 5), (3, 5), (4, NULL)")).await;
    let job = job.query("SELECT id, max(n) AS n FROM input GROUP BY id HAVING count(*) > 1");
    job.push([(1, Some(4)), (2, Some(5)), (3, None), (4, Some(0))].map(|(id, n)| json!({"id": id, "n": n})));
    job.drain(job.sink().version_column("n")).await;
    assert_eq!(job.table().await, ["1|5"]);
}

#[tokio::test]
async fn an_aggregate_into_a_missing_table_is_keyed_by_its_groups() {
    let job =
        Job::new(NUMBERS, "").await.query("SELECT count(*) AS rows, id, n % 2 AS odd FROM input GROUP BY id, n % 2");
    job.push_pairs([(1, 1), (1, 3), (1, 2), (2, 2)]);
    job.drain(job.sink().table("New_Schema.Totals")).await;
    let rows = job.database.rows(r#"SELECT * FROM "New_Schema"."Totals" ORDER BY id, odd"#).await;
    assert_eq!(rows, ["1|1|0", "2|1|1", "1|2|0"]);
}

#[tokio::test]
async fn flows_that_race_to_create_their_tables_all_start() {
    let database = postgres().await.database().await;
    let jobs = ["a", "b", "c", "d", "e", "f"].map(|name| Job { flow: name, ..Job::on(database.clone(), NUMBERS) });
    (0..).zip(&jobs).for_each(|(id, job)| job.push_pairs([(id, 0)]));
    join_all(jobs.iter().map(|job| job.drain(job.sink().table("racing.t")))).await;
    assert_eq!(database.rows("SELECT count(*) FROM racing.t").await, ["6"]);
}

#[tokio::test]
async fn every_trigger_writes_under_both_deliveries() {
    let triggers: [fn(&mut Flow); 4] = [
        |flow| _ = flow.trigger(Trigger::RealTime(None)),
        |flow| _ = flow.trigger(Trigger::ProcessingTime(Duration::from_millis(20))),
        |flow| _ = flow.trigger(Trigger::AvailableNow),
        |flow| _ = flow.trigger(Trigger::Once),
    ];
    let database = postgres().await.database().await;
    for (tune, delivery) in triggers.into_iter().flat_map(|tune| DELIVERIES.map(|delivery| (tune, delivery))) {
        let job = Job { tune, ..Job::on(database.clone(), NUMBERS) };
        job.push_ids(0..30);
        let running = job.start(job.sink().delivery(delivery)).await;
        job.wait_for("SELECT count(*) FROM t", "30").await;
        running.stop().await.unwrap();
        job.assert_each_id_once(30).await;
        database.execute("DROP TABLE t").await;
    }
}

#[tokio::test]
async fn batchsize_caps_a_transaction_or_under_exactly_once_a_statement() {
    let setup = "CREATE TABLE t (id bigint PRIMARY KEY, n bigint, \
        tx bigint DEFAULT txid_current(), statement timestamptz DEFAULT statement_timestamp())";
    for (delivery, expected) in DELIVERIES.into_iter().zip(["3|3", "1|3"]) {
        let job = Job { tune: rare_checkpoints, ..Job::new(NUMBERS, setup).await };
        job.push_ids(0..25);
        job.drain(job.sink().batch_size(10).delivery(delivery)).await;
        assert_eq!(job.value("SELECT count(DISTINCT tx), count(DISTINCT statement) FROM t").await, expected);
    }
}

#[tokio::test]
async fn batchinterval_holds_rows_until_the_batch_fills_or_the_time_passes_or_the_flow_stops() {
    let job = Job { tune: rare_checkpoints, ..Job::new(NUMBERS, KEYED).await };
    let running = job.start(job.sink().batch_size(10).batch_interval(Duration::from_hours(1))).await;
    (0..13).for_each(|id| job.push_pairs([(id, 0)]));
    job.wait_for("SELECT count(*), count(DISTINCT xmin::text) FROM t", "10|1").await;
    running.stop().await.unwrap();
    job.assert_each_id_once(13).await;

    let running = job.start(job.sink().batch_interval(Duration::from_millis(30))).await;
    job.push_ids(13..15);
    job.wait_for("SELECT count(*) FROM t", "15").await;
    running.stop().await.unwrap();
}

#[tokio::test]
async fn rows_that_queue_behind_a_busy_connection_go_in_one_write() {
    let job = Job { tune: rare_checkpoints, ..Job::new(NUMBERS, KEYED).await };
    let mut pipeline = job.pipeline(job.sink()).unwrap();
    let running = pipeline.report_every(Duration::from_millis(50)).start().await.unwrap();
    let blocker = job.database.client().await;
    blocker.batch_execute("BEGIN; LOCK t").await.unwrap();
    job.push_ids(0..1);
    wait_for_connections(&job, "wait_event_type = 'Lock'", 1).await;
    (1..=100).for_each(|id| job.push_pairs([(id, 0)]));
    wait_for_status(&running, "waiting for the server").await;
    blocker.batch_execute("COMMIT").await.unwrap();
    running.process_all_available().await.unwrap();
    assert_eq!(job.value("SELECT count(*), count(DISTINCT xmin::text) FROM t").await, "101|2");
    running.stop().await.unwrap();
}

#[tokio::test]
async fn tasks_share_connections() {
    let setup = "CREATE TABLE t (id bigint PRIMARY KEY, n bigint, pid int DEFAULT pg_backend_pid())";
    for (tasks, connections) in [(1, "4"), (2, "2"), (9, "1")] {
        let job = Job { tune: |flow| _ = flow.parallelism(4), ..Job::new(NUMBERS, setup).await };
        job.push_ids(0..200);
        job.drain(job.sink().tasks_per_connection(tasks)).await;
        job.assert_each_id_once(200).await;
        assert_eq!(job.value("SELECT count(DISTINCT pid) FROM t").await, connections);
    }
}

#[tokio::test]
async fn a_direct_connection_prepares_its_statement_and_commits_durably() {
    let setup =
        "CREATE FUNCTION prepared() RETURNS bigint LANGUAGE sql AS 'SELECT count(*) FROM pg_prepared_statements';
        CREATE TABLE t (id bigint PRIMARY KEY, n bigint, prepared bigint DEFAULT prepared(),
                        durability text DEFAULT current_setting('synchronous_commit'))";
    let job = Job::new(NUMBERS, setup).await;
    job.database.execute(&format!("ALTER DATABASE {} SET synchronous_commit = off", job.database.name())).await;
    job.push_ids(0..3);
    job.drain(job.sink().batch_size(1)).await;
    assert_eq!(job.table().await, ["0|0|1|local", "1|1|1|local", "2|2|1|local"]);
}
