use std::time::Duration;

use swiftwater::engine::time::{format_time, now_micros};
use swiftwater_tests::eventually_eq;

use super::*;

/// Versions 1, 2 and 3 add these.
async fn three_commits() -> Lake {
    let lake = Lake::new();
    for rows in [ids([1, 2]), ids([3]), ids([4, 5])] {
        lake.append(rows).await;
    }
    lake
}

#[tokio::test]
async fn a_stream_gives_the_rows_there_and_then_only_new_ones() {
    let lake = three_commits().await;
    assert_eq!(lake.drain_ids(lake.delta()).await.unwrap(), [1, 2, 3, 4, 5]);
    assert_eq!(lake.drain_ids(lake.delta()).await.unwrap(), [0; 0]);
    for id in 6..16 {
        lake.append(ids([id])).await;
    }
    lake.with_table(Table::maintain).await;
    assert_eq!(lake.with_table(|table| Ok(table.files().len())).await, 1);
    lake.append(batch("id BIGINT, tier INT", [json!({"id": 16, "tier": 9})])).await;
    let rows = lake.drain(lake.delta()).await.unwrap();
    assert_eq!(column(&rows, "id"), Vec::from_iter(6..=16));
    assert_eq!((&rows[0]["tier"], &rows[10]["tier"]), (&Value::Null, &json!(9)));
}

#[tokio::test]
async fn a_stream_starts_at_a_version_or_a_time_and_a_table_is_read_as_of_one() {
    let lake = three_commits().await;
    let hours_ago = |hours: i64| format_time(now_micros() - hours * 3_600_000_000);
    for (version, hours) in [(0, 40), (1, 30), (2, 20), (3, 10)] {
        let commit = std::fs::File::open(lake.path.join(format!("_delta_log/{version:020}.json"))).unwrap();
        commit.set_modified(std::time::SystemTime::now() - Duration::from_hours(hours)).unwrap();
    }
    for (delta, expected) in [
        (lake.delta().starting_version(2), &[3, 4, 5][..]),
        (lake.delta().starting_version(4), &[]),
        (lake.delta().option("startingVersion", "latest"), &[]),
        (lake.delta().starting_timestamp(&hours_ago(15)), &[4, 5]),
        (lake.delta().starting_timestamp(&hours_ago(50)), &[1, 2, 3, 4, 5]),
        (lake.delta().starting_timestamp(&hours_ago(5)), &[]),
    ] {
        assert_eq!(Lake::new().drain_ids(delta).await.unwrap(), expected);
    }
    assert_eq!(sorted_ids(lake.delta().version_as_of(1)).await, [1, 2]);
    assert_eq!(sorted_ids(lake.delta().timestamp_as_of(&hours_ago(15))).await, [1, 2, 3]);
    assert_fails(lake.drain(lake.delta().starting_version(9)).await, "no version 9: the newest is 3");
    assert_fails(query(lake.delta().timestamp_as_of(&hours_ago(50)), "SELECT 1").await, "cannot find its version of");
    assert_fails(query(lake.delta().timestamp_as_of(&hours_ago(-1)), "SELECT 1").await, "is in the future");
}

#[tokio::test]
async fn limits_cut_the_first_rows_into_micro_batches() {
    let source = three_commits().await;
    for (limit, value, commits) in [("maxFilesPerTrigger", 2, 2), ("maxBytesPerTrigger", 1, 3)] {
        let target = Lake::new();
        let mut pipeline = target.pipeline();
        let stream = pipeline.read_stream(source.delta().option(limit, value)).unwrap();
        pipeline.create_sink("out", target.delta()).unwrap();
        pipeline.update_flow("copy", "out", stream).trigger(Trigger::AvailableNow).interval(Duration::from_hours(1));
        run(&pipeline).await.unwrap();
        assert_eq!(target.with_table(|table| Ok(table.files().len())).await, commits);
        assert_eq!(sorted_ids(target.delta()).await, [1, 2, 3, 4, 5]);
    }
}

#[tokio::test]
async fn a_running_stream_waits_for_its_table_and_follows_it_past_a_watermark() {
    let (lake, sink, schema) = (Lake::new(), MemorySink::new(), "at TIMESTAMP");
    assert_fails(lake.drain(lake.delta()).await, "give its `schema`");
    let mut pipeline = lake.pipeline();
    let stream = pipeline.read_stream(lake.delta().schema(schema)).unwrap().with_watermark("at", "0 seconds").unwrap();
    pipeline.create_view("events", stream).unwrap();
    let counts = pipeline.sql("SELECT count(*) AS n FROM events GROUP BY window(at, '1 minute')").unwrap();
    pipeline.create_sink("out", sink.clone()).unwrap();
    pipeline.append_flow("count", "out", counts);
    let running = pipeline.start().await.unwrap();
    for time in ["00:10", "00:20", "01:30"] {
        lake.append(batch(schema, [json!({"at": format!("2026-03-01T09:{time}Z")})])).await;
    }
    eventually_eq([2], async || column(&sink.json_rows(), "n")).await;
    running.stop().await.unwrap();
}

#[tokio::test]
async fn a_commit_that_changes_rows_stops_a_stream_unless_it_is_to_be_skipped() {
    let lake = three_commits().await;
    lake.drain(lake.delta()).await.unwrap();
    DeltaMerge::new(&lake.path, ["id"]).unwrap().apply(&[ids([3])], "app", 0).await.unwrap();
    lake.append(ids([6])).await;
    assert_fails(lake.drain(lake.delta()).await, "version 4 updates or deletes rows");
    assert_fails(lake.drain(lake.delta().option("ignoreDeletes", true)).await, "set `skipChangeCommits`");
    assert_eq!(lake.drain_ids(lake.delta().skip_change_commits()).await.unwrap(), [6]);
}

#[tokio::test]
async fn a_table_that_was_replaced_is_not_read_from_the_old_position() {
    let lake = three_commits().await;
    lake.drain(lake.delta()).await.unwrap();
    std::fs::remove_dir_all(&lake.path).unwrap();
    for id in 0..5 {
        lake.append(ids([id])).await;
    }
    assert_fails(lake.drain(lake.delta()).await, "no longer holds the Delta table that was being read");
}

#[tokio::test]
async fn rows_in_a_deletion_vector_are_left_out_and_an_unknown_feature_is_named() {
    let lake = Lake::new();
    lake.append(ids(0..30)).await;
    let mut file = lake.last_actions("add").await.remove(0);
    let protocol = |feature| json!({"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, "readerFeatures": [feature], "writerFeatures": [feature]}});
    let removal = json!({"remove": {"path": file["path"], "dataChange": true}});
    // Rows 3, 4, 7, 11, 18 and 29.
    let bitmap = "^Bg9^0rr910000000000iXQKl0rr91000f55c8Xg0@@D72lkbi5=-{L";
    file["deletionVector"] = json!({"storageType": "i", "pathOrInlineDv": bitmap, "sizeInBytes": 44, "cardinality": 6});
    lake.commit_lines(&[protocol("deletionVectors"), json!({"add": file}), removal]).await;
    let left: Vec<_> = (0..30).filter(|id| ![3, 4, 7, 11, 18, 29].contains(id)).collect();
    assert_eq!(sorted_ids(lake.delta()).await, left);
    assert_eq!(lake.drain_ids(lake.delta()).await.unwrap(), left);

    lake.commit_lines(&[protocol("timeMachines")]).await;
    assert_fails(query(lake.delta(), "SELECT 1").await, "timeMachines");
    assert_fails(lake.drain(lake.delta()).await, "timeMachines");
}

#[tokio::test]
async fn a_table_with_a_feature_that_concerns_only_writers_is_read_and_not_written() {
    for feature in ["rowTracking", "clustering", "inCommitTimestamp"] {
        let lake = Lake::new();
        lake.append(ids([1, 2])).await;
        let protocol =
            json!({"minReaderVersion": 1, "minWriterVersion": 7, "writerFeatures": [feature, "domainMetadata"]});
        lake.commit_lines(&[json!({"protocol": protocol})]).await;
        assert_eq!(sorted_ids(lake.delta()).await, [1, 2]);
        assert_eq!(lake.drain_ids(lake.delta()).await.unwrap(), [1, 2]);
        assert_fails(lake.write(&input(IDS, []), "SELECT * FROM rows", lake.delta()).await, feature);
    }
}

#[tokio::test]
async fn a_damaged_log_or_an_unusable_path_is_reported_once() {
    let lake = three_commits().await;
    std::fs::write(lake.path.join("_delta_log/00000000000000000002.json"), "{\"add\":").unwrap();
    let file = "sources.t = { format = 'delta', path = 'a table' }
                sinks.out.format = 'console'
                flows.read = { target = 'out', sql = 'SELECT * FROM t' }";
    lake.folder.write("p.toml", file);
    let error = crate::cli::failure(&mut crate::cli::swiftwater(&lake.folder, &["check", "p.toml"])).await;
    assert!(error.contains("Delta table") && !error.contains("ERROR"), "{error}");
    assert_fails(query(Delta::new(lake.path.join("a%20b")), "SELECT 1").await, "cannot hold `%`");
}
