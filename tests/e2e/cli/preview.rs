//! `preview`, and the same from Rust.

use std::fs;

use serde_json::{Value, json};
use swiftwater::connectors::local::{MemorySink, MemorySource};
use swiftwater::{Pipeline, PreviewOptions};
use swiftwater_tests::{Folder, Process, Record, kafka};

use super::{assert_has, failure, json_lines, swiftwater};

/// A folder whose `p.toml` runs `sql` over a topic of one partition that holds `messages`, and that topic.
async fn reading(messages: &[&str], source_options: &str, sql: &str) -> (Folder, String) {
    let (kafka, folder) = (kafka().await, Folder::new("preview"));
    let (brokers, topic) = (kafka.brokers(), kafka.topic(1).await);
    kafka.produce(&topic, messages.iter().map(|message| Record::new(*message))).await;
    let text = format!(
        r#"sinks.out.format = "console"
        flows.f = {{ target = "out", outputMode = "append", sql = "{sql}" }}
        [sources.input]
        format = "kafka"
        kafka.bootstrap.servers = "{brokers}"
        subscribe = "{topic}"
        valueFormat = "json"
        schema = "n BIGINT, s STRING, ts TIMESTAMP"
        {source_options}"#
    );
    folder.write("p.toml", text);
    (folder, topic)
}

const EARLIEST: &str = "startingOffsets = 'earliest'";

/// Standard output and standard error.
async fn preview(folder: &Folder, flags: &[&str]) -> (String, String) {
    let mut process = Process::spawn(swiftwater(folder, &["preview", "p.toml"]).args(flags));
    assert!(process.wait().await.success(), "{}", process.output());
    (process.stdout(), process.stderr())
}

#[tokio::test]
async fn a_preview_touches_no_sink_checkpoint_or_group() {
    let (kafka, folder) = (kafka().await, Folder::new("preview"));
    let (brokers, input, output, rejects) =
        (kafka.brokers(), kafka.topic(1).await, kafka.topic(1).await, kafka.topic(1).await);
    let cluster = format!(r#"format = "kafka", "kafka.bootstrap.servers" = "{brokers}""#);
    let reads = format!(r#"subscribe = "{input}", "kafka.group.id" = "{input}", {EARLIEST}"#);
    let text = format!(
        r#"storage = "state"
        sources.input = {{ {cluster}, {reads}, valueFormat = "json", schema = "n BIGINT" }}
        sinks.out = {{ {cluster}, topic = "{output}", valueFormat = "json" }}
        sinks.rejects = {{ {cluster}, topic = "{rejects}" }}
        flows.f = {{ target = "out", deadLetter = "rejects", sql = "SELECT sum(n) AS total FROM input" }}"#
    );
    folder.write("p.toml", text);
    let traces = async || {
        let files = fs::read_dir(folder.path().join("state/f")).into_iter().flatten().map(Result::unwrap);
        let mut files: Vec<_> = files.map(|file| (file.path(), file.metadata().unwrap().modified().unwrap())).collect();
        files.sort();
        let written = [kafka.end_offsets(&output).await, kafka.end_offsets(&rejects).await].concat();
        (written, kafka.group_offsets(&input, &input).await, files)
    };
    let totals = async |rows| json_lines(&preview(&folder, &["--json", "--timeout", "2m", "--rows", rows]).await.0);
    let messages = [r#"{"n":1}"#, "oops", r#"{"n":2}"#];

    kafka.produce(&input, messages).await;
    assert_eq!(totals("2").await, [json!({"total": 1}), json!({"total": 3})]);
    assert_eq!(traces().await, (vec![0, 0], vec![None], Vec::new()));
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);

    // A run leaves every one of those traces, and a preview then neither reads nor changes them.
    Process::run(&mut swiftwater(&folder, &["run", "p.toml", "--available-now"])).await;
    let of_the_run = traces().await;
    assert_eq!((&of_the_run.0, &of_the_run.1, of_the_run.2.is_empty()), (&vec![2, 1], &vec![Some(3)], false));
    kafka.produce(&input, messages).await;
    assert_eq!(totals("4").await, [1, 3, 4, 6].map(|total| json!({"total": total})));
    assert_eq!(traces().await, of_the_run);
}

#[tokio::test]
async fn a_quiet_topic_ends_the_preview_and_bad_rows_come_with_reasons() {
    let messages = [r#"{"n":2,"s":"a\u001b[2Jb"}"#, r#"{"n":"x"}"#, r#"{"n":0}"#];
    let options = format!("{EARLIEST}\nmaxOffsetsPerTrigger = 1");
    let (folder, topic) = reading(&messages, &options, "SELECT 6 / n AS share, s FROM input").await;
    let (table, notes) = preview(&folder, &["--timeout", "1h"]).await;
    assert_has(&table, "| 3     | a\u{fffd}[2Jb");
    assert_has(&notes, &format!("topic {topic}, partition 0, offset 1: field `n`: `\"x\"` does not fit BIGINT"));
    assert_has(&notes, "\n  {\"n\":\"x\"}\n");
    assert_has(&notes.to_lowercase(), "by zero");
    assert_has(&notes, "no more rows: read 3 from Kafka");
    assert_has(&notes, "; 2 bad");
}

#[tokio::test]
async fn a_preview_with_no_rows_says_why() {
    let message = [r#"{"n":1,"ts":"2026-03-01T09:30:00Z"}"#];
    let with_time = format!("{EARLIEST}\nwatermark = {{ column = 'ts', delay = '0s' }}");
    let cases = [
        (&[][..], EARLIEST, "SELECT n FROM input", "is empty, and nothing came within"),
        (&message, "", "SELECT n FROM input", "to read what it already holds"),
        (&message, EARLIEST, "SELECT n FROM input WHERE n > 1", "filters and joins let none through"),
        (
            &message,
            &with_time,
            "SELECT count(*) AS n FROM input GROUP BY session_window(ts, '1m')",
            "the watermark is only at 2026-03-01 09:30:00",
        ),
    ];
    let check = async |(messages, options, sql, reason)| {
        let (table, notes) = preview(&reading(messages, options, sql).await.0, &["--timeout", "5s"]).await;
        assert_eq!(table, "+---+\n| n |\n+---+\n+---+\n");
        assert_has(&notes, "no rows: ");
        assert_has(&notes, reason);
    };
    futures::future::join_all(cases.map(check)).await;
}

#[tokio::test]
async fn one_of_several_flows_is_chosen_and_its_database_is_not_needed() {
    let folder = Folder::new("preview");
    let text = r#"
        sources.ticks = { format = "rate", rowsPerSecond = 1000 }
        sinks.out = { format = "postgresql", url = "host=SOCKETS user=nobody", dbtable = "t" }
        flows.odd = { target = "out", sql = "SELECT 2 * value + 1 AS n FROM ticks" }
        flows.even = { target = "out", sql = "SELECT 2 * value AS n FROM ticks" }"#;
    folder.write("p.toml", text.replace("SOCKETS", folder.path().to_str().unwrap()));
    let rows = json_lines(&preview(&folder, &["--flow", "odd", "--json"]).await.0);
    assert_eq!(rows, (0..10).map(|value| json!({"n": 2 * value + 1})).collect::<Vec<Value>>());
    assert_has(&failure(&mut swiftwater(&folder, &["preview", "p.toml"])).await, "`--flow`: `odd`, `even`");
    let misspelled = failure(&mut swiftwater(&folder, &["preview", "p.toml", "--flow", "evem"])).await;
    assert_has(&misspelled, "did you mean `even`?");
}

#[tokio::test]
async fn a_rust_pipeline_gives_its_preview_as_batches() {
    let (source, sink) = (MemorySource::new("n INT", 1).unwrap(), MemorySink::new());
    source.push_json(0, &[r#"{"n":0}"#, r#"{"n":0}"#, r#"{"n":1}"#, r#"{"n":2}"#]).unwrap();
    let mut pipeline = Pipeline::new("own");
    pipeline.create_sink("out", sink.clone()).unwrap();
    pipeline.update_flow("f", "out", pipeline.read_stream(source).unwrap().select(["6 / n AS share"]).unwrap());
    let preview = pipeline.preview("f", PreviewOptions { rows: 1, ..Default::default() }).await.unwrap();
    assert_eq!(preview.rows.iter().map(|batch| batch.num_rows()).sum::<usize>(), 1);
    assert_eq!((preview.bad_rows.len(), preview.bad_row_count, preview.shortfall), (1, 2, None));
    assert_eq!(preview.bad_rows[0].content.as_deref(), Some(r#"{"n":0}"#));
    assert!(sink.batches().is_empty());
}
