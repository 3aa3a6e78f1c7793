//! What cannot run is refused before it starts, with the reason.

use std::time::Duration;

use super::*;

async fn assert_refused(pipeline: Result<Pipeline>, reason: &str) {
    let error = match pipeline {
        Ok(pipeline) => pipeline.check().await.expect_err(reason),
        Err(error) => error,
    };
    assert!(error.to_string().contains(reason), "expected `{reason}` in: {error}");
}

#[tokio::test]
async fn queries_that_would_be_wrong_or_unbounded_are_refused() {
    let by = |key: &str| format!("SELECT count(*) AS n FROM a GROUP BY {key}");
    let over = |call: &str, frame: &str| format!("SELECT {call} OVER (PARTITION BY k ORDER BY {frame}) AS n FROM a");
    let join = |on: &str| format!("SELECT a.k FROM a JOIN b ON a.k = b.k AND {on}");
    let range = "ts RANGE INTERVAL '1 minute' PRECEDING";
    let cases = [
        (by("window(ts, '1 day', '1 second')"), "more than 2000"),
        (by("window(ts, '1s', '2s')"), "cannot slide"),
        (by("window(ts, '0s')"), "longer than zero"),
        (by("window(ts, '1 month')"), "no fixed length"),
        (by("window(t, '1s')"), "takes a timestamp"),
        (by("session_window(ts, v)"), "must be a constant"),
        (by("window(ts, '1s'), window(ts, '2s')"), "only one window"),
        (by("window(ts + INTERVAL '1 hour', '1s')"), "has no watermark"),
        (by("window(ts, '1s')").replace("FROM a", "FROM plain"), "`ts` has no watermark"),
        (
            by("window(ts, '1s')").replace("FROM a", "FROM (SELECT ts FROM a UNION ALL SELECT ts FROM plain)"),
            "no watermark",
        ),
        ("SELECT window(ts, '2s', '1s') AS w FROM a".to_owned(), "only be keys"),
        (over("count(*)", "ts"), "a fixed time"),
        (over("count(*)", "ts ROWS 3 PRECEDING"), "a fixed time"),
        (over("lag(v)", range), "only aggregates"),
        (over("median(v)", range), "would grow"),
        (over("sum(DISTINCT v)", range), "would grow"),
        (over("count(*)", range).replace("FROM a", "FROM plain"), "has no watermark"),
        (join("b.ts >= a.ts"), "kept for ever"),
        (join("b.ts > a.ts AND b.ts < a.ts"), "no two rows"),
        ("SELECT DISTINCT ON (k) WITHIN WATERMARK k FROM plain".to_owned(), "one event-time column"),
        ("SELECT DISTINCT ON (k) k, v FROM a ORDER BY k, v".to_owned(), "ORDER BY"),
    ];
    for (query, reason) in cases {
        assert_refused(sql(Mode::Append, &query), reason).await;
    }
}

#[tokio::test]
async fn settings_that_cannot_work_are_refused() {
    type Step = fn(Stream) -> Result<Stream>;
    let steps: [(Step, _); 4] = [
        (|a| a.with_watermark("ts", "1s"), "second watermark"),
        (|a| a.repartition(2)?.with_watermark("ts", "1s"), "have been mixed"),
        (|a| a.with_watermark("t", "1s"), "not TIMESTAMP"),
        (|a| a.with_watermark("ts", Watermark::delay("1s").idle_timeout("soon")), "not a duration"),
    ];
    for (step, reason) in steps {
        assert_refused(build(Mode::Update, |pipeline| step(pipeline.sql("FROM a")?), |_| {}), reason).await;
    }
    let set_ttl = |flow: &mut Flow| _ = flow.state_ttl(Duration::from_secs(1));
    assert_refused(build(Mode::Update, |pipeline| pipeline.sql("FROM a"), set_ttl), "no effect").await;
}
