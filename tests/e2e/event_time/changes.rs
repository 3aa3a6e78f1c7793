//! Which edits to a query its saved state survives.

use swiftwater::ErrorKind;

use super::*;

/// A query, edits that keep its state, and edits that are refused. An edit is a text and its replacement.
type Case = (&'static str, &'static [(&'static str, &'static str)], &'static [(&'static str, &'static str)]);

const CASES: [Case; 6] = [
    (
        "SELECT k, count(*) AS n FROM a WHERE v > 0 GROUP BY k, window(ts, '10 seconds')",
        &[("v > 0", "t > 1"), ("k, count", "window.end, count"), ("'10 seconds'", "INTERVAL '10 seconds', '10s'")],
        &[("10 seconds", "20 seconds"), ("seconds'", "seconds', '5s'"), ("BY k,", "BY k, v,"), ("count(*)", "sum(v)")],
    ),
    ("SELECT count(*) AS n FROM a GROUP BY session_window(ts, '5s')", &[("AS n", "AS m")], &[("5s", "6s")]),
    (
        "SELECT k, sum(v) OVER (PARTITION BY k ORDER BY ts RANGE INTERVAL '1 minute' PRECEDING) AS n FROM a",
        &[("SELECT k", "SELECT t, v"), ("FROM a", "FROM a WHERE t > 0")],
        &[("1 minute", "2 minutes"), ("BY k", "BY t")],
    ),
    (
        "SELECT DISTINCT ON (k) WITHIN WATERMARK k FROM a",
        &[("k FROM", "v, t FROM")],
        &[("WITHIN WATERMARK", ""), ("(k)", "(v)")],
    ),
    (
        "SELECT a.k FROM a JOIN b ON a.k = b.k AND b.ts BETWEEN a.ts AND a.ts + INTERVAL '1 minute' WHERE a.v > 0",
        &[("SELECT a.k", "SELECT b.v, a.t"), ("a.v > 0", "b.t <> a.v"), ("a.k = b.k", "b.k = a.k")],
        &[("1 minute", "1 hour"), ("a.k = b.k", "a.k = b.v"), ("JOIN", "LEFT JOIN")],
    ),
    (
        "SELECT sum(a.v) AS n FROM a JOIN b ON a.k = b.k AND a.ts = b.ts GROUP BY window(a.ts, '1 minute')",
        &[],
        &[("a JOIN b", "b JOIN a"), ("sum(a.v)", "sum(b.v)")],
    ),
];

#[tokio::test]
async fn state_survives_what_it_can_serve_and_nothing_else() -> Result<()> {
    for (query, served, refused) in CASES {
        let mut test = TestRun::start(sql(Mode::Append, query)?).await?;
        test.push("a", events([(1, 1, 1)])).await?;
        for (old, new) in refused {
            let error = test.restart_with(sql(Mode::Append, &query.replace(old, new))?).await.expect_err(new);
            assert_eq!(error.kind(), ErrorKind::Checkpoint, "{error}");
        }
        for (old, new) in served {
            test.restart_with(sql(Mode::Append, &query.replace(old, new))?).await?;
            assert_eq!(last_state(&mut test).await.num_rows_total, 1, "{new}");
        }
    }
    Ok(())
}

#[tokio::test]
async fn windows_that_were_never_written_are_not_lost_to_another_output_mode() -> Result<()> {
    let query = "SELECT count(*) AS n FROM a GROUP BY window(ts, '10 seconds')";
    let mut test = TestRun::start(sql(Mode::Append, query)?).await?;
    test.push("a", events([(1, 1, 1)])).await?;
    let error = test.restart_with(sql(Mode::Update, query)?).await.unwrap_err();
    assert!(error.to_string().contains("written as each closes"), "{error}");
    Ok(())
}
