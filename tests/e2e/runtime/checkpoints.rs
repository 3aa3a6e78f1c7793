use std::fs;
use std::path::PathBuf;

use swiftwater::ErrorKind;
use swiftwater::prelude::*;
use swiftwater_tests::Folder;

use super::{Bench, COUNT_BY_KEY, finish};

impl Bench {
    async fn with_one_checkpoint() -> Self {
        let bench = Self::new();
        bench.push("ann");
        bench.drain(COUNT_BY_KEY).await.unwrap();
        bench
    }

    pub(super) fn files(&self, prefix: &str) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.storage.path().join("flow")).unwrap().map(Result::unwrap);
        entries
            .filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix))
            .map(|entry| entry.path())
            .collect()
    }

    async fn refusal(&self, sql: &str) -> String {
        let error = self.drain(sql).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Checkpoint, "{error}");
        error.to_string()
    }
}

#[tokio::test]
async fn a_key_touched_once_outlasts_fifty_checkpoints_and_storage_stays_small() {
    let bench = Bench::new();
    let running = bench.pipeline(COUNT_BY_KEY, |flow| flow).start().await.unwrap();
    for key in ["cold"].into_iter().chain(["hot"; 50]) {
        bench.push(key);
        running.process_all_available().await.unwrap();
    }
    running.stop().await.unwrap();
    assert!(bench.files("").len() < 20, "{:?}", bench.files(""));

    ["cold", "hot"].into_iter().for_each(|key| bench.push(key));
    bench.drain(COUNT_BY_KEY).await.unwrap();
    assert_eq!([bench.count_of("cold"), bench.count_of("hot")], [2, 51]);
}

#[tokio::test]
async fn a_damaged_file_is_named_and_never_replaced_by_a_fresh_start() {
    let bench = Bench::with_one_checkpoint().await;
    for file in [bench.files("manifest-"), bench.files("state-")].concat() {
        let whole = fs::read(&file).unwrap();
        let mut flipped = whole.clone();
        flipped[whole.len() - 20] ^= 1;
        for damaged in [&flipped[..], &whole[..whole.len() / 2], &[]] {
            fs::write(&file, damaged).unwrap();
            assert!(bench.refusal(COUNT_BY_KEY).await.contains(file.to_str().unwrap()));
        }
        fs::remove_file(&file).unwrap();
        assert!(bench.refusal(COUNT_BY_KEY).await.contains("--full-refresh"));
        fs::write(&file, whole).unwrap();
    }
    bench.push("ann");
    bench.drain(COUNT_BY_KEY).await.unwrap();
    assert_eq!(bench.count_of("ann"), 2);
}

#[tokio::test]
async fn a_checkpoint_of_a_later_format_is_refused() {
    let bench = Bench::with_one_checkpoint().await;
    fs::write(&bench.files("manifest-")[0], r#"{"format": 2}"#).unwrap();
    assert!(bench.refusal(COUNT_BY_KEY).await.contains("it has format 2"));
}

#[tokio::test]
async fn check_and_start_refuse_the_checkpoint_of_another_pipeline_with_a_flow_of_the_same_name() {
    let bench = Bench::with_one_checkpoint().await;
    let mut other = Pipeline::new("other").storage(bench.storage.path());
    other.create_view("events", other.read_stream(bench.events.clone()).unwrap()).unwrap();
    other.create_sink("out", MemorySink::new()).unwrap();
    other.update_flow("flow", "out", other.sql(COUNT_BY_KEY).unwrap());
    for error in [other.check().await.unwrap_err(), other.start().await.unwrap_err()] {
        assert!(error.message().contains("belongs to pipeline `runtime`"), "{error}");
    }
}

#[tokio::test]
async fn a_second_owner_is_refused_and_the_first_goes_on() {
    let bench = Bench::new();
    let first = bench.pipeline(COUNT_BY_KEY, |flow| flow).start().await.unwrap();
    assert!(bench.refusal(COUNT_BY_KEY).await.contains("in use"));
    bench.push("ann");
    finish(&first).await;
    assert_eq!(bench.count_of("ann"), 1);
}

#[tokio::test]
async fn state_that_a_changed_flow_cannot_use_is_kept_until_a_full_refresh() {
    let bench = Bench::with_one_checkpoint().await;
    let other_aggregate = "SELECT k, max(length(k)) AS n FROM events GROUP BY k";
    assert!(bench.refusal(other_aggregate).await.contains("max("));
    assert!(bench.refusal("SELECT k FROM events").await.contains("its state would be lost"));

    bench.push("ann");
    bench.drain("SELECT k, count(*) * 10 AS n FROM events WHERE k <> 'bob' GROUP BY k").await.unwrap();
    assert_eq!(bench.count_of("ann"), 20);

    let afresh = RunOptions { available_now: true, full_refresh: true };
    let running = bench.pipeline(other_aggregate, |flow| flow).start_with(afresh).await.unwrap();
    running.await_termination().await.unwrap();
    assert_eq!(bench.count_of("ann"), 3);
}

#[tokio::test]
async fn a_copy_of_the_folder_goes_on_with_the_same_flow_id_and_a_new_run_id() {
    let (bench, copy) = (Bench::new(), Folder::new("copy"));
    bench.push("ann");
    let first = bench.pipeline(COUNT_BY_KEY, |flow| flow.parallelism(3)).start().await.unwrap();
    finish(&first).await;
    fs::create_dir(copy.path().join("flow")).unwrap();
    for file in bench.files("") {
        fs::copy(&file, copy.path().join("flow").join(file.file_name().unwrap())).unwrap();
    }

    bench.push("ann");
    let second = bench.pipeline_in(copy.path(), COUNT_BY_KEY, |flow| flow.parallelism(1)).start().await.unwrap();
    finish(&second).await;
    let (first, second) = (&first.flows()[0], &second.flows()[0]);
    assert_eq!(bench.count_of("ann"), 2);
    assert_eq!(first.id(), second.id());
    assert_ne!(first.run_id(), second.run_id());
}
