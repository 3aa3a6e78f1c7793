use serde_json::json;
use swiftwater_tests::{Folder, Process, Signal, eventually_eq};

use super::*;
use crate::cli::{assert_has, failure, json_lines, swiftwater};

const ORDERS: &str = "CREATE TABLE orders (id int, shop int); INSERT INTO orders VALUES (1, 7), (2, 7), (3, 8)";
const TABLES: &str = "SELECT tablename FROM pg_tables WHERE schemaname = 'public' ORDER BY 1";

/// A folder with `shop.toml`, which has two tables and then `rest`. `DATABASE` stands for the database's options.
fn shop(database: &Database, rest: &str) -> Folder {
    let folder = Folder::new("batch");
    let file = "storage = 'kept'\n[tables.orders]\nDATABASE\ndbtable = 'orders'\n[tables.shops]\nformat = 'csv'\npath = 'shops.csv'\n";
    let options = format!("format = 'postgresql'\nurl = '{}'", database.url());
    folder.write("shop.toml", format!("{file}{rest}").replace("DATABASE", &options));
    folder.write("shops.csv", "shop,city\n7,Oslo\n8,Rome\n");
    folder
}

#[tokio::test]
async fn sql_joins_the_tables_of_a_file_that_has_no_flow() {
    let folder = shop(&database(ORDERS).await, "[sources.ticks]\nformat = 'rate'");
    let sql = |arguments: &[&str]| swiftwater(&folder, &[&["sql", "shop.toml"], arguments].concat());
    let query = "SELECT city, count(*) AS n FROM orders JOIN shops USING (shop) GROUP BY city ORDER BY city";
    assert_has(&Process::run(&mut sql(&[query])).await, "| Oslo | 2 |\n| Rome | 1 |");
    let lines = Process::run(&mut sql(&[query, "--json"])).await;
    assert_eq!(json_lines(&lines), [json!({"city": "Oslo", "n": 2}), json!({"city": "Rome", "n": 1})]);
    assert_has(&Process::run(&mut sql(&["SELECT id FROM orders WHERE id > 9"])).await, "| id |");
    let long = Process::run(&mut sql(&[
        "SELECT 'x' AS a FROM (SELECT unnest(range(50))) AS a, (SELECT unnest(range(500)) AS n) AS b",
    ]))
    .await;
    assert_eq!(long.matches("| x |").count(), 25000);
    assert_has(&failure(&mut sql(&["SELECT idd FROM orders"])).await, "did you mean `id`?");
    assert_has(&failure(&mut sql(&["SELECT * FROM ticks"])).await, "the stream `ticks`");
}

#[tokio::test]
async fn jobs_run_in_order_and_check_runs_none() {
    let database = database(ORDERS).await;
    let jobs = "
        [jobs.load]\nsql = 'SELECT id, city FROM orders JOIN shops USING (shop)'\nDATABASE\ndbtable = 'out'
        [jobs.extra]\nsql = 'SELECT 9 AS id'\nmode = 'append'\nDATABASE\ndbtable = 'out'
        [jobs.export]\nsql = 'SELECT id FROM orders ORDER BY id'\nmode = 'overwrite'\nformat = 'csv'\npath = 'ids.csv'";
    let folder = shop(&database, jobs);
    assert_has(
        &Process::run(&mut swiftwater(&folder, &["check", "shop.toml"])).await,
        "job `extra` appends to postgresql out",
    );
    assert_eq!(database.rows(TABLES).await, ["orders"]);

    let mut run = Process::spawn(&mut swiftwater(&folder, &["run", "shop.toml"]));
    assert!(run.wait().await.success(), "{}", run.output());
    assert_has(&run.stderr(), "load: wrote 3 rows to postgresql out");
    assert_eq!(std::fs::read_to_string(folder.path().join("ids.csv")).unwrap(), "id\n1\n2\n3\n");
    assert_has(&failure(&mut swiftwater(&folder, &["run", "shop.toml"])).await, "already exists");
    assert_eq!(database.rows("SELECT * FROM out ORDER BY id").await, ["1|Oslo", "2|Oslo", "3|Rome", "9|NULL"]);
}

#[tokio::test]
async fn a_backfill_runs_once_before_the_flow_that_goes_on_from_it() {
    let database = database(ORDERS).await;
    let file = |mode| {
        format!(
            "[jobs.backfill]\nsql = 'SELECT * FROM orders'\nmode = '{mode}'\nDATABASE\ndbtable = 'out'\nprimaryKey = 'id'
             [sources.new]\nformat = 'csv'\npath = 'new*.csv'\nschema = 'id INT, shop INT'
             [sinks.out]\nDATABASE\ndbtable = 'out'\n[flows.follow]\ntarget = 'out'\nsql = 'SELECT * FROM new'"
        )
    };
    let run = ["run", "shop.toml", "--available-now"];
    assert_has(&failure(&mut swiftwater(&shop(&database, &file("append")), &run)).await, "again at each restart");
    let folder = shop(&database, &file("ignore"));
    folder.write("new1.csv", "id,shop\n3,9\n4,9\n");
    for _ in 0..2 {
        Process::run(&mut swiftwater(&folder, &run)).await;
        assert_eq!(database.rows("SELECT * FROM out ORDER BY id").await, ["1|7", "2|7", "3|9", "4|9"]);
    }
}

#[tokio::test]
async fn an_overwrite_that_is_stopped_or_killed_leaves_the_old_rows() {
    let database = database(ORDERS).await;
    let copies =
        "SELECT count(*) > 0 FROM pg_stat_activity WHERE datname = current_database() AND query LIKE 'COPY%STDIN%'";
    for (signal, connections) in [(Signal::SIGKILL, 1), (Signal::SIGTERM, 2)] {
        let job = format!(
            "[tables.slow]\nDATABASE\nquery = 'SELECT pg_sleep(100)::text AS id'\n[jobs.load]\nsql = 'SELECT * FROM slow'
             mode = 'overwrite'\nDATABASE\ndbtable = 'orders'\nnumPartitions = {connections}"
        );
        let folder = shop(&database, &job);
        let mut run = Process::spawn(&mut swiftwater(&folder, &["run", "shop.toml"]));
        run.wait_until("the load", async |_| database.rows(copies).await == ["t"]).await;
        assert!(!run.stop(signal).await.success());
        eventually_eq(["f"], async || database.rows(copies).await).await;
        assert_eq!(database.rows("SELECT count(*) FROM orders").await, ["3"]);
        assert_eq!(database.rows(TABLES).await, ["orders"]);
    }
}

#[tokio::test]
async fn mistakes_in_a_job_are_shown_at_their_lines() {
    let jobs = "[jobs.a]\nsql = 'SELECT 1'\nmode = 'replace'\n[jobs.b]\nsql = 'SELECT 1'\nDATABASE\ndbtabel = 'x'";
    let folder = shop(&database(ORDERS).await, jobs);
    let report = failure(&mut swiftwater(&folder, &["check", "shop.toml"])).await;
    for expected in ["shop.toml:11:", "`replace` is not one of", "shop.toml:16:", "did you mean `dbtable`?"] {
        assert_has(&report, expected);
    }
}
