//! New files as a stream, and files as a sink.

use std::fs;

use serde_json::json;
use swiftwater::prelude::*;
use swiftwater_tests::eventually_eq;

use crate::delta::{Lake, assert_fails, column, input, names_in, query};

const IDS: &str = "id BIGINT";

fn put(lake: &Lake, name: &str, contents: &str) {
    let path = lake.path.join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, contents).unwrap();
}

#[tokio::test]
async fn each_file_that_fits_the_pattern_is_read_once_however_old_it_is() {
    let lake = Lake::new();
    let drain =
        async || lake.drain(Csv::new(lake.path.join("**/*.csv")).schema(IDS)).await.map(|rows| column(&rows, "id"));
    assert_fails(drain().await, "there is no such folder");
    put(&lake, "a.csv", "\u{feff}id\r\n1\r\n2\r\n");
    ["other.txt", ".hidden.csv", "_staging/b.csv"].iter().for_each(|name| put(&lake, name, "id\n9\n"));
    put(&lake, "late.csv", "");
    assert_eq!(drain().await.unwrap(), [1, 2]);
    put(&lake, "late.csv", "id\n4\n");
    put(&lake, "deep/er/a.csv", "id\n3\n");
    fs::File::open(lake.path.join("deep/er/a.csv")).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    assert_eq!(drain().await.unwrap(), [3, 4]);
    assert_eq!(drain().await.unwrap(), [0; 0]);

    put(&lake, "a.csv", "id\n1\n2\n5\n6\n7\n8\n");
    assert_fails(drain().await, "a.csv has changed since it was found");
    let ignoring = Csv::new(lake.path.join("**/*.csv")).schema(IDS).option("ignoreChanges", true);
    assert!(lake.drain(ignoring).await.unwrap().is_empty());
}

#[tokio::test]
async fn another_file_of_the_same_name_and_size_is_not_taken_for_the_one_that_was_read() {
    let lake = Lake::new();
    let drain = async || lake.drain(Csv::new(&lake.path).schema(IDS)).await;
    for expected in [1, 0] {
        put(&lake, "today.csv", "id\n1\n");
        assert_eq!(drain().await.unwrap().len(), expected);
    }
    put(&lake, "today.csv", "id\n2\n");
    assert_fails(drain().await, "today.csv has changed since it was found");
}

#[tokio::test]
async fn a_bad_row_stops_the_flow_until_its_file_is_mended() {
    let lake = Lake::new();
    put(&lake, "a.json", "{\"id\": 1}\n{\"id\": \"two\"}\n");
    assert_fails(lake.drain(Json::new(&lake.path)).await, "`schema` is required");
    assert_fails(lake.drain(Json::new(&lake.path).schema(IDS)).await, "a.json, line 2");
    put(&lake, "a.json", "{\"id\": 1}\n{\"id\": 2}\n");
    assert_eq!(column(&lake.drain(Json::new(&lake.path).schema(IDS)).await.unwrap(), "id"), [1, 2]);
}

#[tokio::test]
async fn a_running_flow_takes_new_files_and_sets_their_bad_rows_aside() {
    let (lake, good, bad) = (Lake::new(), MemorySink::new(), MemorySink::new());
    put(&lake, "a.csv", "id\n1\nx\n2,extra\n3\n");
    let mut pipeline = lake.pipeline();
    let stream = pipeline.read_stream(Csv::new(&lake.path).schema(IDS)).unwrap();
    pipeline.create_sink("good", good.clone()).unwrap();
    pipeline.create_sink("bad", bad.clone()).unwrap();
    pipeline.update_flow("read", "good", stream).dead_letter("bad");
    let running = pipeline.start().await.unwrap();
    eventually_eq([1, 3], async || column(&good.json_rows(), "id")).await;
    put(&lake, "b.csv", "id\n4\n");
    eventually_eq([1, 3, 4], async || column(&good.json_rows(), "id")).await;
    running.stop().await.unwrap();
    let letters: Vec<_> = bad.json_rows().iter().map(ToString::to_string).collect();
    assert!(letters.len() == 2 && letters[0].contains("a.csv, line 3") && letters[1].contains("line 4"), "{letters:?}");
}

#[tokio::test]
async fn what_each_sink_writes_is_read_back_as_it_was() {
    let schema = "id BIGINT, note STRING, at TIMESTAMP";
    let rows = [
        json!({"id": 1, "note": "a, \"b\"\nc", "at": "2026-03-01T12:00:00.250700Z"}),
        json!({"id": 2, "note": null, "at": null}),
    ];
    let (source, all, lakes) = (input(schema, rows.clone()), "SELECT * FROM rows", [(); 3].map(|()| Lake::new()));
    let [json, csv, parquet] = &lakes;
    for _ in 0..2 {
        json.write(&source, all, Json::new(&json.path)).await.unwrap();
        csv.write(&source, all, Csv::new(&csv.path)).await.unwrap();
        parquet.write(&source, all, Parquet::new(&parquet.path)).await.unwrap();
    }
    assert_eq!(query(Json::new(&json.path).schema(schema), "SELECT * FROM t").await.unwrap(), rows);
    assert_eq!(query(Csv::new(&csv.path).schema(schema), "SELECT * FROM t").await.unwrap(), rows);
    assert_eq!(query(Parquet::new(&parquet.path), "SELECT * FROM t").await.unwrap(), rows);
    assert_eq!(column(&parquet.drain(Parquet::new(&parquet.path)).await.unwrap(), "id"), [1, 2]);
    assert_eq!(names_in(&csv.path, ".csv").len(), 1);

    let lake = Lake::new();
    assert_fails(lake.write(&source, "SELECT count(*) FROM rows", Json::new(&lake.path)).await, "only be added to");
    assert_fails(lake.write(&source, "SELECT [id] AS ids FROM rows", Csv::new(&lake.path)).await, "CSV cannot hold");
}

#[tokio::test]
async fn a_second_copy_of_a_flow_fences_the_first_from_the_folder() {
    let lake = Lake::new();
    let start = async |storage: &str| {
        let source = MemorySource::new(IDS, 1).unwrap();
        let mut pipeline = Pipeline::new("copies").storage(lake.folder.path().join(storage));
        let stream = pipeline.read_stream(source.clone()).unwrap();
        pipeline.create_sink("out", Json::new(&lake.path)).unwrap();
        pipeline.update_flow("copy", "out", stream);
        (source, pipeline.start().await.unwrap())
    };
    let (old, new) = (start("old").await, start("new").await);
    // Its commit also frees the number that the old run will try.
    new.0.push_json(0, &[r#"{"id": 2}"#]).unwrap();
    new.1.process_all_available().await.unwrap();
    old.0.push_json(0, &[r#"{"id": 1}"#]).unwrap();
    assert_fails(old.1.await_termination().await, "has taken its sink over");
    new.1.stop().await.unwrap();
    assert_eq!(column(&query(Json::new(&lake.path), "SELECT id FROM t").await.unwrap(), "id"), [2]);
}
