//! The same from a pipeline file.

use swiftwater_tests::Process;

use super::*;
use crate::cli::{failure, json_lines, swiftwater};

const ORDERS: &str = r#"
storage = "lake"
sources.orders = { format = "json", path = "in", schema = "item BIGINT, n BIGINT" }
"#;

fn shop(definitions: &str) -> Folder {
    let folder = Folder::new("declarative");
    std::fs::create_dir_all(folder.path().join("in")).unwrap();
    folder.write("in/1.json", "{\"item\": 1, \"n\": 5}\n{\"item\": 1, \"n\": -2}\n");
    folder.write("shop.toml", format!("{ORDERS}{definitions}"));
    folder
}

#[tokio::test]
async fn definitions_may_come_in_any_order() {
    let folder = shop(
        r#"
        materializedViews.a.sql = "WITH a AS (FROM b) SELECT max(total) AS most FROM a"
        materializedViews.b.sql = "SELECT item, sum(n) AS total FROM doubled GROUP BY item"
        views.doubled.sql = "SELECT item, 2 * n AS n FROM sales"
        streamingTables.sales.schema = "item BIGINT, n BIGINT"
        flows.real = { target = "sales", sql = "FROM orders", expectOrDrop.isPositive = "n > 0" }
        flows.gifts = { target = "sales", sql = "SELECT item, 1 AS n FROM orders" }
        "#,
    );
    let run = async |flags: &[&str]| {
        Process::run(swiftwater(&folder, &["run", "shop.toml", "--available-now"]).args(flags)).await;
        query(folder.path().join("lake/tables/a"), "FROM t").await
    };
    assert_eq!(run(&["--progress", "reports"]).await, ["14"]);
    let reports = json_lines(&std::fs::read_to_string(folder.path().join("reports")).unwrap());
    let counts: Vec<_> = reports.iter().filter_map(|report| report.get("expectations")).cloned().collect();
    assert_eq!(counts, [serde_json::json!([{"name": "isPositive", "passedRecords": 1, "failedRecords": 1}])]);

    // Only `sales` still has the first file's rows.
    std::fs::remove_file(folder.path().join("in/1.json")).unwrap();
    folder.write("in/2.json", "{\"item\": 1, \"n\": 10}\n");
    assert_eq!(run(&["--full-refresh-of", "b"]).await, ["36"]);
    assert_eq!(run(&["--full-refresh-of", "b,sales"]).await, ["22"]);
}

#[tokio::test]
async fn each_mistake_is_reported_once() {
    for (definitions, phrase) in [
        ("views.a.sql = 'FROM b'\nstreamingTables.b.sql = 'FROM a'", "`a` reads `b`, which reads `a`"),
        ("streamingTables.a.sql = 'SELECT m FROM orders'\nmaterializedViews.b.sql = 'FROM a'", "no column `m`"),
        ("streamingTables.a = { sql = 'FROM orders', expect.big = 'm > 9' }", "expectation `big`"),
        ("streamingTables.a = { sql = 'FROM orders', expect = 'n > 9' }", "needs a name"),
        ("materializedViews.a.sql = 'FROM orders LIMIT 1'", "cannot be kept from new rows alone"),
        ("materializedViews.a = { sql = 'SELECT sum(n) AS n FROM orders', stateTtl = '1h' }", "forgot groups"),
    ] {
        let folder = shop(definitions);
        let errors = failure(&mut swiftwater(&folder, &["check", "shop.toml"])).await;
        assert_has(&errors, phrase);
        assert_eq!(errors.matches('×').count(), 1, "{errors}");
    }
}
