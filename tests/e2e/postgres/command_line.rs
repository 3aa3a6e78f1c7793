//! The sink in a process of its own: the example file, the environment, and `kill -9`.

use std::process::Command;

use rand::prelude::*;
use swiftwater_tests::{Process, Record, Signal, kafka};

use super::workspace::{CLIENT_ID, CLIENT_SECRET, PERSON, TOKEN, Workspace};
use super::*;

const EXAMPLE: &str = include_str!("../../../examples/totals_to_postgres.toml");

/// Sees only the variables that a test sets, and `folder` as its home.
fn swiftwater(folder: &Folder, subcommand: &str, file: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_swiftwater-under-test"));
    command.arg(subcommand).arg(folder.write("pipeline.toml", file));
    command.env_clear().env("HOME", folder.path()).env("STORAGE", folder.path().join("checkpoints"));
    command
}

fn payments(ids: std::ops::Range<i64>) -> impl Iterator<Item = Record> {
    ids.map(|id| json!({"id": id, "user_id": format!("u{}", id % 50), "amount": id, "sent_us": id}).into())
}

#[tokio::test]
async fn kills_at_random_moments_leave_totals_exact_and_each_appended_row_once() {
    let (kafka, job) = (kafka().await, Job::new(NUMBERS, "").await);
    let topic = kafka.topic(2).await;
    let file = EXAMPLE.replace("10 seconds", "150 ms")
        + r#"
        [sinks.log]
        format = "postgresql"
        url = "${DATABASE_URL}"
        dbtable = "t"
        batchsize = 20

        [flows.log]
        target = "log"
        interval = "10 ms"
        sql = "SELECT id FROM payments"
        "#;
    let mut command = swiftwater(&job.storage, "run", &file);
    command.envs([
        ("BROKERS", kafka.brokers()),
        ("IN", &topic),
        ("OUT", "totals"),
        ("DATABASE_URL", &job.database.url()),
    ]);

    let (mut random, mut sent) = (StdRng::seed_from_u64(4), 0);
    for _ in 0..6 {
        let mut process = Process::spawn(&mut command);
        kafka.produce(&topic, payments(sent..sent + 200)).await;
        let has_written = format!("SELECT 1 FROM t WHERE id >= {sent} LIMIT 1");
        process
            .wait_until("a new row", async |_| {
                job.database.try_rows(&has_written).await.is_ok_and(|rows| !rows.is_empty())
            })
            .await;
        kafka.produce(&topic, payments(sent + 200..sent + 2000)).await;
        sent += 2000;
        tokio::time::sleep(Duration::from_millis(random.random_range(0..60))).await;
        process.kill();
    }
    Process::run(command.arg("--available-now")).await;

    job.assert_each_id_once(sent).await;
    let expected = "SELECT 'u' || id % 50, count(*), sum(id), max(id) FROM t GROUP BY 1 ORDER BY 1";
    assert_eq!(job.database.rows("SELECT * FROM totals ORDER BY 1").await, job.database.rows(expected).await);
}

#[tokio::test]
async fn large_integers_keep_every_digit_from_kafka_to_a_table() {
    let (kafka, job) = (kafka().await, Job::new(NUMBERS, "").await);
    let (topic, numbers) = (kafka.topic(2).await, [i64::MIN, 9007199254740992, 9007199254740993, i64::MAX]);
    kafka.produce(&topic, numbers.map(|n| Record::from(json!({"id": n, "amount": n, "sent_us": n})))).await;
    let file = EXAMPLE.replace("SELECT user_id", "SELECT id AS user_id").replace("BY user_id", "BY id");
    let variables = [("BROKERS", kafka.brokers()), ("IN", &topic), ("OUT", "t"), ("DATABASE_URL", &job.database.url())];
    Process::run(swiftwater(&job.storage, "run", &file).arg("--available-now").envs(variables)).await;
    assert_eq!(job.table().await, numbers.map(|n| format!("{n}|1|{n}|{n}")));
}

/// A pipeline from the rate source `ticks` into a sink of these options.
fn ticks_into(sql: &str, sink: &str) -> String {
    format!(
        "name = 'p'\n[sources.ticks]\nformat = 'rate'\nrowsPerSecond = 100\n\
         [flows.f]\ntarget = 'out'\nsql = '{sql}'\n[sinks.out]\nformat = 'postgresql'\n{sink}"
    )
}

#[tokio::test]
async fn a_table_that_will_not_hold_what_the_query_says_gets_a_warning() {
    let job = Job::new(NUMBERS, "CREATE TABLE t (id bigint, n bigint GENERATED ALWAYS AS (id) STORED)").await;
    let sink = format!("url = '{}'\ndbtable = 't'\ncheckpointLocation = 'checkpoints'", job.database.url());
    let file = ticks_into("SELECT value AS id, count(*) AS n FROM ticks GROUP BY value", &sink);
    let mut check = Process::spawn(&mut swiftwater(&job.storage, "check", &file));
    check.wait_for_output("the table computes `n` itself").await;
    check.wait_for_output("each update of a group is inserted as a new row").await;

    for is_resumed in [false, true] {
        job.database.execute("DROP TABLE t").await;
        let mut run = Process::spawn(&mut swiftwater(&job.storage, "run", &file));
        job.wait_for("SELECT count(*) > 0 FROM t", "t").await;
        run.wait_for_output("f: started").await;
        assert!(run.stop(Signal::SIGTERM).await.success(), "{}", run.output());
        assert_eq!(run.stderr().contains("lacks the rows from before the checkpoint"), is_resumed);
    }
}

/// Runs a rate source into a sink of these options until a row of `role` is in `t`. Returns all that was logged.
async fn write_as(workspace: &Workspace, role: &str, sink: &str, variables: &[(&str, &str)]) -> String {
    let (job, file) = (&workspace.job, ticks_into("SELECT value AS id FROM ticks", sink));
    job.database.execute("TRUNCATE t").await;
    let mut process =
        Process::spawn(swiftwater(&job.storage, "run", &file).envs(variables.to_vec()).env("RUST_LOG", "trace"));
    process.wait_until(role, async |_| job.value("SELECT DISTINCT writer FROM t").await == role).await;
    assert!(process.stop(Signal::SIGTERM).await.success(), "{}", process.output());
    process.output()
}

#[tokio::test]
async fn logins_come_from_variables_or_a_profile_and_no_log_shows_them() {
    let workspace = Workspace::start().await;
    let (host, port, roots) = (workspace.api.uri(), workspace.server.port().to_string(), workspace.server.ca_file());
    let (password, database) = (workspace.state.lock().password.clone(), workspace.job.database.name());
    let profile = format!("[robot]\nhost = {host}\nclient_id = {CLIENT_ID}\nclient_secret = {CLIENT_SECRET}\n");
    workspace.job.storage.write(".databrickscfg", profile);
    let server = format!("port = {port}\nsslrootcert = '{}'", roots.display());
    let by_catalog = format!("table = 'my-shop.public.t'\n{server}");
    let by_endpoint = format!("endpoint = 'shop.production'\ndatabase = '{database}'\ndbtable = 't'\n{server}");
    let libpq = [
        ("PGHOST", "localhost"),
        ("PGPORT", &port),
        ("PGUSER", PERSON),
        ("PGPASSWORD", &password),
        ("PGDATABASE", database),
    ];

    let logs = [
        write_as(&workspace, PERSON, &by_endpoint, &[("DATABRICKS_HOST", &host), ("DATABRICKS_TOKEN", TOKEN)]).await,
        write_as(&workspace, CLIENT_ID, &by_catalog, &[("DATABRICKS_CONFIG_PROFILE", "robot")]).await,
        write_as(&workspace, PERSON, "dbtable = 't'", &libpq).await,
    ];
    for secret in [TOKEN, CLIENT_SECRET, &password, "dummy-access"] {
        assert!(!logs.concat().contains(secret), "{secret} was logged");
    }
}
