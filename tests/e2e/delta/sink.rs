use super::*;

const SALES: &str = "shop STRING, amount BIGINT";
const ALL: &str = "SELECT * FROM rows";

fn sales(rows: &[(&str, i64)]) -> Vec<Value> {
    rows.iter().map(|(shop, amount)| json!({"shop": shop, "amount": amount})).collect()
}

#[tokio::test]
async fn an_aggregate_keeps_one_row_a_group_and_loses_those_that_leave_it() {
    let (lake, source) = (Lake::new(), input(SALES, sales(&[("a", 1), ("b", 2), ("a", 3), ("c", 4)])));
    let totals = "SELECT shop, sum(amount) AS amount FROM rows GROUP BY shop HAVING sum(amount) > 0";
    lake.write(&source, totals, lake.delta()).await.unwrap();
    source.push(0, batch(SALES, sales(&[("b", -2), ("c", 1), ("d", 7)]))).unwrap();
    lake.write(&source, totals, lake.delta()).await.unwrap();
    let stored = query(lake.delta(), "SELECT * FROM t ORDER BY shop").await.unwrap();
    assert_eq!(stored, sales(&[("a", 4), ("c", 5), ("d", 7)]));
}

#[tokio::test]
async fn an_aggregate_with_no_groups_keeps_one_row() {
    let (lake, source) = (Lake::new(), input(SALES, sales(&[("a", 1), ("b", 2)])));
    for total in [3, 8] {
        lake.write(&source, "SELECT sum(amount) AS id FROM rows", lake.delta()).await.unwrap();
        assert_eq!(sorted_ids(lake.delta()).await, [total]);
        source.push(0, batch(SALES, sales(&[("c", 5)]))).unwrap();
    }
}

#[tokio::test]
async fn the_last_of_many_updates_wins() {
    let updates = (0..150_000).map(|n| json!({"shop": (n % 3).to_string(), "amount": n}));
    let lake = Lake::new();
    lake.write(&input(SALES, updates), ALL, lake.delta().upsert_key(["SHOP"])).await.unwrap();
    let stored = query(lake.delta(), "SELECT * FROM t ORDER BY shop").await.unwrap();
    assert_eq!(stored, sales(&[("0", 149_997), ("1", 149_998), ("2", 149_999)]));
}

#[tokio::test]
async fn a_stream_must_fit_the_table_or_be_allowed_to_widen_it() {
    let (lake, source) = (Lake::new(), input(SALES, sales(&[("a", 2)])));
    lake.append(ids([1])).await;
    let write = async |query, delta| lake.write(&source, query, delta).await;
    let wider = "SELECT CAST(amount AS INT) AS \"ID\", shop FROM rows";
    assert_fails(write("SELECT shop AS id FROM rows", lake.delta()).await, "`id` is BIGINT, which cannot hold STRING");
    assert_fails(write(wider, lake.delta()).await, "no column `shop`");
    assert_fails(write(wider, lake.delta().merge_schema().partition_by(["shop"])).await, "unlike `partitionBy`");
    assert_fails(write(wider, lake.delta().upsert_key(["shp"])).await, "did you mean `shop`?");
    assert_fails(write("SELECT count(*) AS id FROM rows GROUP BY shop", lake.delta()).await, "no key for them");
    assert_eq!(lake.with_table(|table| Ok(table.version())).await, 1);
    write(wider, lake.delta().merge_schema()).await.unwrap();
    let stored = query(lake.delta(), "SELECT * FROM t ORDER BY id").await.unwrap();
    assert_eq!(stored, [json!({"id": 1, "shop": null}), json!({"id": 2, "shop": "a"})]);
}

#[tokio::test]
async fn a_table_that_lost_its_commits_stops_the_flow_until_it_is_told_to_go_on() {
    let (lake, source) = (Lake::new(), input(IDS, [json!({"id": 1})]));
    lake.write(&source, ALL, lake.delta()).await.unwrap();
    std::fs::remove_dir_all(&lake.path).unwrap();
    source.push(0, ids([2])).unwrap();
    assert_fails(lake.write(&source, ALL, lake.delta()).await, "restored or replaced");
    lake.write(&source, ALL, lake.delta().option("delivery", "at_least_once")).await.unwrap();
    source.push(0, ids([3])).unwrap();
    lake.write(&source, ALL, lake.delta()).await.unwrap();
    assert_eq!(sorted_ids(lake.delta()).await, [2, 3]);
}

#[tokio::test]
async fn a_second_copy_of_a_flow_fences_the_first_and_another_flow_does_not() {
    let lake = Lake::new();
    let start = async |flow: &str| {
        let storage = lake.folder.path().join(swiftwater_tests::unique("checkpoints"));
        let (source, mut pipeline) = (MemorySource::new(IDS, 1).unwrap(), Pipeline::new("copies").storage(storage));
        let stream = pipeline.read_stream(source.clone()).unwrap();
        pipeline.create_sink("out", lake.delta()).unwrap();
        pipeline.update_flow(flow, "out", stream);
        (source, pipeline.start().await.unwrap())
    };
    let (old, other, new) = (start("copy").await, start("other").await, start("copy").await);
    lake.append(batch("id BIGINT, gained INT", [json!({"id": 4})])).await;
    for ((source, _), id) in [&old, &other, &new].into_iter().zip(1..) {
        source.push(0, ids([id])).unwrap();
    }
    assert_fails(old.1.await_termination().await, "another run of flow `copy` has taken its sink over");
    for (_, running) in [other, new] {
        running.process_all_available().await.unwrap();
        assert_eq!(running.flows()[0].status().restarts, 0);
        running.stop().await.unwrap();
    }
    assert_eq!(sorted_ids(lake.delta()).await, [2, 3, 4]);
}

#[tokio::test]
async fn a_null_in_a_required_column_is_a_dead_letter_which_a_table_can_take() {
    let (lake, letters) = (Lake::new(), Lake::new());
    lake.append(ids([1])).await;
    let text = std::fs::read_to_string(lake.path.join("_delta_log/00000000000000000000.json")).unwrap();
    lake.commit_lines(&crate::cli::json_lines(&text.replace(r#"\"nullable\":true"#, r#"\"nullable\":false"#))).await;
    let mut pipeline = lake.pipeline();
    let stream = pipeline.read_stream(input(IDS, [json!({}), json!({"id": 2})])).unwrap();
    pipeline.create_sink("out", lake.delta()).unwrap();
    pipeline.create_sink("bad", letters.delta()).unwrap();
    pipeline.update_flow("copy", "out", stream).dead_letter("bad").trigger(Trigger::AvailableNow);
    run(&pipeline).await.unwrap();
    assert_eq!(sorted_ids(lake.delta()).await, [1, 2]);
    let letters = query(letters.delta(), "SELECT * FROM t").await.unwrap();
    assert_eq!(letters.len(), 1);
    assert_has(&letters[0].to_string(), "column `id` is null, but the table says NOT NULL");
}

#[tokio::test]
async fn a_folder_of_plain_parquet_files_is_not_made_a_table() {
    let (lake, source) = (Lake::new(), input(IDS, [json!({"id": 1})]));
    lake.write(&source, ALL, Parquet::new(&lake.path)).await.unwrap();
    assert_fails(Lake::new().write(&source, ALL, lake.delta()).await, "holds Parquet files, but no Delta table");
    assert_fails(DeltaMerge::new(&lake.path, ["id"]).unwrap().apply(&[ids([1])], "app", 0).await, "holds Parquet");
}
