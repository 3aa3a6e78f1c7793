//! Mistakes in a pipeline file: all at once, each at its line, and with no secret shown.

use swiftwater_tests::{Folder, free_port, kafka};

use super::{assert_has, failure, swiftwater};

async fn check(pipeline: impl AsRef<[u8]>) -> String {
    let folder = Folder::new("mistakes");
    folder.write("p.toml", pipeline);
    failure(&mut swiftwater(&folder, &["check", "p.toml"])).await
}

/// The report has exactly these problems, in this order: each with its `line:column` and a piece of its text.
#[track_caller]
fn assert_problems(report: &str, expected: &[(&str, &str)]) {
    let problems: Vec<_> = report.split('×').skip(1).collect();
    assert_eq!(problems.len(), expected.len(), "{report}");
    for (problem, (place, text)) in problems.iter().zip(expected) {
        assert_has(problem, &format!("[p.toml:{place}]"));
        assert_has(problem, text);
    }
}

const MANY: &str = r#"nmae = "shop"
[sources.payments]
format = "kafka"
"kafka.bootstrap.servers" = "${NOT_SET}"
subscribe = "payments"
startingOfsets = "earliest"
valueFormat = "json"
schema = "id BIGINT, amount BIGINT"
[sources.shops]
format = "console"
[sinks.out]
format = "console"
[flows.big]
target = "ou"
interval = 10
sql = """
SELECT id, _offset FROM payments
"""
[flows.typo]
target = "out"
sql = """
SELECT id,
       amout
FROM payments
"""
[flows.syntax]
target = "out"
sql = "SELECT id FROM shops WHERE ) = 1"
[flow.other]
"#;

#[tokio::test]
async fn every_mistake_is_reported_at_its_line_however_the_file_was_saved() {
    let for_windows = format!("\u{feff}{}", MANY.replace('\n', "\r\n"));
    for bytes in [MANY.into(), for_windows.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()] {
        let expected = [
            ("1:1", "did you mean `name`?"),
            ("4:1", "`NOT_SET` is not set"),
            ("6:1", "did you mean `startingOffsets`?"),
            ("10:1", "it belongs under `[sinks.shops]`"),
            ("14:1", "did you mean `out`?"),
            ("15:1", "`10` is not a duration"),
            ("23:8", "did you mean `amount`?"),
            ("28:35", "WHERE ) = 1"),
            ("29:2", "did you mean `flows`?"),
        ];
        assert_problems(&check(bytes).await, &expected);
    }
}

#[tokio::test]
async fn broken_toml_is_reported_once_a_line() {
    let report = check("[sources.a\nformat = 'rate'\n[flows.f]\ntarget = two words\n").await;
    assert_problems(&report, &[("1:1", "[sources.a"), ("4:1", "not valid TOML")]);
}

#[tokio::test]
async fn what_is_not_built_is_refused() {
    let pipeline = r#"storage = "hdfs://cluster/state"
sources.plain.format = "rate"
sinks.out.format = "console"
flows.sorted = { target = "out", sql = "SELECT value FROM plain" }
[sources.timed]
format = "rate"
watermark = { column = "timestamp", delay = "1s" }
[flows.kept]
target = "out"
sql = "SELECT value FROM timed"
stateTtl = "1 hour"
stateMemory = "plenty"
outputMode = "complete"
"#;
    let expected = [("1:1", "`hdfs:` URL"), ("12:1", "`plenty` is not a size"), ("13:1", "`complete` is not one of")];
    assert_problems(&check(pipeline).await, &expected);
    let [storage, _, mode] = expected;
    let unitless = pipeline.replace(r#""plenty""#, "512");
    assert_problems(&check(&unitless).await, &[storage, ("12:1", "would be only 512 bytes"), mode]);
}

#[tokio::test]
async fn a_query_that_cannot_run_on_a_stream_is_shown_at_its_flow() {
    let pipeline = "sources.ticks.format = 'rate'\nsinks.out.format = 'console'\n[flows.count]\ntarget = 'out'\n\
        outputMode = 'append'\nsql = 'SELECT count(*) FROM ticks'";
    assert_problems(&check(pipeline).await, &[("5:1", "append")]);
}

#[tokio::test]
async fn no_report_shows_a_secret() {
    let server = format!("127.0.0.1:{}", free_port());
    for lines in [
        format!("url = 'postgres://me:hunter2@{server}/db'\ndbtable = 't'"),
        format!("url = 'postgres://me:hunter2@{server}/db?nonsense=1'\ndbtable = 't'"),
        format!("uri = 'postgres://me:hunter2@{server}/db'"),
        "pasword = 'hunter2'".to_owned(),
        "password = 'hunter2'\nbatchsize = 'many' # was hunter2\ntoken = ['hunter2']".to_owned(),
        "password = 'hunter2'\nPassword = 'hunter2${'".to_owned(),
        "login = { password = 'hunter2', user = [] }".to_owned(),
        "password = hunter2".to_owned(),
        "password 'hunter2'".to_owned(),
        "key = 'first line\nhunter2==\n'".to_owned(),
        "key = \"\"\"\nhunter2=\\x\n\"\"\"".to_owned(),
    ] {
        let head = "sources.ticks.format = 'rate'\nflows.f = { target = 'out', sql = 'SELECT value FROM ticks' }";
        let report = check(format!("{head}\n[sinks.out]\nformat = 'postgresql'\n{lines}")).await;
        assert!(report.contains("[p.toml:") && !report.contains("hunter2"), "{report}");
    }
}

#[tokio::test]
async fn a_missing_topic_is_shown_at_the_source_or_table_that_names_it() {
    let kafka = kafka().await;
    let there = kafka.topic(1).await;
    let input = |topic: &str| {
        format!("{{ format = 'kafka', 'kafka.bootstrap.servers' = '{}', subscribe = '{topic}' }}", kafka.brokers())
    };
    let (found, missing) = (input(&there), input(&format!("{there}-missing")));
    for (kind, sql) in [("sources", "SELECT value FROM a UNION ALL SELECT value FROM b"), ("tables", "FROM a")] {
        let flow = format!("flows.f = {{ target = 'out', sql = '{sql}' }}");
        let report =
            check(format!("sources.a = {found}\n{kind}.b = {missing}\nsinks.out.format = 'console'\n{flow}")).await;
        assert_has(&report, "-missing` does not exist");
        assert_has(&report, "[p.toml:2:");
    }
}
