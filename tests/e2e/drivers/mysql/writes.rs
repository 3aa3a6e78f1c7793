use swiftwater::SaveMode;

use super::server::MariaDb;
use crate::drivers::contract::{FILTERS, actions_all_run, filters_agree, numbers, save_modes_hold, values_survive};
use crate::drivers::{assert_fails, select};

#[tokio::test]
async fn extremes_survive() {
    let mut database = MariaDb::new().await;
    let table = database.place.table("a");
    values_survive(&table, &[]).await;
    filters_agree(&table, &FILTERS).await;
    let stored = database.rows("SELECT exact, words, day, zoned FROM a WHERE id = 2").await;
    assert_eq!(stored, [r"-0.000000001|é😀 '; -- \ ?|1969-12-31|1969-12-31 23:59:59.000001"]);
}

#[tokio::test]
async fn every_statement_of_an_action_runs() {
    let database = MariaDb::new().await;
    actions_all_run(&database.place.table("a")).await;
}

#[tokio::test]
async fn save_modes_hold_and_leave_no_other_table() {
    let mut database = MariaDb::new().await;
    save_modes_hold(&database.place.table("a")).await;
    database
        .place
        .table("a")
        .with("numPartitions", 3)
        .write(numbers(0..9000).await, SaveMode::Overwrite)
        .await
        .unwrap();
    assert_eq!(database.rows("SELECT COUNT(DISTINCT id), COUNT(*) FROM a").await, ["9000|9000"]);
    assert_eq!(database.rows("SHOW TABLES").await, ["a"]);
}

#[tokio::test]
async fn names_stay_names() {
    let mut database = MariaDb::new().await;
    let table = database.place.table("`a``; DROP TABLE b -- :c`").with("primaryKey", "é");
    let rows = || select(r#"SELECT 1 AS "x`y", 2 AS "it's :named ?", 'k' AS "é", 4 AS "/* #""#);
    assert_fails(table.write(rows(), SaveMode::Append).await, "createTableColumnTypes");
    let table_with_key = table.with("createTableColumnTypes", "`é` VARCHAR(5)");
    table_with_key.write(rows(), SaveMode::Append).await.unwrap();
    assert_fails(table.write(rows(), SaveMode::Append).await, "Duplicate entry");
    assert_eq!(database.rows("SHOW TABLES").await, ["a`; DROP TABLE b -- :c"]);
    let reader = database.place.table("`a``; DROP TABLE b -- :c`");
    assert_eq!(reader.rows(r#"SELECT * FROM t WHERE "it's :named ?" = 2 AND "é" <> ':x'"#).await, ["1|2|k|4"]);
}

#[tokio::test]
async fn no_value_is_changed_to_make_it_fit() {
    let mut database = MariaDb::new().await;
    database.execute("CREATE TABLE a (id INT AUTO_INCREMENT KEY, n TINYINT, s VARCHAR(2), f DOUBLE, d DATE)").await;
    let table = database.place.table("a");
    table.write(select("SELECT 0 AS id"), SaveMode::Append).await.unwrap();
    for (row, phrase) in [
        ("300 AS n", "Out of range"),
        ("'abc' AS s", "too long"),
        ("'😀' AS s", "Incorrect string"),
        ("CAST('NaN' AS DOUBLE) AS f", "column `f`: this database cannot hold"),
        ("arrow_cast(CAST(3000000 AS INT), 'Date32') AS d", "column `d`: this database cannot hold"),
        ("[1] AS s", "to_json"),
    ] {
        let rows = || select(&format!("SELECT {row}"));
        assert_fails(table.write(rows(), SaveMode::Append).await, phrase);
        assert_fails(table.with("truncate", true).write(rows(), SaveMode::Overwrite).await, phrase);
    }
    assert_eq!(database.rows("SELECT id FROM a").await, ["0"]);
}

#[tokio::test]
async fn rows_that_together_pass_the_packet_limit_are_written() {
    let mut database = MariaDb::new().await;
    let rows = database.place.with("query", "SELECT REPEAT('x', 300000) AS s FROM seq_1_to_20");
    database.place.table("a").write(rows.query("SELECT * FROM t").await.unwrap(), SaveMode::Append).await.unwrap();
    assert_eq!(database.rows("SELECT SUM(LENGTH(s)) FROM a").await, ["6000000"]);
}

#[tokio::test]
async fn a_table_that_could_be_harmed_is_refused() {
    let mut database = MariaDb::new().await;
    let tables = "CREATE TABLE plain (id BIGINT) ENGINE = MyISAM; CREATE TABLE parent (id BIGINT KEY);
        CREATE TABLE child (id BIGINT, FOREIGN KEY (id) REFERENCES parent (id) ON DELETE CASCADE);
        CREATE VIEW seen AS SELECT * FROM child; INSERT INTO parent VALUES (7); INSERT INTO child VALUES (7)";
    database.execute(tables).await;
    let place = database.place.clone();
    let write = async |name, truncate, mode| {
        place.table(name).with("truncate", truncate).write(numbers(0..1).await, mode).await
    };
    assert_fails(write("plain", false, SaveMode::Append).await, "MyISAM");
    assert_fails(write("plain", true, SaveMode::Overwrite).await, "MyISAM");
    assert_fails(write("parent", false, SaveMode::Overwrite).await, "`child` refers to it");
    assert_fails(write("parent", true, SaveMode::Overwrite).await, "`child` refers to it");
    assert_fails(write("seen", false, SaveMode::Overwrite).await, "view");
    write("plain", false, SaveMode::Overwrite).await.unwrap();
    write("parent", false, SaveMode::Append).await.unwrap();
    assert_eq!(database.rows("SELECT * FROM seen").await, ["7"]);
}

#[tokio::test]
async fn a_write_that_passes_its_deadline_does_not_happen_later() {
    let mut database = MariaDb::new().await;
    database.execute("CREATE TABLE a (id BIGINT); INSERT INTO a VALUES (7); BEGIN; SELECT * FROM a").await;
    let table = database.place.table("a").with("queryTimeout", 1);
    assert_fails(table.write(numbers(0..3).await, SaveMode::Overwrite).await, "exceeded");
    database.execute("COMMIT").await;
    assert_eq!(database.rows("SELECT * FROM a").await, ["7"]);
    assert_eq!(database.rows("SHOW TABLES").await, ["a"]);
}
