//! `init` and `check`, and the same commands on a Rust pipeline.

use std::fs;
use std::process::{Command, Stdio};

use serde_json::json;
use swiftwater::Pipeline;
use swiftwater::connectors::local::{MemorySink, MemorySource};
use swiftwater_tests::{Folder, Process, Signal};

use super::{assert_has, failure, json_lines, swiftwater};

async fn with_starter() -> Folder {
    let folder = Folder::new("starter");
    assert_has(&Process::run(&mut swiftwater(&folder, &["init", "shop"])).await, "swiftwater run shop.toml");
    folder
}

#[tokio::test]
async fn the_starter_runs_at_once_with_nothing_else() {
    let folder = with_starter().await;
    let mut run = Process::spawn(&mut swiftwater(&folder, &["run", "shop.toml"]));
    run.wait_for_output(r#"{"shop":1,"orders":1,"#).await;
    assert!(run.stop(Signal::SIGINT).await.success(), "{}", run.output());
    assert_eq!(json_lines(&run.stdout())[0]["shop"], 0);
}

#[tokio::test]
async fn init_never_overwrites() {
    let folder = Folder::new("init");
    let file = folder.write("shop.toml", "mine");
    assert_has(&failure(&mut swiftwater(&folder, &["init", "shop"])).await, "shop.toml already exists");
    assert_eq!(fs::read_to_string(file).unwrap(), "mine");
    assert_has(&failure(&mut swiftwater(&folder, &["init", "a\"b"])).await, "cannot name a pipeline");
}

#[tokio::test]
async fn check_prints_the_plan_and_leaves_no_trace() {
    let folder = with_starter().await;
    let starter = fs::read_to_string(folder.path().join("shop.toml")).unwrap();
    folder.write("shop.toml", starter.replace("# storage", "storage"));
    let plan = Process::run(&mut swiftwater(&folder, &["check", "shop.toml"])).await;
    ["orders_by_shop", "rate 2/s", "aggregate", "console", "checkpoints"]
        .iter()
        .for_each(|part| assert_has(&plan, part));
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}

#[tokio::test]
async fn a_closed_standard_output_is_no_panic() {
    let folder = with_starter().await;
    for (arguments, status) in [(&["check", "shop.toml"][..], 0), (&["demo"], 0), (&["run", "shop.toml"], 1)] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = tokio::process::Command::from(swiftwater(&folder, arguments));
        let child = command.stdout(writer).stderr(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
        let output = tokio::time::timeout(swiftwater_tests::PATIENCE, child.wait_with_output()).await.unwrap().unwrap();
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(status), "{stderr}");
        assert_eq!(stderr.contains("cannot write to standard output"), status == 1, "{stderr}");
    }
}

#[tokio::test]
async fn a_flag_that_cannot_be_obeyed_is_refused() {
    let folder = with_starter().await;
    for (flag, value, expected) in [
        ("--listen", "everywhere", "`--listen`: `everywhere` is not an address"),
        ("--progress", "missing/progress.json", "cannot write progress to missing/progress.json"),
    ] {
        assert_has(&failure(&mut swiftwater(&folder, &["run", "shop.toml", flag, value])).await, expected);
    }
    assert_has(&failure(&mut swiftwater(&folder, &["run", "other.toml"])).await, "cannot read other.toml");
}

#[tokio::test]
async fn a_rust_pipeline_takes_the_same_commands() {
    // `cli` takes over the signals and logs of its process, so the test runs again in one of its own.
    if std::env::var_os("IN_OWN_PROCESS").is_none() {
        let mut again = Command::new(std::env::current_exe().unwrap());
        again.arg("a_rust_pipeline_takes_the_same_commands").env("IN_OWN_PROCESS", "1");
        return assert_has(&Process::run(&mut again).await, "read source [n] from memory");
    }
    let (folder, source, sink) = (Folder::new("own"), MemorySource::new("n INT", 1).unwrap(), MemorySink::new());
    source.push_json(0, &[r#"{"n":1}"#]).unwrap();
    let cli = async |arguments: &[&str]| {
        let mut pipeline = Pipeline::new("own").storage(folder.path());
        pipeline.create_sink("out", sink.clone()).unwrap();
        pipeline.update_flow("copy", "out", pipeline.read_stream(source.clone()).unwrap());
        pipeline.cli_from(["own"].iter().chain(arguments)).await.unwrap();
        sink.json_rows()
    };
    assert!(cli(&["check"]).await.is_empty());
    assert_eq!(cli(&["run", "--available-now"]).await, [json!({"n": 1})]);
    assert_eq!(cli(&["run", "--available-now"]).await.len(), 1);
    assert_eq!(cli(&["--available-now", "--full-refresh"]).await.len(), 2);
}
