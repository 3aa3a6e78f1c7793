//! The files of `examples/`, unchanged, against real servers.

use std::collections::BTreeMap;
use std::ops::Range;
use std::process::Command;

use serde_json::{Value, json};
use swiftwater_tests::{Folder, Process, Record, Signal, eventually_eq, kafka, postgres};

use super::{assert_has, failure, json_lines, swiftwater};

/// The environment that the examples ask for.
struct Setting {
    folder: Folder,
    brokers: &'static str,
    input: String,
    output: String,
}

impl Setting {
    async fn new() -> Self {
        let kafka = kafka().await;
        let (input, output) = (kafka.topic(2).await, kafka.topic(2).await);
        Self { folder: Folder::new("example"), brokers: kafka.brokers(), input, output }
    }

    fn command(&self, command: &str, example: &str, flags: &[&str]) -> Command {
        let file = format!("{}/../examples/{example}.toml", env!("CARGO_MANIFEST_DIR"));
        let mut command = swiftwater(&self.folder, &[command, &file]);
        command.args(flags).envs([("BROKERS", self.brokers), ("IN", &self.input), ("OUT", &self.output)]);
        command.env("STORAGE", self.folder.path().join("storage"));
        command
    }

    async fn pay(&self, ids: Range<i64>) {
        kafka().await.produce(&self.input, ids.map(|id| Record::new(payment(id).to_string()).key(user(id)))).await;
    }

    async fn written(&self) -> Vec<Record> {
        kafka().await.records(&self.output).await
    }

    /// The last row of each key.
    async fn latest(&self) -> BTreeMap<String, Value> {
        self.written().await.iter().map(|record| (record.key_text().to_owned(), record.json())).collect()
    }
}

fn user(id: i64) -> String {
    format!("user-{}", id % 2)
}

fn payment(id: i64) -> Value {
    json!({"id": id, "user_id": user(id), "merchant_id": id % 3, "amount": id, "sent_us": 100 + id, "note": "unused"})
}

#[tokio::test]
async fn copy_goes_on_from_its_checkpoint_unless_told_to_start_again() {
    let setting = Setting::new().await;
    for (ids, flags, expected) in [(0..4, &[][..], 4), (4..6, &[], 6), (6..6, &["--full-refresh"], 12)] {
        setting.pay(ids).await;
        Process::run(setting.command("run", "copy", flags).args(["--available-now", "--progress", "progress"])).await;
        assert_eq!(setting.written().await.len(), expected);
    }
    assert_eq!(setting.latest().await, [(user(4), payment(4)), (user(5), payment(5))].into());

    let reports = json_lines(&std::fs::read_to_string(setting.folder.path().join("progress")).unwrap());
    assert_eq!(reports.iter().map(|report| report["numInputRows"].as_u64().unwrap()).sum::<u64>(), 12);
    assert!(reports.iter().any(|report| report["latencies"]["e2eLatencyMs"]["P99"].as_f64().unwrap() > 0.0));
}

#[tokio::test]
async fn enrich_filters_and_joins() {
    let setting = Setting::new().await;
    let merchants = setting.folder.write("merchants.csv", "merchant_id,merchant\n1,\"Tea, Ltd\"\n2,Books\n");
    setting.pay(9..14).await;
    Process::run(setting.command("run", "enrich", &["--available-now"]).env("MERCHANTS", merchants)).await;
    let written: Vec<_> =
        setting.written().await.iter().map(|row| format!("{} {}", row.key_text(), row.text())).collect();
    assert_eq!(
        written,
        [
            r#"user-1 {"id":11,"user_id":"user-1","merchant":"Books","amount":11,"sent_us":111}"#,
            r#"user-1 {"id":13,"user_id":"user-1","merchant":"Tea, Ltd","amount":13,"sent_us":113}"#,
        ]
    );
}

#[tokio::test]
async fn totals_stops_cleanly_on_either_signal_and_repeats_no_row() {
    let setting = Setting::new().await;
    for (ids, signal) in [(0..4, Signal::SIGINT), (4..8, Signal::SIGTERM)] {
        let mut run = Process::spawn(&mut setting.command("run", "totals", &[]));
        setting.pay(ids.clone()).await;
        run.wait_until("the totals are written", async |_| setting.written().await.len() as i64 >= ids.end).await;
        assert!(run.stop(signal).await.success(), "{}", run.output());
        assert_has(&run.stderr(), "latency p50");
        assert_eq!(run.stdout(), "");
    }
    assert_eq!(setting.written().await.len(), 8);
    assert_eq!(setting.latest().await["user-1"], json!({"user_id": "user-1", "n": 4, "total": 16, "sent_us": 107}));
}

#[tokio::test]
async fn totals_to_postgres_keeps_a_table_up_to_date() {
    let (setting, database) = (Setting::new().await, postgres().await.database().await);
    let mut command = setting.command("run", "totals_to_postgres", &[]);
    let mut run = Process::spawn(command.env("DATABASE_URL", database.url()).env("OUT", "totals"));
    setting.pay(0..6).await;
    run.wait_for_output("totals: started").await;
    let query = "SELECT concat_ws(' ', user_id, n, total, sent_us) FROM totals ORDER BY user_id";
    eventually_eq(["user-0 3 6 104", "user-1 3 9 105"], async || database.rows(query).await).await;
    assert!(run.stop(Signal::SIGTERM).await.success(), "{}", run.output());
}

#[tokio::test]
async fn a_bad_message_ends_the_run_with_its_place() {
    let setting = Setting::new().await;
    kafka().await.produce(&setting.input, [Record::new(r#"{"amount":1.9}"#).partition(1)]).await;
    let error = failure(&mut setting.command("run", "totals", &[])).await;
    assert_has(&error, &format!("topic {}, partition 1, offset 0", setting.input));
    assert_eq!(error.matches("`1.9` does not fit BIGINT").count(), 1, "{error}");
}

#[tokio::test]
async fn a_missing_topic_is_shown_at_its_line() {
    let setting = Setting::new().await;
    for (command, variable, line) in [("check", "IN", 8), ("run", "IN", 8), ("check", "OUT", 14)] {
        let error = failure(setting.command(command, "copy", &[]).env(variable, "no-such-topic")).await;
        assert_has(&error, "no-such-topic");
        assert_has(&error, &format!("copy.toml:{line}:1]"));
    }
}
