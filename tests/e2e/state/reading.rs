//! Reading a checkpoint that is in use, missing or damaged.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use swiftwater::engine::{Location, Snapshot};
use swiftwater_tests::Folder;

use super::*;

fn counting(source: &MemorySource, storage: &Path) -> Result<Pipeline> {
    let mut pipeline = Pipeline::new("test").storage(storage);
    pipeline.create_sink("out", MemorySink::new())?;
    let counts = pipeline.read_stream(source.clone())?.group_by(["k"]).agg(["count(*) AS n"])?;
    pipeline.update_flow("flow", "out", counts);
    Ok(pipeline)
}

fn files(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(folder.join("flow")).unwrap().map(|entry| entry.unwrap().path());
    paths.map(|path| (path.clone(), fs::read(path).unwrap())).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn every_read_beside_a_flow_that_compacts_sees_one_whole_checkpoint() -> Result<()> {
    let (source, storage) = (MemorySource::new("k BIGINT", 1)?, Folder::new("state"));
    let running = counting(&source, storage.path())?.start().await?;
    let (folder, is_done) = (storage.path().join("flow"), AtomicBool::new(false));
    let write = async {
        for k in 0..100 {
            source.push_json(0, &[&json!({ "k": k }).to_string()]).unwrap();
            running.process_all_available().await.unwrap();
        }
        is_done.store(true, Ordering::Relaxed);
    };
    // The engine's own read has no planning between its turns, so it meets many a file as it goes.
    let read = async {
        while !is_done.load(Ordering::Relaxed) {
            let snapshot = Snapshot::read(Location::Folder(folder.clone())).await.unwrap().unwrap();
            assert_eq!(snapshot.sources["source"].get("memory", 0), Some(snapshot.operators[0].key_count() as i64));
        }
    };
    tokio::join!(write, read);
    let state = counting(&source, storage.path())?.state().await?;
    assert_eq!(rows(&state, "SELECT sum(count) AS n FROM aggregate_1").await?, ["n", "100"]);
    running.stop().await
}

#[tokio::test]
async fn reading_makes_and_changes_no_file_and_names_a_damaged_one() -> Result<()> {
    let (source, folder) = (MemorySource::new("k BIGINT", 1)?, Folder::new("state"));
    let storage = folder.path().join("storage");
    let pipeline = counting(&source, &storage)?;
    assert_eq!(pipeline.state().await?.to_string(), "flow flow: no checkpoint");
    assert!(!storage.exists());

    source.push_json(0, &[r#"{"k": 1}"#])?;
    pipeline.start_with(RunOptions { available_now: true, ..RunOptions::default() }).await?.await_termination().await?;
    let before = files(&storage);
    assert_eq!(rows(&pipeline.state().await?, "SELECT * FROM aggregate_1").await?, ["k count", "1 1"]);
    assert_eq!(files(&storage), before);

    let path = before.keys().find(|path| path.file_name().unwrap().to_string_lossy().starts_with("state-")).unwrap();
    let name = path.file_name().unwrap().to_str().unwrap();
    fs::write(path, "damaged").unwrap();
    assert_has(&pipeline.state().await.unwrap_err().to_string(), name);
    fs::remove_file(path).unwrap();
    assert_has(&pipeline.state().await.unwrap_err().to_string(), name);
    Ok(())
}
