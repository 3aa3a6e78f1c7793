//! Checkpoints in an object store. Credentials come from the environment, so these tests use the command line.

use std::process::Command;

use parking_lot::Mutex;
use serde_json::json;
use swiftwater_tests::{
    Folder, Process, Proxy, S3_BUCKET, Signal, eventually, free_port, kafka, postgres, s3, s3_environment, unique,
};
use wiremock::matchers::{any, method};
use wiremock::{Mock, MockServer, Request, ResponseTemplate};

use crate::cli::{assert_has, failure, json_lines, swiftwater};

/// Values count from 0, so `n` is `last + 1` exactly when each has been counted once.
const PIPELINE: &str = r#"
storage = "${STORAGE}"
sources.ticks = { format = "rate", rowsPerSecond = 100 }
sinks.out.format = "console"
[flows.count]
target = "out"
interval = "20 ms"
sql = "SELECT count(*) AS n, max(value) AS last FROM ticks"
"#;
const TAKEN_OVER: &str = "flow `count`: another run has taken over the checkpoint";

/// A pipeline file, and a prefix of its own in the bucket.
struct Job {
    folder: Folder,
    prefix: String,
}

impl Job {
    fn new(more_flows: &str) -> Self {
        let folder = Folder::new("remote");
        folder.write("p.toml", format!("{PIPELINE}{more_flows}"));
        Self { folder, prefix: unique("job") }
    }

    /// With the S3 server at `port`.
    fn command(&self, verb: &str, port: u16) -> Command {
        let mut command = swiftwater(&self.folder, &[verb, "p.toml"]);
        command.envs(s3_environment(port)).env("STORAGE", format!("s3://{S3_BUCKET}/{}", self.prefix));
        command
    }

    /// Returns once the run has made some checkpoints.
    async fn start(&self, port: u16) -> Process {
        let mut run = Process::spawn(&mut self.command("run", port));
        run.wait_for_output("last").await;
        self.wait_for_checkpoints(&mut run, 3).await;
        run
    }

    async fn wait_for_checkpoints(&self, run: &mut Process, count: u64) {
        let goal = self.newest_manifest().await + count;
        run.wait_until("checkpoints", async |_| self.newest_manifest().await >= goal).await;
    }

    async fn keys(&self) -> Vec<String> {
        s3().await.keys(&format!("{}/count", self.prefix)).await
    }

    async fn newest_manifest(&self) -> u64 {
        let number = |key: &String| key.split_once("manifest-")?.1.strip_suffix(".json")?.parse().ok();
        self.keys().await.iter().filter_map(number).max().unwrap_or(0)
    }
}

/// Stops a run whose every count must be right. Returns its first and last count.
async fn stop_exact(mut run: Process) -> (i64, i64) {
    assert!(run.stop(Signal::SIGTERM).await.success(), "{}", run.stderr());
    let rows = json_lines(&run.stdout());
    let counts: Vec<_> = rows.iter().map(|row| row["n"].as_i64().unwrap()).collect();
    assert!(rows.iter().zip(&counts).all(|(row, count)| row["last"] == count - 1), "{rows:?}");
    (counts[0], counts[counts.len() - 1])
}

#[tokio::test]
async fn state_outlasts_a_stop_and_a_kill_and_the_bucket_stays_small() {
    let (job, s3) = (Job::new(""), s3().await);
    let (_, last) = stop_exact(job.start(s3.port()).await).await;
    let (first, last_again) = stop_exact(job.start(s3.port()).await).await;
    assert_eq!(first, last + 1);
    let saved = Process::run(job.command("state", s3.port()).args(["SELECT * FROM aggregate_1", "--json"])).await;
    assert_has(&saved, &format!(":{last_again},"));
    job.start(s3.port()).await.kill();

    let [orphan, foreign] =
        [format!("state-{}", uuid::Uuid::new_v4()), "notes".into()].map(|name| format!("{}/count/{name}", job.prefix));
    let mut run = job.start(s3.port()).await;
    tokio::join!(s3.write(&orphan, vec![]), s3.write(&foreign, vec![]));
    job.wait_for_checkpoints(&mut run, 25).await;
    assert!(stop_exact(run).await.0 > last_again);
    let keys = job.keys().await;
    assert!(keys.len() < 20 && !keys.contains(&orphan) && keys.contains(&foreign), "{keys:?}");
}

#[tokio::test]
async fn a_paused_owner_that_wakes_after_a_takeover_ends_and_harms_nothing() {
    let (database, port) = (postgres().await.database().await, s3().await.port());
    let job = Job::new(&format!(
        "[flows.copy]\ntarget = 'table'\nsql = 'SELECT DISTINCT value FROM ticks'\n\
         [sinks.table]\nformat = 'postgresql'\nurl = '{}?sslmode=disable'\ndbtable = 't'\n",
        database.url()
    ));
    assert_has(&Process::run(&mut job.command("check", port)).await, "flow copy: RealTime, checkpoint every 1s");
    let rows = async || database.try_rows("SELECT value FROM t").await.unwrap_or_default().len();

    let mut old = job.start(port).await;
    old.wait_until("a commit", async |_| rows().await > 0).await;
    old.signal(Signal::SIGSTOP);
    let mut new = job.start(port).await;
    let inherited = rows().await;
    new.wait_until("a commit", async |_| rows().await > inherited).await;

    // By now the old owner's next manifest has come and gone, so its number is free again.
    assert_eq!(old.stop(Signal::SIGCONT).await.code(), Some(1));
    assert_has(&old.stderr(), TAKEN_OVER);
    job.wait_for_checkpoints(&mut new, 3).await;
    let (_, last) = stop_exact(new).await;
    assert_eq!(stop_exact(job.start(port).await).await.0, last + 1);
    let each_once = "SELECT count(*) = max(value) + 1 AND count(*) = count(DISTINCT value) FROM t";
    assert_eq!(database.rows(each_once).await, ["t"]);
}

#[tokio::test]
async fn an_owner_with_nothing_to_write_still_notices_a_takeover() {
    let (job, port, kafka) = (Job::new(""), s3().await.port(), kafka().await);
    let quiet = format!(
        "format = 'kafka', kafka.bootstrap.servers = '{}', subscribe = '{}'",
        kafka.brokers(),
        kafka.topic(1).await
    );
    job.folder.write("p.toml", PIPELINE.replace(r#"format = "rate", rowsPerSecond = 100"#, &quiet));
    let mut old = Process::spawn(&mut job.command("run", port));
    old.wait_until("its starting offsets", async |_| job.newest_manifest().await >= 2).await;
    let mut new = Process::spawn(&mut job.command("run", port));
    assert_eq!(old.wait().await.code(), Some(1));
    assert_has(&old.stderr(), TAKEN_OVER);
    assert!(new.stop(Signal::SIGTERM).await.success(), "{}", new.stderr());
}

#[tokio::test]
async fn a_lost_answer_is_no_failure_an_outage_is_a_restart_and_a_restart_yields_to_a_newer_owner() {
    let (job, port) = (Job::new(""), s3().await.port());
    let proxy = Proxy::start(port);
    let mut run = job.start(proxy.port()).await;
    for file in ["manifest-", "state-"] {
        proxy.lose_reply_to(format!("PUT /{S3_BUCKET}/{}/count/{file}", job.prefix).as_bytes());
        eventually("a lost answer", async || !proxy.is_armed()).await;
        job.wait_for_checkpoints(&mut run, 2).await;
    }
    assert!(!run.stderr().contains("restart"), "{}", run.stderr());

    proxy.refuse();
    run.wait_for_output("restart 1 from the last checkpoint").await;
    proxy.resume();
    job.wait_for_checkpoints(&mut run, 4).await;
    stop_exact(run).await;

    let mut old = job.start(proxy.port()).await;
    proxy.refuse();
    old.wait_for_output("restart 1 from the last checkpoint").await;
    stop_exact(job.start(port).await).await;
    let keys = job.keys().await;
    proxy.resume();
    assert_eq!(old.wait().await.code(), Some(1));
    assert_has(&old.stderr(), TAKEN_OVER);
    assert_eq!(job.keys().await, keys);
}

#[tokio::test]
async fn a_damaged_or_newer_checkpoint_is_reported_and_kept() {
    let (job, s3) = (Job::new(""), s3().await);
    stop_exact(job.start(s3.port()).await).await;
    let keys = job.keys().await;
    let (manifest, state) = (&keys[0], &keys[1]);
    for (key, damage, cause) in
        [(manifest, r#"{"format": 2}"#, "it has format 2"), (manifest, "{", "EOF"), (state, "SWST", "checksums")]
    {
        let whole = s3.read(key).await;
        s3.write(key, damage.into()).await;
        let error = failure(&mut job.command("run", s3.port())).await;
        assert!(error.contains(cause) && error.contains(key), "{error}");
        assert_eq!(s3.read(key).await, damage.as_bytes());
        s3.write(key, whole).await;
    }
    assert!(stop_exact(job.start(s3.port()).await).await.0 > 1);
}

#[tokio::test]
async fn wrong_settings_are_said_at_the_start_without_a_secret() {
    let (job, port) = (Job::new(""), s3().await.port());
    for (name, value, cause) in [
        ("AWS_SECRET_ACCESS_KEY", "hush", "403 Forbidden (SignatureDoesNotMatch)"),
        ("AWS_ACCESS_KEY_ID", "hush", "403 Forbidden (InvalidAccessKeyId)"),
        ("STORAGE", "s3://missing", "404 Not Found (NoSuchBucket)"),
        ("AWS_ENDPOINT_URL", &format!("http://me:hush@127.0.0.1:{}", free_port()), "Connection refused"),
        ("AWS_ENDPOINT_URL", "127.0.0.1/hush", "must be a URL"),
    ] {
        let error = failure(job.command("run", port).env(name, value)).await;
        assert!(error.contains(cause) && !error.contains("hush") && !error.contains("dummy"), "{error}");
    }
}

#[tokio::test]
async fn a_store_that_ignores_conditional_writes_is_refused_before_any_row() {
    let (job, store) = (Job::new(""), MockServer::start().await);
    let stored = std::sync::Arc::new(Mutex::new(String::new()));
    let listed = stored.clone();
    let put = move |request: &Request| {
        let key = request.url.path().trim_start_matches(&format!("/{S3_BUCKET}/"));
        *stored.lock() = format!(
            "<Contents><Key>{key}</Key><Size>1</Size><LastModified>2026-01-01T00:00:00Z</LastModified></Contents>"
        );
        ResponseTemplate::new(200).insert_header("ETag", "1")
    };
    let list = move |_: &Request| {
        ResponseTemplate::new(200).set_body_string(format!("<ListBucketResult>{}</ListBucketResult>", listed.lock()))
    };
    Mock::given(method("PUT")).respond_with(put).mount(&store).await;
    Mock::given(method("GET")).respond_with(list).mount(&store).await;
    assert_has(&failure(&mut job.command("run", store.address().port())).await, "ignores conditional writes");
}

#[tokio::test]
async fn azure_and_google_are_asked_with_the_settings_of_their_own_variables() {
    let (job, store) = (Job::new(""), MockServer::start().await);
    let denial = ResponseTemplate::new(403).set_body_string("<Error><Code>Denied</Code>sig=hush</Error>");
    Mock::given(any()).respond_with(denial).expect(2).mount(&store).await;
    let uri = store.uri();
    let azure = [
        ("STORAGE", "az://box/a"),
        ("AZURE_STORAGE_ENDPOINT", &uri),
        ("AZURE_STORAGE_ACCOUNT_NAME", "dummy"),
        ("AZURE_STORAGE_SAS_KEY", "sig=hush"),
        ("AZURE_ALLOW_HTTP", "true"),
    ];
    let account = json!({
        "gcs_base_url": uri, "disable_oauth": true, "client_email": "", "private_key": "", "private_key_id": ""
    });
    let account = account.to_string();
    let google = [("STORAGE", "gs://box/a"), ("GOOGLE_SERVICE_ACCOUNT_KEY", &account), ("GOOGLE_ALLOW_HTTP", "true")];
    for variables in [&azure[..], &google] {
        let error = failure(job.command("check", store.address().port()).envs(variables.iter().copied())).await;
        assert!(error.contains("403 Forbidden (Denied)") && !error.contains("hush"), "{error}");
    }
}
