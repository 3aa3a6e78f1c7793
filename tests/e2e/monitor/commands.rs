use swiftwater_tests::{Folder, Process, Signal, free_port};

use super::TOKEN;
use crate::cli::{assert_has, failure, json_lines, swiftwater};

fn with_pipeline(listen: &str) -> Folder {
    let folder = Folder::new("monitor");
    let file = format!(
        r#"listen = {listen}
        sources.ticks = {{ format = "rate", rowsPerSecond = 10 }}
        sinks.screen = {{ format = "console" }}
        flows.copy = {{ target = "screen", sql = "SELECT value FROM ticks" }}"#
    );
    folder.write("ticks.toml", file);
    folder
}

#[tokio::test]
async fn status_asks_a_running_pipeline_with_its_token() {
    let port = free_port().to_string();
    let folder = with_pipeline(&port);
    let with_token = |arguments: &[&str]| {
        let mut command = swiftwater(&folder, arguments);
        command.env("SWIFTWATER_TOKEN", format!("{TOKEN}\n")).env("RUST_LOG", "debug");
        command
    };
    let mut pipeline = Process::spawn(&mut with_token(&["run", "ticks.toml"]));
    pipeline.wait_for_output(&format!("dashboard: http://127.0.0.1:{port}")).await;
    assert_has(&failure(&mut swiftwater(&folder, &["status", &port])).await, "needs its token");

    let mut watch = Process::spawn(&mut with_token(&["status", &port, "--watch"]));
    watch.wait_for_output("copy: healthy. The flow keeps up with its input.\n  ").await;
    let board = json_lines(&Process::run(&mut with_token(&["status", &format!("localhost:{port}"), "--json"])).await);
    assert!(board[0]["flows"][0]["rows"]["written"].as_u64() > Some(0), "{board:?}");

    assert!(pipeline.stop(Signal::SIGTERM).await.success());
    watch.wait_for_output(&format!("no pipeline answers at http://127.0.0.1:{port}")).await;
    assert!(!(pipeline.output() + &watch.output()).contains(TOKEN));
}

#[tokio::test]
async fn check_refuses_an_address_beyond_loopback_without_a_token() {
    let error = failure(&mut swiftwater(&with_pipeline(r#""0.0.0.0:4040""#), &["check", "ticks.toml"])).await;
    ["needs a token", "SWIFTWATER_TOKEN", "ticks.toml:1"].iter().for_each(|part| assert_has(&error, part));
}

#[tokio::test]
async fn report_reads_a_log_however_it_was_saved_and_refuses_other_files() {
    let folder = with_pipeline("0");
    Process::run(&mut swiftwater(&folder, &["run", "ticks.toml", "--available-now", "--progress", "log"])).await;
    let read = |name| std::fs::read_to_string(folder.path().join(name)).unwrap();
    let figures = async |contents: &[u8]| {
        folder.write("log", contents);
        let mut report = Process::spawn(&mut swiftwater(&folder, &["report", "log"]));
        assert!(report.wait().await.success(), "{}", report.output());
        (read("log.html").lines().find(|line| line.contains(r#"id="log""#)).unwrap().to_owned(), report.stderr())
    };
    let log = read("log");
    let clean = figures(log.as_bytes()).await;
    assert_has(&clean.0, r#""name":"copy""#);

    let from_windows = format!("\u{feff}\n{log}\n").replace('\n', "\r\n");
    assert_eq!(figures(from_windows.as_bytes()).await, clean);
    assert_eq!(figures(&from_windows.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()).await, clean);
    let cut_short = figures(format!("{log}{}", &log[..50]).as_bytes()).await;
    assert_eq!(cut_short.0, clean.0);
    assert_has(&cut_short.1, "is no progress report, and was left out");

    assert_has(&failure(&mut swiftwater(&folder, &["report", "log", "-o", "./log"])).await, "would replace the log");
    assert_has(&failure(&mut swiftwater(&folder, &["report", "ticks.toml"])).await, "does not begin with progress");
    folder.write("log", "");
    assert_has(&failure(&mut swiftwater(&folder, &["report", "log"])).await, "it is empty");
}

#[tokio::test]
async fn the_progress_line_names_the_bottleneck() {
    let folder = Folder::new("monitor");
    let more_than_can_be_done = r#"sources.ticks = { format = "rate", rowsPerSecond = 1000000000 }
        sinks.screen = { format = "console" }
        flows.none = { target = "screen", parallelism = 1, sql = "SELECT value FROM ticks WHERE value % 2 > 2" }"#;
    folder.write("ticks.toml", more_than_can_be_done);
    let mut run = Process::spawn(&mut swiftwater(&folder, &["run", "ticks.toml"]));
    run.wait_for_output("bottleneck").await;
}
