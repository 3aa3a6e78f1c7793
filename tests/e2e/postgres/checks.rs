//! Mistakes that are found before any row moves.

use swiftwater_tests::{free_port, unique};

use super::*;

#[tokio::test]
async fn checking_creates_nothing_and_shows_no_password() {
    let job = Job::new(NUMBERS, "").await;
    let sink = job.sink().table("fresh.t").password("hunter2");
    assert!(!format!("{sink:?}").contains("hunter2"));
    let plan = job.check(sink).await.unwrap();
    assert!(plan.contains("fresh.t") && !plan.contains("hunter2"), "{plan}");
    let created = "SELECT nspname FROM pg_namespace WHERE nspname = 'fresh' \
        UNION ALL SELECT tablename FROM pg_tables WHERE schemaname = 'public'";
    assert_eq!(job.value(created).await, "");
}

#[tokio::test]
async fn a_table_that_cannot_take_the_stream_is_refused() {
    let job = Job::new(NUMBERS, "").await;
    for (table, key, expected) in [
        ("(id bigint, nn bigint)", None, "no column `n`"),
        ("(id bigint, n bigint, tier int NOT NULL)", None, "`tier` is NOT NULL"),
        ("(id bigint, n uuid)", None, "column `n`: BIGINT cannot be stored as uuid"),
        ("(id bigint, n bigint)", Some("id"), "has no primary key"),
        ("(id bigint PRIMARY KEY, n bigint)", Some("id,n"), "is not the primary key, (id)"),
        ("(id bigint, n bigint, PRIMARY KEY (id, n))", Some("id"), "is not the primary key, (id, n)"),
        ("(id bigint PRIMARY KEY, n bigint)", Some("idd"), "did you mean `id`?"),
        ("(id bigint PRIMARY KEY DEFERRABLE, n bigint)", None, "deferrable"),
        ("(id bigint, n bigint, k bigint GENERATED ALWAYS AS (id) STORED PRIMARY KEY)", None, "generated column `k`"),
    ] {
        job.database.execute(&format!("DROP TABLE IF EXISTS t; CREATE TABLE t {table}")).await;
        let sink = key.into_iter().fold(job.sink(), |sink, key| sink.option("upsertkey", key));
        assert_fails(job.check(sink).await, expected);
    }
    job.database.execute("CREATE VIEW v AS SELECT id, n FROM t; CREATE TABLE ints (id int, n int)").await;
    assert_fails(job.check(job.sink().table("v")).await, "not a table");
    let job = job.query("SELECT id, n / 2.0 AS n FROM input");
    assert_fails(job.check(job.sink().table("ints")).await, "cannot be stored as integer");
}

#[tokio::test]
async fn a_stream_that_cannot_make_a_table_is_refused() {
    let mut job = Job::new(NUMBERS, "").await;
    let long_name = format!("SELECT id, n AS \"{}\" FROM input", "é".repeat(32));
    for (query, version, expected) in [
        (&*long_name, "id", "longer than Postgres' 63 bytes"),
        ("SELECT id, n AS xmin FROM input", "id", "a column named `xmin`"),
        ("SELECT [id] AS id FROM input", "id", "cannot be part of the key"),
        ("SELECT id, 'v1' AS version FROM input", "version", "cannot be the version"),
    ] {
        job = job.query(query);
        assert_fails(job.check(job.sink().upsert_key(["id"]).version_column(version)).await, expected);
    }
    assert_fails(job.check(job.sink().version_column("id")).await, "needs a key");
}

#[tokio::test]
async fn missing_privileges_are_named() {
    let role = unique("role");
    let setup = format!(
        "CREATE ROLE {role} LOGIN; REVOKE CREATE ON SCHEMA public FROM PUBLIC; \
         CREATE TABLE t (id bigint PRIMARY KEY, n bigint)"
    );
    let job = Job::new(NUMBERS, &setup).await;
    let sink = || job.sink().user(&role);
    assert_fails(job.check(sink().table("other")).await, "may not create it");
    assert_fails(job.check(sink()).await, "may not insert");
    job.database.execute(&format!("GRANT INSERT ON t TO {role}")).await;
    assert_fails(job.check(sink()).await, "may not upsert");
    job.database.execute(&format!("GRANT SELECT, UPDATE ON t TO {role}")).await;
    assert_fails(job.check(sink().delivery(Delivery::ExactlyOnce)).await, "needs a commit table");

    job.database.execute(&format!("CREATE SCHEMA own AUTHORIZATION {role}")).await;
    job.push_ids(0..3);
    job.drain(sink().delivery(Delivery::ExactlyOnce).option("commitTable", "own.commits")).await;
    assert_eq!(job.value("SELECT target, (SELECT count(*) FROM t) FROM own.commits").await, "public.t|3");
}

#[tokio::test]
async fn a_server_that_is_not_there_is_reported_with_its_address() {
    let (job, port) = (Job::new(NUMBERS, "").await, free_port());
    let error = job.check(job.sink().port(port).retry_timeout(Duration::ZERO)).await.unwrap_err();
    assert_eq!(error.kind(), swiftwater::ErrorKind::Unavailable);
    assert!(error.message().contains(&format!("127.0.0.1:{port}")), "{error}");
    assert_fails(job.check(job.sink().database("nowhere")).await, r#"database "nowhere" does not exist"#);
}

#[tokio::test]
async fn updates_do_not_get_a_new_table_with_no_key() {
    let mut job = Job::new(NUMBERS, "").await;
    job.push_ids(0..3);
    for (query, expected) in [
        ("SELECT id + 1 AS id, count(*) AS n FROM input GROUP BY input.id", "not all selected as they are"),
        ("SELECT count(*) AS n FROM input GROUP BY id", "not all selected as they are"),
        ("SELECT 1 AS id, count(*) AS n FROM input", "has no GROUP BY"),
    ] {
        job = job.query(query);
        assert_fails(job.check(job.sink()).await, expected);
    }
    job.drain(job.sink().upsert_key(["id"])).await;
    assert_eq!(job.table().await, ["1|3"]);
}

#[tokio::test]
async fn no_table_is_created_beside_one_that_differs_only_in_letter_case() {
    let job = Job::new(NUMBERS, "CREATE TABLE Totals (id bigint, n bigint); CREATE SCHEMA Shop").await;
    for (name, meant) in [("Totals", "public.totals"), ("PUBLIC.totals", "public.totals"), ("Shop.t", "shop.t")] {
        assert_fails(job.check(job.sink().table(name)).await, &format!("did you mean `{meant}`?"));
    }
    job.check(job.sink().table("shop.Totals")).await.unwrap();
}

#[tokio::test]
async fn the_plan_names_the_key_and_says_what_a_replay_does() {
    let mut job = Job::new(NUMBERS, "").await;
    let keyed = job.sink().upsert_key(["id"]);
    let versioned = keyed.clone().version_column("v");
    for (query, sink, expected) in [
        ("SELECT * FROM input", job.sink(), "inserting, exactly once"),
        ("SELECT * FROM input", job.sink(), "writes nothing twice"),
        ("SELECT * FROM input", job.sink().delivery(Delivery::AtLeastOnce), "writes some rows twice"),
        ("SELECT id, n, count(*) AS c FROM input GROUP BY id, n", job.sink(), "upserting on (id, n), at least once"),
        ("SELECT id FROM input", keyed, "ends at the same table."),
        ("SELECT id, n AS v FROM input", versioned.clone(), "table, provided that rows of one key differ in `v`."),
        ("SELECT id, sum(n) AS v FROM input GROUP BY id", versioned.clone(), "provided that `v` never falls"),
        ("SELECT id, n AS v FROM input GROUP BY id, n HAVING count(*) < 3", versioned, "leaves no version behind"),
    ] {
        job = job.query(query);
        let plan = job.check(sink).await.unwrap();
        assert!(plan.contains(expected), "expected `{expected}` in: {plan}");
    }
}
