//! A stand-in for Kinesis: kinesalite, which npm fetches the first time.

use std::process::Command;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use crate::{Process, eventually, find_program, free_port};

const HOME: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/kinesis");
const REMEDY: &str = "Install Node.js and npm.";
/// kinesalite checks only that a signature is there.
const AUTHORIZATION: &str = "AWS4-HMAC-SHA256 Credential=dummy, SignedHeaders=host, Signature=dummy";

/// Each test starts its own, since it may move the clock.
pub struct KinesisServer {
    url: String,
    client: reqwest::Client,
    _process: Process,
}

async fn install() {
    if !std::path::Path::new(HOME).join("node_modules/.package-lock.json").exists() {
        let mut npm = Command::new(find_program("npm", &[], REMEDY));
        Process::run(npm.args(["ci", "--ignore-scripts", "--no-audit", "--no-fund"]).current_dir(HOME)).await;
    }
}

impl KinesisServer {
    pub async fn start() -> Self {
        static INSTALLED: OnceCell<()> = OnceCell::const_new();
        INSTALLED.get_or_init(install).await;
        let (port, mut node) = (free_port(), Command::new(find_program("node", &[], REMEDY)));
        let mut process = Process::spawn(node.args([format!("{HOME}/server.js"), port.to_string()]).env_clear());
        process.wait_for_output("listening").await;
        let client = reqwest::Client::builder().no_proxy().build().expect("an HTTP client");
        Self { url: format!("http://127.0.0.1:{port}"), client, _process: process }
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    pub async fn put(&self, stream: &str, records: impl IntoIterator<Item = (String, String)>) {
        let record = |(key, data)| json!({"PartitionKey": key, "Data": BASE64_STANDARD.encode(data)});
        for records in Vec::from_iter(records.into_iter().map(record)).chunks(500) {
            let answer = self.call("PutRecords", json!({"StreamName": stream, "Records": records})).await;
            assert_eq!(answer["FailedRecordCount"], 0, "{answer}");
        }
    }

    /// Makes a call such as `CreateStream` or `SplitShard`, and waits until it has taken effect.
    pub async fn change(&self, stream: &str, action: &str, mut request: Value) {
        request["StreamName"] = stream.into();
        assert_eq!(self.call(action, request).await, Value::Null);
        eventually(action, async || {
            let answer = self.call("DescribeStreamSummary", json!({"StreamName": stream})).await;
            answer["StreamDescriptionSummary"]["StreamStatus"].as_str().is_none_or(|status| status == "ACTIVE")
        })
        .await;
    }

    /// Moves the clock by which records are stamped and trimmed, and iterators expire.
    pub async fn pass(&self, time: Duration) {
        self.control(&format!("ahead={}", time.as_millis())).await;
    }

    /// Answers every `GetRecords` with this exception, until it is the empty one.
    pub async fn refuse_fetches(&self, exception: &str) {
        self.control(&format!("refuse={exception}")).await;
    }

    async fn control(&self, order: &str) {
        self.client.post(format!("{}/control?{order}", self.url)).send().await.expect("reach kinesalite");
    }

    async fn call(&self, action: &str, request: Value) -> Value {
        let call = self.client.post(&self.url).header("x-amz-target", format!("Kinesis_20131202.{action}"));
        let call = call.header("authorization", AUTHORIZATION).header("x-amz-date", "20260101T000000Z");
        let call = call.header("content-type", "application/x-amz-json-1.1").body(request.to_string());
        call.send().await.expect("reach kinesalite").json().await.unwrap_or_default()
    }
}
