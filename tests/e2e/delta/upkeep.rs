use std::time::{Duration, SystemTime};

use swiftwater_tests::eventually_eq;

use super::*;

fn age_by(folder: &Path, age: Duration) {
    for name in names_in(folder, "") {
        std::fs::File::open(folder.join(name)).unwrap().set_modified(SystemTime::now() - age).unwrap();
    }
}

#[tokio::test]
async fn many_commits_leave_a_checkpoint_and_few_files_with_the_rows_in_order() {
    let lake = Lake::new();
    lake.append(ids([0])).await;
    lake.with_table(|table| (1..110).try_for_each(|id| append(table, &ids([id])))).await;
    eventually_eq(1, async || names_in(&lake.path.join("_delta_log"), ".checkpoint.parquet").len()).await;
    assert!(lake.with_table(|table| Ok(table.files().len())).await <= 11);
    assert_eq!(lake.drain_ids(lake.delta()).await.unwrap(), Vec::from_iter(0..110));
    assert_eq!(Lake::new().drain_ids(lake.delta().starting_version(0)).await.unwrap(), Vec::from_iter(0..110));
}

#[tokio::test]
async fn what_has_expired_is_deleted_and_a_flows_marker_outlives_it() {
    let (lake, source) = (Lake::new(), input(IDS, [json!({"id": 0})]));
    let (log, sink) = (lake.path.join("_delta_log"), || lake.delta().option("retention", "0 seconds"));
    lake.write(&source, "SELECT * FROM rows", sink()).await.unwrap();
    lake.drain(lake.delta()).await.unwrap();
    let mut idle_writer = lake.with_table(|table| Ok(table.clone())).await;
    lake.with_table(|table| (1..10).try_for_each(|id| append(table, &ids([id])))).await;
    lake.with_table(Table::maintain).await;
    std::fs::write(lake.path.join("notes.txt"), "not ours").unwrap();
    assert_eq!(names_in(&lake.path, ".parquet").len(), 11);

    [&lake.path, &log].into_iter().for_each(|folder| age_by(folder, Duration::from_hours(2)));
    std::fs::write(lake.path.join("part-about-to-be-committed.parquet"), "").unwrap();
    lake.append(ids([10])).await;
    lake.with_table(Table::maintain).await;
    assert_eq!((names_in(&lake.path, ".parquet").len(), names_in(&lake.path, ".txt").len()), (3, 1));
    assert!(names_in(&log, ".json").len() <= 2);

    let stale = off_the_runtime(move || idle_writer.commit(&Commit::new("WRITE")));
    assert_eq!(stale.await.unwrap(), Outcome::Conflict);
    assert_fails(lake.drain(lake.delta()).await, "may have expired");
    source.push(0, ids([11])).unwrap();
    lake.write(&source, "SELECT * FROM rows", sink()).await.unwrap();
    assert_eq!(sorted_ids(lake.delta()).await, Vec::from_iter(0..12));
}
