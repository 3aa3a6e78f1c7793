//! Rows that Postgres will not take.

use rand::distr::{Alphanumeric, SampleString};
use rand::prelude::*;

use super::*;

const NOTES: &str = "id BIGINT, note STRING";
const DEAD: &str = "SELECT source_offset FROM dead ORDER BY 1";

async fn notes(key: &str) -> Job {
    let job = Job::new(NOTES, &format!("CREATE TABLE t (id bigint {key}, note text CHECK (note <> 'bad'))")).await;
    let note = |id| match id {
        123 => "ab\0cd",
        400 => "bad",
        _ => "fine",
    };
    job.push((0..500).map(|id| json!({"id": id, "note": note(id)})));
    job
}

#[tokio::test]
async fn refused_rows_are_set_aside_and_the_rest_of_their_batch_is_stored() {
    for (key, delivery) in ["PRIMARY KEY", ""].into_iter().flat_map(|key| DELIVERIES.map(|delivery| (key, delivery))) {
        let job = Job { dead_letters: true, ..notes(key).await };
        job.drain(job.sink().delivery(delivery).batch_size(300)).await;
        job.assert_each_id_once(498).await;
        let dead = job.database.rows("SELECT source_offset, row_values, reason FROM dead ORDER BY 1").await;
        assert_eq!(dead.len(), 2);
        assert!(dead[0].starts_with(r#"123|{"id":123,"note":"ab\u0000cd"}|column `note`: "#), "{}", dead[0]);
        assert!(dead[1].starts_with("400|") && dead[1].contains("t_note_check"), "{}", dead[1]);
    }
}

#[tokio::test]
async fn by_default_the_first_refused_row_stops_the_flow_and_is_never_passed() {
    for delivery in DELIVERIES {
        let job = notes("PRIMARY KEY").await;
        for _ in 0..2 {
            assert_fails(job.try_drain(job.sink().delivery(delivery)).await, "offset 123: column `note`");
        }
        let job = Job { tune: |flow| _ = flow.on_bad_row(OnBadRow::Skip), ..job };
        job.drain(job.sink().delivery(delivery)).await;
        job.assert_each_id_once(498).await;
    }
}

#[tokio::test]
async fn when_a_keys_last_row_is_refused_the_one_before_it_is_stored() {
    for delivery in DELIVERIES {
        let job = Job::new(NUMBERS, "CREATE TABLE t (id bigint PRIMARY KEY, n smallint)").await;
        let job = Job { dead_letters: true, ..job };
        job.push_pairs([(1, 1), (2, 1), (1, 2), (1, 70_000), (2, 2), (1, 80_000)]);
        job.drain(job.sink().delivery(delivery)).await;
        assert_eq!(job.table().await, ["1|2", "2|2"]);
        assert_eq!(job.database.rows(DEAD).await, ["3", "5"]);
    }
}

#[tokio::test]
async fn every_kind_of_bad_value_is_refused_and_none_is_cut_short() {
    let schema = "k STRING, n BIGINT, price DOUBLE, mood STRING, token STRING, doc STRING, short STRING, code STRING, \
        codes ARRAY<STRING>, grid ARRAY<ARRAY<INT>>, parent INT";
    let setup = "CREATE TYPE mood AS ENUM ('glad'); CREATE DOMAIN code AS varchar(3) CHECK (VALUE <> 'no');
        CREATE TABLE parents (id int PRIMARY KEY);
        CREATE TABLE t (k text PRIMARY KEY, n int NOT NULL, price numeric(3, 1), mood mood, token uuid, doc jsonb,
            short varchar(3), code code, codes code[], grid int[], parent int REFERENCES parents INITIALLY DEFERRED)
            PARTITION BY RANGE (k);
        CREATE TABLE part PARTITION OF t FOR VALUES FROM ('') TO ('~')";
    let huge_key = Alphanumeric.sample_string(&mut StdRng::seed_from_u64(1), 4000);
    let cases = [
        ("k", json!(null), "23514"),
        ("k", json!("~ has no partition"), "23514"),
        ("k", json!(huge_key), "54000"),
        ("n", json!(null), "23502"),
        ("n", json!(1_i64 << 31), "22003"),
        ("price", json!(100), "22003"),
        ("mood", json!("cross"), "22P02"),
        ("token", json!("not a uuid"), "22P02"),
        ("doc", json!("{"), "22P02"),
        ("doc", json!(r#""\u0000""#), "22P05"),
        ("short", json!("abcd"), "22001"),
        ("code", json!("abcd"), "22001"),
        ("code", json!("no"), "23514"),
        ("codes", json!(["abcd"]), "22001"),
        ("grid", json!([[1, 2], [3]]), "22P02"),
        ("parent", json!(9), "23503"),
    ];
    for delivery in DELIVERIES {
        let job = Job { dead_letters: true, ..Job::new(schema, setup).await };
        job.push(cases.iter().enumerate().flat_map(|(index, (column, value, _))| {
            let mut bad = json!({"k": format!("bad {index}"), "n": 1});
            bad[column] = value.clone();
            [bad, json!({"k": format!("good {index}"), "n": 1})]
        }));
        job.drain(job.sink().delivery(delivery)).await;
        assert_eq!(job.value("SELECT count(*), bool_and(k LIKE 'good%') FROM t").await, format!("{}|t", cases.len()));
        let codes = r"SELECT substring(reason FROM 'SQLSTATE (\w+)') FROM dead ORDER BY source_offset";
        assert_eq!(job.database.rows(codes).await, cases.each_ref().map(|case| case.2));
    }
}

#[tokio::test]
async fn an_error_that_a_trigger_raises_is_noticed_and_no_progress_passes_its_row() {
    let setup = "CREATE TABLE t (id bigint, n bigint);
        CREATE FUNCTION guard() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''not this one''; END';
        CREATE CONSTRAINT TRIGGER guard AFTER INSERT ON t INITIALLY DEFERRED
            FOR EACH ROW WHEN (new.id = 79) EXECUTE FUNCTION guard()";
    for (delivery, stored) in DELIVERIES.into_iter().zip([79, 0]) {
        let job = Job::new(NUMBERS, setup).await;
        job.push_ids(0..100);
        assert_fails(job.try_drain(job.sink().delivery(delivery).batch_size(10)).await, "offset 79: not this one");
        job.assert_each_id_once(stored).await;
        job.database.execute("DROP TRIGGER guard ON t; TRUNCATE t").await;
        job.drain(job.sink().delivery(delivery)).await;
        job.assert_each_id_once(100).await;
    }
}

#[tokio::test]
async fn a_table_that_changes_under_the_flow_stops_it_and_sets_no_row_aside() {
    let job = Job { dead_letters: true, ..Job::new(NUMBERS, "").await };
    let running = job.start(job.sink().upsert_key(["id"])).await;
    job.database.execute("ALTER TABLE t DROP n").await;
    job.push_ids(0..5);
    assert_fails(running.await_termination().await, r#"column "n" of relation "t" does not exist"#);
    assert_eq!(job.value(DEAD).await, "");
}
