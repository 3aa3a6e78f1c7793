//! Named connections: they reach real servers, and a pipeline neither sees their secrets nor sends them elsewhere.

use std::process::Command;
use std::sync::Arc;

use swiftwater_tests::{Folder, PostgresServer, Process, SASL_PASSWORD, SASL_USER, free_port, kafka};

use super::*;
use crate::cli::{failure, swiftwater};

const PASSWORD: &str = "dummy-vault-password";

#[tokio::test]
async fn kafka_and_postgres_are_reached_with_secrets_from_a_variable_and_a_file() {
    let (kafka, server) = (kafka().await, PostgresServer::builder().password(PASSWORD).start().await);
    let (topic, folder) = (kafka.topic(1).await, Folder::new("connections"));
    kafka.produce(&topic, [r#"{"id": 1}"#, r#"{"id": 2}"#]).await;
    std::fs::create_dir(folder.path().join("swiftwater")).unwrap();
    folder.write("swiftwater/password", format!("\u{feff}{PASSWORD}\r\n"));
    let (brokers, port) = (kafka.secure_brokers("SASL_PLAINTEXT"), server.port());
    let connections = format!(
        "[bus]
         format = 'kafka'
         kafka.bootstrap.servers = '{brokers}'
         kafka.security.protocol = 'SASL_PLAINTEXT'
         kafka.sasl = {{ mechanism = 'PLAIN', username = '{SASL_USER}', password = '${{BUS_PASSWORD}}' }}
         [billing]
         format = 'postgresql'
         url = 'postgresql://postgres:${{file:password}}@127.0.0.1:{port}/postgres'
         [unused]
         format = 'postgresql'
         password = '${{NOT_SET}}'"
    );
    folder.write("swiftwater/connections.toml", connections);
    let pipeline = format!(
        "[sources.ids]
         connection = 'bus'
         subscribe = '{topic}'
         startingOffsets = 'earliest'
         valueFormat = 'json'
         schema = 'id BIGINT'
         [sinks.out]
         format = 'jdbc'
         databricks.connection = 'billing'
         dbtable = 'ids'
         checkpointLocation = 'checkpoint'
         [flows.copy]
         target = 'out'
         sql = 'SELECT id FROM ids'"
    );
    folder.write("p.toml", pipeline);
    let mut run = swiftwater(&folder, &["run", "p.toml", "--available-now"]);
    Process::run(run.env("XDG_CONFIG_HOME", folder.path()).env("BUS_PASSWORD", SASL_PASSWORD)).await;
    let rows = server.client().await.query("SELECT id FROM ids ORDER BY id", &[]).await.unwrap();
    assert_eq!(Vec::from_iter(rows.iter().map(|row| row.get::<_, i64>(0))), [1, 2]);
}

/// Checks a pipeline with these lines, beside connections to a port where nothing listens.
fn check(lines: &str) -> (Folder, Command) {
    let (folder, port) = (Folder::new("connections"), free_port());
    std::fs::create_dir(folder.path().join("vault")).unwrap();
    folder.write("vault/token", PASSWORD);
    let connections = format!(
        "usual = {{ format = 'postgresql', host = '127.0.0.1', port = {port}, password = '${{PASSWORD}}' }}
         open = {{ format = 'postgresql, kafka', password = '${{file:token}}', externalOptionsAllowList = '*' }}
         wrong = {{ format = 'postgresql', host = '127.0.0.1', port = {port}, batchsize = '${{PASSWORD}}' }}"
    );
    folder.write("vault/connections.toml", connections);
    let rest = "sources.ticks.format = 'rate'\nflows.copy = { target = 'out', sql = 'SELECT value FROM ticks' }";
    folder.write("p.toml", format!("{lines}\n{rest}"));
    let mut command = swiftwater(&folder, &["check", "p.toml"]);
    command.env("SWIFTWATER_CONNECTIONS", "vault/connections.toml").env("PASSWORD", PASSWORD);
    (folder, command)
}

async fn assert_refused(lines: &str, reason: &str) {
    let (_folder, mut command) = check(lines);
    let report = failure(&mut command).await;
    assert_has(&report, reason);
    assert!(!report.contains(PASSWORD), "{report}");
}

#[tokio::test]
async fn a_pipeline_cannot_send_the_secrets_elsewhere() {
    let (port, never) = (free_port(), "only the connection sets it");
    for (options, reason) in [
        ("connection = 'open', HOST = '127.0.0.1'".to_owned(), never),
        (format!("connection = 'open', Url = 'postgresql://127.0.0.1:{port}/db'"), never),
        (format!("connection = 'usual', port = {port}"), never),
        ("connection = 'open', sslmode = 'disable'".to_owned(), never),
        (format!("connection = 'open', format = 'kafka', kafka.bootstrap.servers = '127.0.0.1:{port}'"), never),
        (format!("connection = 'open', dbtable = 'http://127.0.0.1:{port}'"), "its value is a URL"),
        ("connection = 'open', path = '../other'".to_owned(), "a path stays below"),
        ("connection = 'open', Password = 'mine'".to_owned(), "the connection sets it"),
        ("connection = 'usual', database = 'other'".to_owned(), "externalOptionsAllowList"),
        ("connection = 'usual', format = 'console'".to_owned(), "is for `postgresql`, not `console`"),
        ("connection = 'usual', databricks.connection = 'open'".to_owned(), "set it once"),
        ("connection = 'usaul'".to_owned(), "did you mean `usual`?"),
    ] {
        assert_refused(&format!("sinks.out = {{ {options} }}"), reason).await;
    }
}

#[tokio::test]
async fn a_pipeline_cannot_read_the_secrets() {
    let leads = "leads to the file of connections or to one of their secrets";
    for (line, reason) in [
        (r#"views.v.sql = "SELECT '${PASSWORD}' AS p FROM ticks""#, "holds a secret of connection"),
        (r#"views.v.sql = "SELECT '${file:vault/token}' AS p FROM ticks""#, "only a named connection reads"),
        ("tables.t = { format = 'csv', path = 'vault/../vault/token' }", leads),
        ("tables.t = { format = 'csv', path = 'vault/connections.toml' }", leads),
        ("tables.t = { format = 'csv', path = 'vault' }", leads),
        ("sources.s = { format = 'csv', path = '**/tok*', schema = 'p STRING' }", leads),
    ] {
        assert_refused(&format!("sinks.out.format = 'console'\n{line}"), reason).await;
    }
    let quoting = "connection `wrong`: option `batchsize`: `…` is not a usable number";
    assert_refused("sinks.out = { connection = 'wrong', dbtable = 't' }", quoting).await;
}

#[tokio::test]
async fn a_mistake_in_the_connections_is_named_without_its_value() {
    for (connections, reason) in [
        (format!("[a]\nformat = 'kafka'\npassword = {PASSWORD}"), "line 3: this is not valid TOML"),
        (format!("[a]\npassword = '{PASSWORD}'"), "connection `a`: option `format` is required"),
        (format!("[a]\nformat = 'kafka'\npassword = ['{PASSWORD}']"), "option `password` is a TOML array"),
        ("[a]\nformat = 'kafka'\nexternalOptionsAllowList = 'topic, sfURL'".to_owned(), "cannot hold `sfURL`"),
        ("[a]\nformat = 'kafka'\npassword = '${NOT_SET}'".to_owned(), "`NOT_SET` is not set"),
        ("[a]\nformat = 'kafka'\npassword = '${file:absent}'".to_owned(), "option `password`: cannot read"),
    ] {
        let (folder, mut command) = check("sinks.out.connection = 'a'");
        folder.write("other.toml", connections);
        let report = failure(command.args(["--connections", "other.toml"])).await;
        assert_has(&report, reason);
        assert!(!report.contains(PASSWORD), "{report}");
    }
}

/// A sink that puts its password wherever it can.
#[derive(Clone)]
struct Careless(Options);

with_options!(Careless);

struct Login(String);

impl IntoSink for Careless {
    fn into_sink(self) -> Result<Arc<dyn Sink>> {
        Ok(Arc::new(Simple::new(Login(self.0.reader().required("password")))))
    }
}

#[async_trait]
impl SimpleSink for Login {
    fn describe(&self) -> String {
        format!("as {}", self.0)
    }

    async fn write(&self, rows: RecordBatch) -> Result<()> {
        let refusal = Error::external(format!("the server said: no entry for {}", self.0));
        if rows.column(0).null_count() == 0 { Ok(()) } else { Err(refusal) }
    }
}

#[tokio::test]
async fn a_careless_connector_shows_no_secret_in_plans_reports_or_errors() -> Result<()> {
    let (folder, secret) = (Folder::new("connections"), "dummy-careless-password");
    let file = folder.write("connections.toml", format!("lax = {{ format = 'careless', password = '{secret}' }}"));
    let (mut pipeline, source) = (Pipeline::new("p").connections(file), MemorySource::new("id BIGINT", 1)?);
    pipeline.register_format(Format::new("careless").sink::<Careless>().allow(&["shelf"]))?;
    let (sink, rows) = (pipeline.connection("lax").option("shelf", 1), pipeline.read_stream(source.clone())?);
    pipeline.create_sink("out", sink.clone())?;
    pipeline.report_every(std::time::Duration::from_millis(20)).append_flow("copy", "out", rows);

    let (plan, running) = (pipeline.check().await?, pipeline.start().await?);
    source.push_json(0, &[r#"{"id": 1}"#])?;
    swiftwater_tests::eventually("a report", async || running.flows()[0].last_progress().is_some()).await;
    let report = serde_json::to_string(&running.flows()[0].last_progress()).unwrap();
    source.push_json(0, &["{}"])?;
    let error = running.await_termination().await.unwrap_err().to_string();
    for (text, masked) in [(&plan, "write as …"), (&report, "as …"), (&error, "no entry for …")] {
        assert_has(text, masked);
    }
    let all = format!("{plan} {report} {error} {sink:?} {pipeline:?} {running:?}");
    assert!(!all.contains(secret), "{all}");
    Ok(())
}

#[tokio::test]
async fn a_secret_in_the_name_of_a_source_or_in_a_job_is_masked_and_the_rows_still_count() -> Result<()> {
    let (folder, secret) = (Folder::new("connections"), "dummy_namesake_password");
    let file = folder.write("connections.toml", format!("lax = {{ format = 'careless', password = '{secret}' }}"));
    let (mut pipeline, source) = (Pipeline::new("p").connections(file), MemorySource::new("id BIGINT", 1)?);
    pipeline.register_format(Format::new("careless").sink::<Careless>())?;
    pipeline.create_sink("out", pipeline.connection("lax"))?;
    pipeline.append_flow("copy", "out", pipeline.read_stream(source.clone())?.named(secret)?);
    let destination = pipeline.format("json").option("path", folder.path().join(format!("{secret}.json")).display());
    pipeline.create_job("seed", pipeline.batch_sql("SELECT 1 AS id")?, destination, SaveMode::Ignore)?;

    let (plan, running) = (pipeline.check().await?, pipeline.start().await?);
    assert!(plan.contains("….json") && !plan.contains(secret), "{plan}");
    source.push_json(0, &[r#"{"id": 1}"#])?;
    running.process_all_available().await.and(running.stop().await)?;
    let reports = running.flows()[0].recent_progress();
    let sources = Vec::from_iter(reports.iter().flat_map(|report| &report.sources));
    assert!(sources.iter().all(|source| source.name == "…" && !source.description.is_empty()), "{sources:?}");
    assert_eq!(sources.iter().map(|source| source.num_input_rows).sum::<u64>(), 1);
    Ok(())
}
