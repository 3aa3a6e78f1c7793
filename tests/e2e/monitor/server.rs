use std::fs::File;
use std::process::Command;

use swiftwater::prelude::*;
use swiftwater_tests::{Folder, eventually_eq, find_program, free_port};

use super::{TOKEN, get, json, listening, numbers, status};
use crate::cli::assert_has;

const PRIVATE_PATHS: [&str; 5] = ["/", "/metrics", "/api/flows", "/api/progress", "/api/history?flow=counts"];

fn counting(source: MemorySource) -> Pipeline {
    let mut pipeline = listening(source);
    pipeline.create_sink("out", MemorySink::new()).unwrap();
    let counts = pipeline.sql("SELECT n, count(*) AS times FROM numbers WHERE n > 0 GROUP BY n").unwrap();
    pipeline.update_flow("counts", "out", counts).expect("once", "times = 1");
    pipeline
}

#[tokio::test]
async fn the_metrics_count_every_row_and_pass_promtool() {
    let folder = Folder::new("metrics");
    let mut pipeline = counting(numbers([0, 1, 2, 2])).storage(folder.path());
    pipeline.update_flow("copy", "out", pipeline.sql("SELECT n FROM numbers").unwrap());
    let running = pipeline.start().await.unwrap();
    running.process_all_available().await.unwrap();
    let written = async || json(get(&running, "/api/flows")).await["flows"][0]["rows"]["written"].take();
    eventually_eq(3, written).await;

    let metrics = get(&running, "/metrics").send().await.unwrap().text().await.unwrap();
    for (name, more_labels, value) in [
        ("rows_read_total", "", "4"),
        ("rows_finished_total", r#",outcome="filtered""#, "1"),
        ("expectation_rows_total", r#",expectation="once",outcome="passed""#, "2"),
        ("expectation_rows_total", r#",expectation="once",outcome="failed""#, "1"),
        ("e2e_latency_seconds_count", "", "3"),
        ("e2e_latency_seconds_bucket", r#",le="+Inf""#, "3"),
        ("lag_offsets", r#",source="numbers",topic="memory",partition="0""#, "0.0"),
    ] {
        assert_has(
            &metrics,
            &format!("\nswiftwater_{name}{{pipeline=\"shop\",flow=\"counts\"{more_labels}}} {value}\n"),
        );
    }

    let mut promtool = Command::new(find_program("promtool", &[], "Install it: `apt install prometheus`."));
    promtool.args(["check", "metrics"]).stdin(File::open(folder.write("metrics.txt", &metrics)).unwrap());
    let verdict = promtool.output().unwrap();
    assert!(verdict.status.success(), "{verdict:?}\n{metrics}");
    running.stop().await.unwrap();
}

#[tokio::test]
async fn without_a_token_it_answers_only_under_a_loopback_name_and_only_reads() {
    let running = counting(numbers([])).start().await.unwrap();
    for path in PRIVATE_PATHS {
        for (host, expected) in [("localhost:80", 200), ("[::1]:80", 200), ("127.0.0.1.example", 403)] {
            assert_eq!(status(get(&running, path).header("host", host)).await, expected, "{host}{path}");
        }
    }
    assert_eq!(status(super::client().post(running.dashboard_url().unwrap())).await, 405);
    running.stop().await.unwrap();
}

#[tokio::test]
async fn a_token_guards_all_but_the_probes() {
    let running = counting(numbers([])).listen_token(TOKEN).start().await.unwrap();
    for path in PRIVATE_PATHS {
        let request = || get(&running, path);
        for refused in [request(), request().bearer_auth(&TOKEN[1..]), request().basic_auth(TOKEN, Some(""))] {
            assert_eq!(status(refused).await, 401, "{path}");
        }
        for allowed in [request().bearer_auth(TOKEN), request().basic_auth("anyone", Some(TOKEN))] {
            assert_eq!(status(allowed).await, 200, "{path}");
        }
    }
    assert_eq!(status(get(&running, "/healthz")).await, 200);
    running.stop().await.unwrap();
}

#[tokio::test]
async fn the_probes_fail_once_a_flow_has_failed_for_good() {
    let source = numbers([]);
    let mut pipeline = counting(source.clone());
    pipeline.append_flow("shares", "out", pipeline.sql("SELECT 6 / n AS share FROM numbers").unwrap());
    let running = pipeline.start().await.unwrap();
    let probes = async || [status(get(&running, "/healthz")).await, status(get(&running, "/readyz")).await];
    eventually_eq([200, 200], probes).await;

    source.push_json(0, &[r#"{"n": 0}"#]).unwrap();
    eventually_eq([503, 503], probes).await;
    let board = json(get(&running, "/api/flows")).await;
    assert_has(board["flows"][1]["diagnosis"]["sentence"].as_str().unwrap(), "has failed and will not restart");
    let metrics = get(&running, "/metrics").send().await.unwrap().text().await.unwrap();
    for gauge in ["lag_offsets", "actor_load_ratio"] {
        assert!(!metrics.contains(&format!(r#"{gauge}{{pipeline="shop",flow="shares""#)), "{metrics}");
    }
    running.stop().await.unwrap_err();
}

#[tokio::test]
async fn a_port_in_use_stops_the_start_and_is_free_after_a_stop() {
    let mut pipeline = counting(numbers([]));
    let running = pipeline.listen(free_port()).start().await.unwrap();
    assert_has(pipeline.start().await.unwrap_err().message(), "cannot listen on 127.0.0.1:");
    running.stop().await.unwrap();
    pipeline.start().await.unwrap().stop().await.unwrap();
}
