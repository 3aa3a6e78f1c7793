//! Tables that pass between us and Python's `deltalake`.

use swiftwater_tests::delta_peer;

use super::*;

async fn read_in_python(lake: &Lake, later_than: &[&str]) -> Vec<Value> {
    delta_peer(&[&["read", lake.path.to_str().unwrap()], later_than].concat(), &[]).await
}

#[tokio::test]
async fn a_filter_within_a_millisecond_finds_its_row_after_a_checkpoint() {
    let lake = Lake::new();
    lake.append(batch("id BIGINT, at TIMESTAMP", [json!({"id": 1, "at": "2026-03-01T12:00:00.250700Z"})])).await;
    lake.with_table(Table::maintain).await;
    assert_eq!(column(&read_in_python(&lake, &["2026-03-01T12:00:00.250300Z"]).await, "id"), [1]);
    let ours = query(lake.delta(), "SELECT id FROM t WHERE at > '2026-03-01T12:00:00.250300Z'").await.unwrap();
    assert_eq!(column(&ours, "id"), [1]);
}

#[tokio::test]
async fn python_reads_every_type_from_a_partitioned_table_that_was_merged_into() {
    let schema = "id INT, city STRING, day DATE, ok BOOLEAN, ratio DOUBLE, price DECIMAL(30,2), at TIMESTAMP, \
                  wall TIMESTAMP_NTZ, tags ARRAY<STRING>, place STRUCT<x: BIGINT>, extra MAP<STRING, BIGINT>";
    let mut full = json!({
        "id": 1, "city": "São Paulo/1: 100%", "day": "2026-03-01", "ok": true, "ratio": 0.5,
        "price": "1234567890123456789012.25", "at": "2026-03-01 12:00:00.250700+00:00", "wall": "2026-03-01 12:00:00",
        "tags": ["a", null], "place": {"x": 1}, "extra": {"k": 2},
    });
    let (lake, source) = (Lake::new(), input(schema, [json!({"id": 1, "city": "Oslo"}), json!({"id": 2})]));
    for _ in 0..2 {
        let sink = lake.delta().upsert_key(["id"]).partition_by(["city", "day"]);
        lake.write(&source, "SELECT * FROM rows", sink).await.unwrap();
        source.push(0, batch(schema, [full.clone()])).unwrap();
    }
    lake.with_table(Table::maintain).await;
    full["extra"] = json!([["k", 2]]);
    let mut empty = Value::from_iter(full.as_object().unwrap().keys().map(|name| (name.clone(), Value::Null)));
    empty["id"] = json!(2);
    assert_eq!(read_in_python(&lake, &[]).await, [full, empty]);
}

#[tokio::test]
async fn we_read_and_write_the_tables_that_python_wrote() {
    let folder = Folder::new("peer");
    delta_peer(&["write", folder.path().to_str().unwrap()], &[]).await;
    let lake = |name| Lake { path: folder.path().join(name), folder: Folder::new("delta") };

    let partitioned = lake("partitioned");
    let rows = query(partitioned.delta(), "SELECT * FROM t ORDER BY id").await.unwrap();
    let first = json!({
        "id": 1, "day": "2026-03-01", "city": "São Paulo/1: 100%", "at": "2026-03-01T12:00:00.250700Z", "price": 1.5,
        "tags": ["a", null], "place": {"x": 1.5},
    });
    assert_eq!((&rows[0], &rows[1]["city"], rows.len()), (&first, &Value::Null, 2));
    let cities = partitioned.drain(partitioned.delta().schema("city STRING")).await.unwrap();
    assert!(cities.len() == 2 && cities.contains(&json!({"city": first["city"]})), "{cities:?}");

    assert_eq!(
        query(lake("mapped").delta(), "SELECT name FROM t WHERE id = 2").await.unwrap(),
        [json!({"name": "n2"})]
    );
    assert_eq!(sorted_ids(lake("checked").delta()).await, [1]);
    for (name, cause) in [("mapped", "column mapping"), ("checked", "CHECK constraints")] {
        assert_fails(lake(name).write(&input(IDS, []), "SELECT * FROM rows", lake(name).delta()).await, cause);
    }

    let changed = lake("changed");
    assert_eq!(sorted_ids(changed.delta()).await, [1, 3, 4]);
    assert_eq!(sorted_ids(changed.delta().version_as_of(2)).await, [1, 2, 3]);
    assert_eq!(
        changed.drain_ids(changed.delta().starting_version(0).skip_change_commits()).await.unwrap(),
        [1, 2, 3, 4]
    );
    let tiers = batch("id BIGINT, tier BIGINT", [json!({"id": 1, "tier": 5})]);
    DeltaMerge::new(&changed.path, ["id"]).unwrap().apply(&[tiers], "app", 0).await.unwrap();
    changed.append(batch("id BIGINT, wall TIMESTAMP_NTZ", [json!({"id": 5, "wall": "2026-03-01T12:00:00"})])).await;
    changed.with_table(Table::maintain).await;
    let rows = read_in_python(&changed, &[]).await;
    assert_eq!(column(&rows, "id"), [1, 3, 4, 5]);
    assert_eq!(rows[0], json!({"id": 1, "name": "n1", "tier": 5, "wall": null}));
}
