//! A pipeline file with one flow of each kind, its input, and what its sinks must hold in the end.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use serde_json::{Value, json};
use swiftwater_tests::{
    Database, Folder, Process, Record, S3_BUCKET, Signal, eventually, eventually_eq, free_port, kafka, postgres, s3,
    s3_environment, unique,
};

use crate::cli::swiftwater;

const USERS: i64 = 50;
const REGIONS: i64 = 5;
/// The payments in one second of event time, which is also a window.
const BURST: i64 = 100;

const CONNECTORS: &str = r#"
name = "${NAME}"
storage = "${STORAGE}"
tables.users = { format = "csv", path = "users.csv" }
[sources.payments]
format = "kafka"
kafka.bootstrap.servers = "${BROKERS}"
subscribe = "${INPUT}"
startingOffsets = "earliest"
valueFormat = "json"
schema = "id BIGINT, user_id BIGINT, ts TIMESTAMP"
watermark = { column = "ts", delay = "0 seconds" }
[sinks]
totals = { format = "postgresql", url = "${DATABASE}", dbtable = "totals" }
copy = { format = "postgresql", url = "${DATABASE}", dbtable = "copy" }
[sinks.windows]
format = "kafka"
kafka.bootstrap.servers = "${BROKERS}"
topic = "${OUTPUT}"
valueFormat = "json"
delivery = "exactly_once"
"#;

/// Upserts, behind a shuffle that drops repeats.
pub const TOTALS: &str = r#"
[flows.totals]
target = "totals"
interval = "2 seconds"
sql = "SELECT user_id, count(*) AS n, sum(id) AS total FROM payments GROUP BY user_id"
"#;

/// Exactly once into Kafka, behind a shuffle with transactions.
pub const WINDOWS: &str = r#"
[flows.windows]
target = "windows"
outputMode = "append"
sql = """SELECT region, min(id) AS first, count(*) AS n FROM payments JOIN users USING (user_id)
GROUP BY region, window(ts, '1 second')"""
"#;

/// Exactly once into Postgres, with no shuffle.
pub const COPY: &str = r#"
[flows.copy]
target = "copy"
sql = "SELECT id FROM payments"
"#;

pub struct Shop {
    pub folder: Folder,
    pub database: Database,
    pub name: String,
    flows: &'static [&'static str],
    partitions: i64,
    pub input: String,
    pub output: String,
    environment: Vec<(&'static str, String)>,
    sent: AtomicI64,
}

pub struct Copy {
    pub process: Process,
    pub port: u16,
}

impl Shop {
    /// Its checkpoints are in a folder.
    pub async fn new(flows: &'static [&'static str], partitions: i32) -> Self {
        let (kafka, postgres) = tokio::join!(kafka(), postgres());
        let (input, output, database) = tokio::join!(kafka.topic(partitions), kafka.topic(1), postgres.database());
        let (folder, name) = (Folder::new("cluster"), unique("shop"));
        folder.write("p.toml", CONNECTORS.to_owned() + &flows.concat());
        let users: String = (0..USERS).map(|user| format!("{user},{}\n", user % REGIONS)).collect();
        folder.write("users.csv", format!("user_id,region\n{users}"));
        let environment = vec![
            ("NAME", name.clone()),
            ("STORAGE", "checkpoints".to_owned()),
            ("BROKERS", kafka.brokers().to_owned()),
            ("INPUT", input.clone()),
            ("OUTPUT", output.clone()),
            ("DATABASE", format!("{}?sslmode=disable", database.url())),
        ];
        Self {
            folder,
            database,
            name,
            flows,
            partitions: partitions.into(),
            input,
            output,
            environment,
            sent: 0.into(),
        }
    }

    pub async fn on_s3(mut self) -> Self {
        self.environment.extend(s3_environment(s3().await.port()));
        self.environment.push(("STORAGE", format!("s3://{S3_BUCKET}/{}", self.name)));
        self
    }

    /// For the copies that start from now on.
    pub fn set(&mut self, variable: &'static str, value: &str) {
        self.environment.push((variable, value.to_owned()));
    }

    pub fn command(&self, verb: &str, flags: &[&str]) -> Command {
        let mut command = swiftwater(&self.folder, &[verb, "p.toml"]);
        command.args(flags).envs(self.environment.iter().cloned());
        command
    }

    pub fn start(&self, flags: &[&str]) -> Copy {
        let port = free_port();
        Copy {
            process: Process::spawn(self.command("run", &["--cluster", "--listen", &port.to_string()]).args(flags)),
            port,
        }
    }

    /// Sends one second of payments.
    pub async fn pay(&self) {
        let first = self.sent.fetch_add(BURST, Ordering::Relaxed);
        let ts = chrono::DateTime::from_timestamp(1_800_000_000 + first / BURST, 0).unwrap().to_rfc3339();
        let payment = |id: i64| {
            Record::from(json!({ "id": id, "user_id": id % USERS, "ts": ts })).partition((id % self.partitions) as i32)
        };
        kafka().await.produce(&self.input, (first..first + BURST).map(payment)).await;
    }

    /// Payments keep coming until `work` is done.
    pub async fn under_load<T>(&self, work: impl Future<Output = T>) -> T {
        let is_done = std::cell::Cell::new(false);
        let load = async {
            while !is_done.get() {
                tokio::join!(self.pay(), tokio::time::sleep(Duration::from_millis(200)));
            }
        };
        let work = async {
            let outcome = work.await;
            is_done.set(true);
            outcome
        };
        tokio::join!(work, load).0
    }

    /// Waits until the totals hold payments that are yet to be sent.
    pub async fn goes_on(&self) {
        let sql = format!("SELECT sum(n) > {} FROM totals", self.sent.load(Ordering::Relaxed));
        eventually("new totals", async || self.database.try_rows(&sql).await.is_ok_and(|rows| rows == ["t"])).await;
    }

    /// Waits until each copy has as many tasks as the others, and no task is left out or runs twice.
    pub async fn is_shared_by(&self, copies: &mut [&mut Copy], shares: usize) {
        let parts: usize = self.flows.iter().map(|&flow| if flow == COPY { 1 } else { 2 }).sum();
        let most = parts * shares.div_ceil(copies.len());
        let is_fair = async || {
            let mut all = Vec::new();
            for copy in copies.iter_mut() {
                assert!(copy.process.exit_status().is_none(), "a copy has ended:\n{}", copy.process.output());
                let tasks = copy.tasks().await;
                all.extend(tasks.iter().filter(|_| tasks.len() <= most).cloned());
            }
            all.len() == parts * shares && BTreeSet::from_iter(&all).len() == all.len()
        };
        eventually("the shares to be dealt out", is_fair).await;
    }

    /// Waits until every sink holds exactly what the payments so far make.
    pub async fn is_exact(&self) {
        let sent = self.sent.load(Ordering::Relaxed);
        let rows = async |sql| self.database.try_rows(sql).await.unwrap_or_default();
        if self.flows.contains(&TOTALS) {
            let total = |user| format!("{user}|{}|{}", sent / USERS, (user..sent).step_by(USERS as usize).sum::<i64>());
            let totals = async || rows("SELECT user_id, n, total FROM totals ORDER BY 1").await;
            eventually_eq(Vec::from_iter((0..USERS).map(total)), totals).await;
        }
        if self.flows.contains(&COPY) {
            let counts = async || rows("SELECT count(*), count(DISTINCT id) FROM copy").await;
            eventually_eq([format!("{sent}|{sent}")], counts).await;
        }
        if self.flows.contains(&WINDOWS) {
            // The last window is still open.
            let firsts = (0..sent - BURST).filter(|id| id % BURST < REGIONS);
            let expected: BTreeMap<_, _> = firsts.map(|first| (first, vec![BURST / REGIONS])).collect();
            let mut found = BTreeMap::<_, Vec<_>>::new();
            for window in kafka().await.consume(&self.output, expected.len()).await.iter().map(Record::json) {
                found.entry(window["first"].as_i64().unwrap()).or_default().push(window["n"].as_i64().unwrap());
            }
            assert_eq!(found, expected);
        }
    }
}

impl Copy {
    /// The names of those that it is running.
    pub async fn tasks(&self) -> Vec<String> {
        let client = reqwest::Client::builder().no_proxy().tls_built_in_root_certs(false).build().unwrap();
        let Ok(answer) = client.get(format!("http://127.0.0.1:{}/api/flows", self.port)).send().await else {
            return Vec::new();
        };
        let board: Value = answer.json().await.unwrap();
        board["flows"].as_array().unwrap().iter().map(|task| task["name"].as_str().unwrap().to_owned()).collect()
    }

    pub async fn stop(mut self) {
        assert!(self.process.stop(Signal::SIGTERM).await.success(), "{}", self.process.output());
    }
}

/// A wait that fails cannot say what the copies were doing.
impl Drop for Copy {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the copy at port {}:\n{}", self.port, self.process.stderr());
        }
    }
}
