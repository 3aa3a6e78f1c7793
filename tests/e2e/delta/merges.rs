use std::collections::BTreeMap;

use rand::prelude::*;

use super::*;

const STOCK: &str = "id BIGINT, n BIGINT";

fn stock(rows: impl IntoIterator<Item = (i64, i64)>) -> [RecordBatch; 1] {
    [batch(STOCK, rows.into_iter().map(|(id, n)| json!({"id": id, "n": n})))]
}

fn adding(lake: &Lake) -> DeltaMerge {
    DeltaMerge::new(&lake.path, ["id"]).unwrap().adding(["n"])
}

#[tokio::test]
async fn a_batch_is_applied_once_whether_it_is_replayed_or_raced() {
    let (lake, rows) = (Lake::new(), stock((0..20).map(|id| (id, 1))));
    let (one, other) = (adding(&lake), adding(&lake));
    let applied = tokio::try_join!(one.apply(&rows, "app", 7), other.apply(&rows, "app", 7)).unwrap();
    assert!(applied.0 != applied.1);
    lake.with_table(Table::maintain).await;
    assert!(!adding(&lake).apply(&rows, "app", 7).await.unwrap());
    assert!(!adding(&lake).apply(&rows, "app", 6).await.unwrap());
    let applied = tokio::try_join!(one.apply(&rows, "app", 8), other.apply(&rows, "other app", 0)).unwrap();
    assert_eq!(applied, (true, true));
    assert_eq!(column(&query(lake.delta(), "SELECT n FROM t").await.unwrap(), "n"), [3; 20]);
}

#[tokio::test]
async fn a_few_changes_touch_a_few_files_of_a_large_table() {
    let lake = Lake::new();
    adding(&lake).apply(&stock((0..100_000).map(|id| (id * 2, 1))), "app", 0).await.unwrap();
    let mut files = lake.last_actions("add").await;
    assert_eq!(files.len(), 7);
    // The merge cannot so much as read the files that are hidden.
    files.sort_by_key(|file| {
        serde_json::from_str::<Value>(file["stats"].as_str().unwrap()).unwrap()["minValues"]["id"].as_i64()
    });
    let hidden: Vec<_> = files[1..6].iter().map(|file| lake.path.join(file["path"].as_str().unwrap())).collect();
    hidden.iter().for_each(|path| std::fs::rename(path, path.with_extension("hidden")).unwrap());
    adding(&lake).apply(&stock([(0, 1), (1, 1), (500_000, 1)]), "app", 1).await.unwrap();
    hidden.iter().for_each(|path| std::fs::rename(path.with_extension("hidden"), path).unwrap());
    assert_eq!((lake.last_actions("remove").await.len(), lake.last_actions("add").await.len()), (2, 2));
    let sums = query(lake.delta(), "SELECT count(*) AS rows, sum(n) AS n FROM t").await.unwrap();
    assert_eq!(sums, [json!({"rows": 100_002, "n": 100_003})]);
}

#[tokio::test]
async fn random_changes_end_as_they_do_in_a_map() {
    let (lake, mut random) = (Lake::new(), StdRng::seed_from_u64(9));
    let mut model = BTreeMap::<(Option<String>, i64), (Option<i64>, i64)>::new();
    let schema = "shop STRING, id BIGINT, n BIGINT, last BIGINT, gone BOOLEAN";
    let open = || DeltaMerge::new(&lake.path, ["shop", "id"]).unwrap().adding(["n"]).delete_when("gone");
    let mut merge = open();
    for (number, size) in (0..).zip([60_000, 3, 0, 200, 1, 5, 5_000, 2, 4]) {
        let mut change = || {
            let shop = random.random_bool(0.9).then(|| format!("{}{}", "x".repeat(30), random.random_range(0..300)));
            let (key, n) = ((shop, random.random_range(0..300)), random.random_bool(0.8).then_some(2));
            let (last, gone) = (random.random_range(0..1000), random.random_bool(0.2));
            let before = model.remove(&key).and_then(|(n, _)| n);
            model.extend((!gone).then(|| (key.clone(), (before.into_iter().chain(n).reduce(|a, b| a + b), last))));
            json!({"shop": key.0, "id": key.1, "n": n, "last": last, "gone": gone})
        };
        let rows = batch(schema, (0..size).map(|_| change()));
        // A new one has only the files' statistics to go by.
        merge = if number % 3 == 0 { merge } else { open() };
        assert!(merge.apply(&[rows], "app", number).await.unwrap());
    }
    let expected = model.iter().map(|((shop, id), (n, last))| json!({"shop": shop, "id": id, "n": n, "last": last}));
    let stored = query(lake.delta(), "SELECT * FROM t ORDER BY shop NULLS FIRST, id").await.unwrap();
    assert!(expected.eq(stored));
}

#[tokio::test]
async fn columns_that_the_rows_lack_stay_and_a_bad_merge_changes_nothing() {
    let lake = Lake::new();
    lake.append(batch("id BIGINT, n BIGINT, name STRING", [json!({"id": 1, "n": 5, "name": "a"})])).await;
    adding(&lake).apply(&stock([(1, 1), (2, 1)]), "app", 0).await.unwrap();
    assert_fails(
        adding(&lake).apply(&stock([(2, 1), (1, i64::MAX)]), "app", 1).await,
        "column `n`: Arithmetic overflow",
    );
    assert_fails(adding(&lake).apply(&[ids([1])], "app", 1).await, "the rows have no column `n`");
    assert_fails(adding(&lake).delete_when("n").apply(&stock([(1, 1)]), "app", 1).await, "no BOOLEAN column `n`");
    let stored = query(lake.delta(), "SELECT * FROM t ORDER BY id").await.unwrap();
    assert_eq!(stored, [json!({"id": 1, "n": 6, "name": "a"}), json!({"id": 2, "n": 1, "name": null})]);
}
