//! Files to Delta tables and to files, through the binary, with `kill -9` in between.

use std::process::Command;
use std::time::Duration;

use rand::prelude::*;
use swiftwater_tests::{Process, Proxy, S3_BUCKET, delta_peer, s3, s3_environment, unique};

use super::*;
use crate::cli::{json_lines, swiftwater};

const PIPELINE: &str = r#"
storage = "checkpoints"
sources.input = { format = "json", path = "in", schema = "id BIGINT" }
sinks.log = { format = "delta", path = "${OUT}/log" }
sinks.totals = { format = "delta", path = "${OUT}/totals" }
sinks.files = { format = "json", path = "${OUT}/files" }
flows.log = { target = "log", interval = "10 ms", sql = "SELECT id FROM input" }
flows.totals = { target = "totals", interval = "10 ms", sql = "SELECT id % 10 AS k, count(*) AS n FROM input GROUP BY k" }
flows.files = { target = "files", interval = "10 ms", sql = "SELECT id FROM input" }
"#;

struct Job {
    folder: Folder,
    rows: i64,
}

impl Job {
    fn new() -> Self {
        let folder = Folder::new("crashes");
        std::fs::create_dir(folder.path().join("in")).unwrap();
        folder.write("p.toml", PIPELINE);
        Self { folder, rows: 0 }
    }

    fn add_rows(&mut self, count: i64) {
        let lines: String = (self.rows..self.rows + count).map(|id| format!("{{\"id\":{id}}}\n")).collect();
        let name = self.folder.path().join(format!("in/{}.json", self.rows));
        std::fs::rename(self.folder.write("next", lines), name).unwrap();
        self.rows += count;
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = swiftwater(&self.folder, &[&["run", "p.toml"], arguments].concat());
        command.env("OUT", self.folder.path());
        command
    }

    fn count(&self, folder: &str, ending: &str) -> usize {
        names_in(&self.folder.path().join(folder), ending).len()
    }

    async fn assert_exact_after_a_last_run(&self) {
        Process::run(&mut self.command(&["--available-now"])).await;
        let (path, all) = (|name| self.folder.path().join(name), Vec::from_iter(0..self.rows));
        assert!(sorted_ids(Delta::new(path("log"))).await == all);
        assert!(column(&query(Json::new(path("files")), "SELECT id FROM t ORDER BY id").await.unwrap(), "id") == all);
        assert_eq!(
            column(&query(Delta::new(path("totals")), "SELECT n FROM t").await.unwrap(), "n"),
            [self.rows / 10; 10]
        );
        assert_eq!(self.count("files/_swiftwater/p.files", ""), 1);
    }
}

#[tokio::test]
async fn a_kill_just_before_or_after_a_commit_leaves_its_rows_once() {
    // Two commits create a table and take it over.
    for (points, commits) in
        [("delta.before_commit=pause;files.staged=pause", 2), ("delta.committed=pause;files.committed=pause", 3)]
    {
        let mut job = Job::new();
        job.add_rows(20);
        let mut run = Process::spawn(job.command(&[]).env("FAILPOINTS", points));
        let has_come_so_far = async |_: &Process| {
            job.count("log", ".parquet") == 1
                && job.count("files/_swiftwater/p.files", ".json") == 1
                && job.count("files/_swiftwater/p.files", ".commit") == commits - 1
                && ["log", "totals"].iter().all(|table| job.count(&format!("{table}/_delta_log"), ".json") == commits)
        };
        run.wait_until("the commits", has_come_so_far).await;
        run.kill();
        assert_eq!(job.count("files", ".json"), 0);
        job.assert_exact_after_a_last_run().await;
    }
}

#[tokio::test]
async fn kills_at_random_moments_within_large_files_leave_each_row_once() {
    let (mut job, mut random) = (Job::new(), StdRng::seed_from_u64(9));
    for _ in 0..5 {
        job.add_rows(30_000);
        let (before, mut run) = (job.count("log", ".parquet"), Process::spawn(&mut job.command(&[])));
        run.wait_until("a new file", async |_| job.count("log", ".parquet") > before).await;
        tokio::time::sleep(Duration::from_millis(random.random_range(0..60))).await;
        run.kill();
    }
    job.assert_exact_after_a_last_run().await;
}

#[tokio::test]
async fn tables_and_files_work_on_s3_and_a_wrong_key_is_not_shown() {
    let (s3, mut job, prefix) = (s3().await, Job::new(), unique("lake"));
    let (out, environment) = (format!("s3://{S3_BUCKET}/{prefix}"), s3_environment(s3.port()));
    // The reply to each of these commits is lost.
    let proxy = Proxy::start(s3.port());
    for commit in ["log/_delta_log/00000000000000000002.json", "totals/_delta_log/00000000000000000004.json"] {
        job.add_rows(20);
        proxy.lose_reply_to(format!("PUT /{S3_BUCKET}/{prefix}/{commit}").as_bytes());
        Process::run(job.command(&["--available-now"]).envs(s3_environment(proxy.port())).env("OUT", &out)).await;
        assert!(!proxy.is_armed());
    }
    let settings = [
        ("AWS_ALLOW_HTTP", "true".to_owned()),
        ("AWS_REGION", "us-east-1".to_owned()),
        ("AWS_EC2_METADATA_DISABLED", "true".to_owned()),
    ];
    let totals = delta_peer(&["read", &format!("{out}/totals")], &[&environment[..], &settings].concat()).await;
    assert_eq!(column(&totals, "n"), [4; 10]);
    let mut written = Vec::new();
    for key in s3.keys(&format!("{prefix}/files")).await.iter().filter(|key| key.ends_with(".json")) {
        written.extend(column(&json_lines(&String::from_utf8(s3.read(key).await).unwrap()), "id"));
    }
    assert_eq!(written, Vec::from_iter(0..40));

    let reader = format!(
        "sources.log = {{ format = 'delta', path = '{out}/log' }}
         tables.totals = {{ format = 'delta', path = '{out}/totals' }}
         sinks.out.format = 'console'
         flows.read = {{ target = 'out', sql = 'SELECT id + n AS id FROM log JOIN totals ON id % 10 = k' }}"
    );
    job.folder.write("p.toml", reader);
    let printed = Process::run(job.command(&["--available-now"]).envs(environment.clone())).await;
    assert_eq!(column(&json_lines(&printed), "id"), Vec::from_iter(4..44));
    let error = crate::cli::failure(job.command(&[]).envs(environment).env("AWS_SECRET_ACCESS_KEY", "hush")).await;
    assert!(!error.contains("hush") && !error.contains("dummy-access-key"), "{error}");
    assert_has(&error, "check the bucket, and the credentials");
}
