//! Finding a Lakebase database and logging in to it.

use swiftwater_tests::Proxy;
use wiremock::ResponseTemplate;

use super::workspace::{CLIENT_ID, CLIENT_SECRET, CREDENTIALS, PERSON, TOKEN, Workspace};
use super::*;

#[tokio::test]
async fn every_way_of_naming_a_table_and_of_logging_in_reaches_it() {
    let workspace = Workspace::start().await;
    let job = &workspace.job;
    workspace.interrupt("/.well-known/databricks-config", 1, ResponseTemplate::new(404)).await;
    let without_discovery =
        workspace.as_robot(workspace.endpoint("shop.production")).option("databricks.workspace_id", 42);
    let sinks = [
        (without_discovery, CLIENT_ID),
        (workspace.as_robot(workspace.endpoint("shop.production.primary")), CLIENT_ID),
        (workspace.as_person(workspace.endpoint("shop.production")), PERSON),
        (workspace.as_person(workspace.endpoint("shop.production")).user(CLIENT_ID), CLIENT_ID),
        (workspace.as_person(Lakebase::catalog_table("my-shop.public.t")), PERSON),
        (workspace.as_robot(Lakebase::catalog_table("older.public.t")), CLIENT_ID),
    ];
    for (id, (sink, role)) in (0..).zip(sinks) {
        job.push_pairs([(id, 0)]);
        job.drain(sink).await;
        assert_eq!(job.value(&format!("SELECT writer FROM t WHERE id = {id}")).await, role);
    }
    assert_eq!(workspace.calls_to(CREDENTIALS).await, 5, "one credential serves all of a sink's connections");
}

#[tokio::test]
async fn to_table_writes_through_the_catalog_and_names_the_host_in_the_handshake() -> Result<()> {
    let workspace = Workspace::start().await;
    let (job, proxy) = (&workspace.job, Proxy::start(workspace.server.port()));
    // Under TLS, only the server name indication shows the host's name to the network.
    proxy.lose_reply_to(b"localhost");
    job.push_pairs([(1, 1), (1, 2)]);
    let mut pipeline = Pipeline::new("p").storage(job.storage.path());
    let stream = pipeline.read_stream(job.source.clone())?;
    stream.to_table_with(&mut pipeline, "my-shop.public.t", |sink| workspace.as_person(sink).port(proxy.port()))?;
    pipeline.start_with(DRAIN).await?.await_termination().await?;
    assert_eq!(job.table().await, [format!("1|2|{PERSON}")]);
    assert!(!proxy.is_armed());
    Ok(())
}

#[tokio::test]
async fn mistakes_are_explained_and_show_no_secret() {
    let workspace = Workspace::start().await;
    let person = |endpoint| workspace.as_person(workspace.endpoint(endpoint));
    let robot = workspace.as_robot(workspace.endpoint("shop.production"));
    for (sink, expected) in [
        (person("shop"), "is not `project.branch`"),
        (person("shop.staging"), "RESOURCE_DOES_NOT_EXIST"),
        (person("shop.empty"), "has 0 read-write endpoints"),
        (person("shop.production.replica"), "is read-only"),
        (person("shop.production.off"), "is disabled"),
        (person("shop.production").token("dummy-revoked"), "401 Unauthorized"),
        (person("shop.production").user("nobody"), "password authentication failed"),
        (person("shop.production").option("sslrootcert", "system"), "UnknownIssuer"),
        // The pooled host is one that the certificate does not name.
        (person("shop.production").option("pooled", true), "not valid for name \"127.0.0.1\""),
        (workspace.as_person(Lakebase::catalog_table("main.public.t")), "registered as the catalog `main`"),
        (robot.service_principal(CLIENT_ID, "dummy-revoked"), "invalid_client"),
    ] {
        let error = workspace.job.check(sink).await.unwrap_err().to_string();
        assert!(error.contains(expected), "expected `{expected}` in: {error}");
        assert!(
            [TOKEN, CLIENT_SECRET, "dummy-revoked", "dummy-credential"].iter().all(|secret| !error.contains(secret))
        );
    }

    let barred =
        ResponseTemplate::new(302).insert_header("location", "/login.html?error=private-link-validation-error");
    workspace.interrupt(CREDENTIALS, 1, barred).await;
    assert_fails(workspace.job.check(person("shop.production")).await, "from this network");
}

#[tokio::test]
async fn a_busy_workspace_is_asked_again_and_a_broken_one_is_not() {
    let workspace = Workspace::start().await;
    let sink = || workspace.as_robot(workspace.endpoint("shop.production"));
    let busy = |status| ResponseTemplate::new(status).insert_header("retry-after", "0");
    workspace.interrupt(CREDENTIALS, 3, busy(429)).await;
    workspace.interrupt("/oidc/v1/token", 2, busy(503)).await;
    workspace.job.check(sink()).await.unwrap();
    assert_eq!((workspace.calls_to(CREDENTIALS).await, workspace.calls_to("/oidc/v1/token").await), (4, 3));

    workspace.interrupt(CREDENTIALS, 1, ResponseTemplate::new(500).set_body_string("<html>oops</html>")).await;
    assert_fails(workspace.job.check(sink()).await, "500 Internal Server Error");

    workspace.interrupt(CREDENTIALS, u64::MAX, busy(429)).await;
    assert_fails(workspace.job.check(sink().retry_timeout(Duration::ZERO)).await, "429 Too Many Requests");
}

#[tokio::test]
async fn credentials_are_renewed_before_they_expire_and_again_when_they_are_refused() {
    let workspace = Workspace::start().await;
    let job = &workspace.job;
    for (round, life_seconds, logins_refused) in [(0, 30, false), (1, 3600, true)] {
        workspace.state.lock().life_seconds = life_seconds;
        let running = job.start(workspace.as_robot(workspace.endpoint("shop.production"))).await;
        for id in round * 3..round * 3 + 3 {
            job.push_pairs([(id, 0)]);
            running.process_all_available().await.unwrap();
            workspace.state.lock().access_token.push('+');
            workspace.rotate_password().await;
        }
        running.stop().await.unwrap();
        job.assert_each_id_once(round * 3 + 3).await;
        assert_eq!(workspace.server.log().contains("password authentication failed"), logins_refused);
    }
}

#[tokio::test]
async fn the_feed_finds_the_endpoint_and_replicates_as_a_password_role() -> Result<()> {
    let (workspace, lake) = (Workspace::start().await, Folder::new("lake"));
    let database = &workspace.job.database;
    let setup = "CREATE ROLE reader LOGIN REPLICATION PASSWORD 'dummy-reader'; GRANT SELECT ON t TO reader;
                 ALTER TABLE t REPLICA IDENTITY FULL; INSERT INTO t VALUES (1, 1)";
    database.execute(setup).await;
    let feed = Feed::endpoint("shop.production")
        .database(database.name())
        .option("databricks.host", workspace.api.uri())
        .option("databricks.token", TOKEN)
        .option("databricks.auth_type", "pat")
        .option("databricks.config_file", lake.path().join("none").display())
        .option("port", workspace.server.port())
        .option("sslrootcert", workspace.server.ca_file().display())
        .flush_interval(Duration::from_millis(50))
        .schema("public")
        .to(lake.path());
    assert!(feed.start().await.is_err_and(|error| error.message().contains("only to a role with a password")));
    let running = feed.replication_login("reader", "dummy-reader").start().await?;
    running.process_all_available().await?;
    assert_eq!(database.rows("SELECT usename FROM pg_stat_replication WHERE state <> 'startup'").await, ["reader"]);
    assert!(lake.path().join("lb_t_history/_delta_log").exists());
    running.stop().await
}
