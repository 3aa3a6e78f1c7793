//! `init --from-topic` and `init --rust`.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use swiftwater_tests::{Folder, Process, Record, kafka};

use super::{assert_has, failure, json_lines, swiftwater};

/// `init` on a new topic of one partition that holds `messages`.
async fn init_from(folder: &Folder, messages: impl IntoIterator<Item = impl Into<Record>>) -> Command {
    let kafka = kafka().await;
    let topic = kafka.topic(1).await;
    kafka.produce(&topic, messages).await;
    swiftwater(folder, &["init", "p", "--from-topic", &topic, "--brokers", kafka.brokers()])
}

/// The file that `init` writes, and the rows that it prints once it has passed `check`.
async fn propose_and_run(messages: impl IntoIterator<Item = impl Into<Record>>) -> (String, Vec<Value>) {
    let folder = Folder::new("init");
    Process::run(&mut init_from(&folder, messages).await).await;
    Process::run(&mut swiftwater(&folder, &["check", "p.toml"])).await;
    let rows = Process::run(&mut swiftwater(&folder, &["run", "p.toml", "--available-now"])).await;
    (fs::read_to_string(folder.path().join("p.toml")).unwrap(), json_lines(&rows))
}

#[tokio::test]
async fn the_proposed_types_hold_every_value() {
    let many_keys: Value = (0..101).map(|key| (format!("k{key}"), json!(key))).collect();
    let first = json!({
        "id": 1, "price": 2, "paid": true, "at": "2026-03-01T09:30:00+01:00", "day": "2026-03-01", "note": null,
        "buyer": {"name": "Ada"}, "items": [], "mixed": 1, "almost": "2026-03-01", "huge": 1, "exact": 0.5,
        "never": null, "hollow": {}, "counts": many_keys,
    });
    let second = json!({
        "id": 9007199254740993_i64, "price": 2.5, "at": "2026-03-02", "note": "hi", "buyer": {"age": 36},
        "items": [{"sku": "a", "sizes": [1, null, 1.5]}], "mixed": {"a": 1}, "almost": "2026-13-01", "huge": u64::MAX,
        "exact": 9007199254740993_i64,
    });
    let (file, rows) = propose_and_run([first, second]).await;
    let schema = "id BIGINT,\nprice DOUBLE,\npaid BOOLEAN,\nat TIMESTAMP,\nday DATE,\nnote STRING,\n\
        buyer STRUCT<name: STRING, age: BIGINT>,\nitems ARRAY<STRUCT<sku: STRING, sizes: ARRAY<DOUBLE>>>,\n\
        mixed STRING,\nalmost STRING,\nhuge DECIMAL(38,0),\nexact STRING,\nnever STRING,\nhollow STRING,\n\
        counts MAP<STRING, BIGINT>\n";
    assert_has(&file, schema);
    assert_has(&file, "# `never` never had a value");
    assert_eq!((&rows[0]["at"], &rows[0]["counts"]), (&json!("2026-03-01T08:30:00.000Z"), &many_keys));
    assert_eq!((&rows[1]["huge"], &rows[1]["exact"]), (&json!(u64::MAX), &json!("9007199254740993")));
    assert_eq!(rows[1]["items"], json!([{"sku": "a", "sizes": [1.0, null, 1.5]}]));
}

#[tokio::test]
async fn awkward_names_stay_text() {
    let names = [
        "unit price",
        "a.b",
        "userId",
        "userid",
        "select",
        "`",
        "a` INT, `b",
        "\"\"\"",
        "'''",
        "back\\slash",
        "${HOME}",
        "$${x}",
        "new\nline\r[sinks.x]",
        "größe",
        "1st",
        "*",
        "",
        "{name}",
        "_id",
        "nul\0",
    ];
    let mut message: Value = names.iter().map(|name| (*name, Value::Null)).collect();
    message["inner"] = names.iter().zip(0..).map(|(name, number)| (*name, json!(number))).collect();
    let mut sent = message.clone();
    sent["_key"] = json!(1);
    let (file, rows) = propose_and_run([sent]).await;
    assert_eq!(rows, [message]);
    assert_has(&file, "left out: `_key` is the name of one of Kafka's own columns");
}

#[tokio::test]
async fn both_ends_of_a_topic_are_sampled_and_misfits_are_shown() {
    let message = |offset| match offset {
        0 => Record::new(r#"{"old": 1}"#),
        1 => Record::new("{oops"),
        2 => Record::default().key("gone"),
        2499 => Record::new(r#"{"new": 1}"#),
        _ => Record::new("{}"),
    };
    let (file, rows) = propose_and_run((0..2500).map(message)).await;
    ["old BIGINT,\nnew BIGINT", "sample of 1998 messages", "2 more did not fit"]
        .into_iter()
        .for_each(|part| assert_has(&file, part));
    assert_eq!((rows.len(), rows.iter().filter(|row| row.get("reason").is_some()).count()), (2500, 2));
}

#[tokio::test]
async fn a_topic_that_gives_no_schema_is_explained_and_writes_no_file() {
    let folder = Folder::new("init");
    for (messages, expected) in [
        (&[][..], "it is empty"),
        (&["a,b", "[1]"], "none of the 2 sampled messages is a JSON object: expected a JSON object, but found `a,b`"),
        (&["{}"], "no fields"),
    ] {
        assert_has(&failure(&mut init_from(&folder, messages.iter().copied()).await).await, expected);
    }
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
}

#[tokio::test]
async fn a_secret_stays_out_of_the_file_and_a_file_is_not_overwritten() {
    let folder = Folder::new("init");
    let init = async |option| {
        let mut command = init_from(&folder, [r#"{"n":1}"#]).await;
        command.args(["--option", option]).env("SECRET", "hunter2");
        command
    };
    let refusal = failure(&mut init("kafka.ssl.key.password=hunter2").await).await;
    assert!(refusal.contains("is a secret") && !refusal.contains("hunter2"), "{refusal}");
    Process::run(&mut init("kafka.client.id=${SECRET}").await).await;
    assert_has(&failure(&mut init("kafka.client.id=other").await).await, "p.toml already exists");
    assert_has(&fs::read_to_string(folder.path().join("p.toml")).unwrap(), r#""kafka.client.id" = "${SECRET}""#);
}

/// What Cargo makes of a project's manifest.
async fn package(project: &Path) -> serde_json::Value {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["metadata", "--no-deps", "--offline", "--format-version=1"]).current_dir(project);
    json_lines(&Process::run(&mut cargo).await)[0]["packages"][0].clone()
}

#[tokio::test]
async fn the_rust_project_is_the_compiled_example_and_depends_on_this_repository() {
    let folder = Folder::new("init");
    Process::run(&mut swiftwater(&folder, &["init", "apps/shop", "--rust"])).await;
    let (project, library) =
        (folder.path().join("apps/shop"), Path::new(env!("CARGO_MANIFEST_DIR")).join("../pipelines"));
    assert_eq!(fs::read(project.join("src/main.rs")).unwrap(), fs::read(library.join("examples/starter.rs")).unwrap());

    let package = package(&project).await;
    assert_eq!((&package["name"], &package["targets"][0]["kind"]), (&json!("shop"), &json!(["bin"])));
    assert_eq!(package["dependencies"][0]["path"], json!(library.canonicalize().unwrap()));
}

#[tokio::test]
async fn a_rust_project_can_depend_on_a_git_url() {
    let folder = Folder::new("init");
    let url = format!("file://{}/swiftwater.git", folder.path().display());
    Process::run(&mut swiftwater(&folder, &["init", "shop", "--rust", "--repository", &url])).await;
    assert_eq!(package(&folder.path().join("shop")).await["dependencies"][0]["source"], json!(format!("git+{url}")));
}

#[tokio::test]
async fn a_rust_project_is_written_whole_or_not_at_all() {
    let folder = Folder::new("init");
    fs::create_dir_all(folder.path().join("shop/src")).unwrap();
    let own = folder.write("shop/src/main.rs", "mine");
    for (arguments, expected) in [
        (&["shop"][..], "shop/src/main.rs already exists"),
        (&["1shop"], "cannot name a Cargo package"),
        (&["other", "--repository", "nowhere"], "cannot find Swiftwater's source in nowhere"),
    ] {
        assert_has(&failure(swiftwater(&folder, &["init", "--rust"]).args(arguments)).await, expected);
    }
    assert_eq!(fs::read_to_string(own).unwrap(), "mine");
    assert_eq!(["", "shop"].map(|inner| fs::read_dir(folder.path().join(inner)).unwrap().count()), [1, 1]);
}
