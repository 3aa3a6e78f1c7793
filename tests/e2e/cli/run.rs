//! What the options of a pipeline file do.

use serde_json::Value;
use swiftwater_tests::{Folder, Process, Signal, kafka};

use super::{assert_has, failure, json_lines, swiftwater};

/// The query fails on the row whose `value` is 1.
const PIPELINE: &str = r#"
storage = "state"
sources.ticks = { format = "rate", rowsPerSecond = 50 }
sinks.out.format = "console"
sinks.rejects.format = "console"

[flows.divide]
target = "out"
parallelism = 1
sql = "SELECT value, timestamp, 6 / (value - 1) AS share FROM ticks"
"#;

fn with_flow_options(options: &str) -> Folder {
    let folder = Folder::new("run");
    folder.write("p.toml", format!("{PIPELINE}{options}"));
    folder
}

/// The rows printed by a run that is stopped once it has shown `text`.
async fn rows_until(folder: &Folder, text: &str) -> Vec<Value> {
    let mut run = Process::spawn(&mut swiftwater(folder, &["run", "p.toml"]));
    run.wait_for_output(text).await;
    assert!(run.stop(Signal::SIGTERM).await.success(), "{}", run.output());
    json_lines(&run.stdout())
}

#[tokio::test]
async fn a_bad_row_stops_the_flow_by_default() {
    assert_has(&failure(&mut swiftwater(&with_flow_options(""), &["run", "p.toml"])).await, "partition 0, offset 1");
}

#[tokio::test]
async fn a_bad_row_goes_to_the_dead_letter_sink() {
    let folder = with_flow_options("deadLetter = 'rejects'");
    let rows = rows_until(&folder, r#""reason""#).await;
    let letters: Vec<_> = rows.iter().filter(|row| row.get("reason").is_some()).collect();
    assert_eq!(letters.iter().map(|letter| &letter["source_offset"]).collect::<Vec<_>>(), [1]);
}

#[tokio::test]
async fn the_progress_line_shows_why_windows_give_nothing() {
    let folder = Folder::new("run");
    let no_times = r#"
        sources.ticks = { format = "rate", watermark = { column = "nullif(timestamp, timestamp) AS ts", delay = "0s" } }
        sinks.out.format = "console"
        flows.count = { target = "out", sql = "SELECT count(*) FROM ticks GROUP BY window(ts, '1s')" }"#;
    folder.write("p.toml", no_times);
    let mut run = Process::spawn(&mut swiftwater(&folder, &["run", "p.toml"]));
    run.wait_for_output("no watermark from").await;
    assert_has(&run.stderr(), " late | ");
}

#[tokio::test]
async fn a_restarted_rate_source_goes_on_with_its_first_schedule() {
    let folder = with_flow_options("onBadRow = 'skip'\ntrigger = 'ProcessingTime'\ninterval = '50 ms'");
    let rows = [rows_until(&folder, r#""value":2,"#).await, rows_until(&folder, r#""value""#).await].concat();
    let time = |row: &Value| chrono::DateTime::parse_from_rfc3339(row["timestamp"].as_str().unwrap()).unwrap();
    for (row, value) in rows[1..].iter().zip(2..) {
        assert_eq!((row["value"].as_i64(), (time(row) - time(&rows[0])).num_milliseconds()), (Some(value), value * 20));
    }

    folder.write("p.toml", PIPELINE.replace("50", "60"));
    assert_has(&failure(&mut swiftwater(&folder, &["run", "p.toml"])).await, "the source is now `rate 60/s`");
}

#[tokio::test]
async fn relative_paths_start_at_the_file_and_variables_stay_text() {
    let (folder, elsewhere) = (Folder::new("file"), Folder::new("elsewhere"));
    folder.write("words.csv", "n,word\n0,zero\n");
    let pipeline = r#"
        storage = "state"
        sources.ticks.format = "rate"
        tables.words = { format = "csv", path = "${WORDS}.csv", header = true }
        sinks.out.format = "console"
        flows.join = { target = "out", sql = "SELECT word, '${MARK}' AS mark FROM ticks JOIN words ON value = n" }
    "#;
    let file = folder.write("p.toml", pipeline);
    let mut command = swiftwater(&elsewhere, &["run", file.to_str().unwrap(), "--available-now"]);
    let rows = Process::run(command.env("WORDS", "words").env("MARK", "\" # ${WORDS}")).await;
    assert_eq!(json_lines(&rows), [serde_json::json!({"word": "zero", "mark": "\" # ${WORDS}"})]);
    assert!(folder.path().join("state/join").is_dir());
}

#[tokio::test]
async fn only_a_default_start_warns_of_the_messages_that_it_passes_over() {
    let (kafka, folder) = (kafka().await, Folder::new("run"));
    let topic = kafka.topic(1).await;
    kafka.produce(&topic, ["old"]).await;
    for (option, warns) in [("", true), ("startingOffsets = 'latest'", false)] {
        let pipeline = format!(
            "sinks.out.format = 'console'
            flows.copy = {{ target = 'out', sql = 'SELECT value FROM input' }}
            [sources.input]
            format = 'kafka'
            kafka.bootstrap.servers = '{}'
            subscribe = '{topic}'
            {option}",
            kafka.brokers()
        );
        folder.write("p.toml", pipeline);
        let mut run = Process::spawn(&mut swiftwater(&folder, &["run", "p.toml", "--available-now"]));
        assert!(run.wait().await.success(), "{}", run.output());
        assert_eq!(run.stderr().contains("starting after the messages"), warns, "{}", run.output());
    }
}

#[tokio::test]
async fn micro_batches_may_follow_each_other_at_once() {
    let folder = with_flow_options("onBadRow = 'skip'\ntrigger = 'ProcessingTime'\ninterval = '0 seconds'");
    assert_eq!(rows_until(&folder, r#""value":2,"#).await[1]["value"], 2);
}
