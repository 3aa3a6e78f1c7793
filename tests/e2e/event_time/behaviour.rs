//! Single behaviours that the models do not reach.

use std::process::Command;
use std::time::Duration;

use serde_json::json;
use swiftwater_tests::{Process, Record, kafka};

use super::*;

const OVER: &str = "OVER (PARTITION BY k ORDER BY ts RANGE INTERVAL '10 seconds' PRECEDING)";

#[tokio::test]
async fn a_filter_does_not_hide_rows_from_the_watermark_and_closed_windows_leave_the_state() -> Result<()> {
    let counts = |pipeline: &Pipeline| {
        let windows = pipeline.sql("FROM a")?.filter("v > 0")?.group_by(["window(ts, INTERVAL '10 seconds')", "k"]);
        windows.count()?.select(["k", "to_unixtime(window.end) AS e", "count"])
    };
    let mut test = TestRun::start(build(Mode::Append, counts, |_| {})?).await?;
    test.push("a", events([(1, 1, 1), (1, 9, 1), (2, 14, 0)])).await?;
    test.push("a", [json!({"k": 1, "v": 1})]).await?;
    assert!(output(&mut test, "k").is_empty());
    test.push("a", events([(2, 15, 0), (1, 9, 1)])).await?;
    assert_eq!(output(&mut test, "k e count"), [row([1, 10, 2])]);
    let state = last_state(&mut test).await;
    assert_eq!((state.num_rows_total, state.num_rows_removed, state.num_rows_dropped_by_watermark), (0, 1, 2));
    assert_eq!(dead_steps(&mut test), ["late"; 2], "one has no time, and one a closed window");
    Ok(())
}

#[tokio::test]
async fn windows_chain_in_both_modes() -> Result<()> {
    let inner = "SELECT window, k, count(*) AS n FROM a GROUP BY k, window(ts, '10 seconds')";
    for (mode, time) in [(Mode::Append, "window"), (Mode::Update, "window_time(window)")] {
        let query = format!("SELECT {EDGES}, max(n) AS most FROM ({inner}) GROUP BY window({time}, '30 seconds')");
        let mut test = TestRun::options().parallelism(2).keyed("out", ["s"]).start(sql(mode, &query)?).await?;
        test.push("a", events([(1, 1, 0), (2, 2, 0), (1, 21, 0), (1, 22, 0), (1, 29, 0), (1, 35, 0)])).await?;
        assert_eq!(output(&mut test, "s e most"), [row([0, 30, 3])]);
        assert!(dead_steps(&mut test).is_empty());
    }
    Ok(())
}

#[tokio::test]
async fn a_group_by_of_earlier_windows_closes_with_them() -> Result<()> {
    let cases = [
        (Mode::Append, "window(ts, '10s')", vec![row([0, 10, 2])]),
        (Mode::Update, "window(ts, '10s', '5s')", vec![row([-5, 5, 2]), row([0, 10, 2])]),
        (Mode::Append, "session_window(ts, '5s')", vec![row([1, 6, 2])]),
    ];
    for (mode, key, expected) in cases {
        let inner = format!("SELECT {key} AS window, count(*) AS n FROM a GROUP BY k, {key}");
        let query = format!("SELECT {EDGES}, max(n) AS most FROM ({inner}) GROUP BY window");
        let mut test = TestRun::options().parallelism(2).keyed("out", ["s"]).start(sql(mode, &query)?).await?;
        test.push("a", events([(1, 1, 0), (2, 1, 0), (2, 1, 0), (3, 99, 0)])).await?;
        assert_eq!((output(&mut test, "s e most"), dead_steps(&mut test)), (expected, vec![]), "{key}");
        let state = test.state().await?;
        assert_eq!(state.flows[0].operators.iter().map(|operator| operator.keys).sum::<usize>(), 1);
    }
    Ok(())
}

#[tokio::test]
async fn windows_of_two_streams_join_on_their_times() -> Result<()> {
    let counts =
        |name| format!("(SELECT window_time(window) AS ts, count(*) AS n FROM {name} GROUP BY window(ts, '10s'))");
    let query = format!("SELECT x.n, y.n AS m FROM {} x JOIN {} y ON x.ts = y.ts", counts("a"), counts("b"));
    let mut test = TestRun::start(sql(Mode::Append, &query)?).await?;
    test.push("a", events([(1, 1, 0), (1, 11, 0), (1, 99, 0)])).await?;
    test.push("b", events([(1, 2, 0), (1, 3, 0), (1, 99, 0)])).await?;
    assert_eq!(output(&mut test, "n m"), [row([1, 2])]);
    Ok(())
}

#[tokio::test]
async fn rows_that_a_join_held_are_not_late_for_the_window_after_it() -> Result<()> {
    let query = format!(
        "SELECT {EDGES}, count(*) AS n FROM a LEFT JOIN b ON a.k = b.k AND b.ts >= a.ts \
         AND b.ts < a.ts + INTERVAL '1 minute' GROUP BY window(a.ts, '10 seconds')"
    );
    let mut test = TestRun::start(sql(Mode::Append, &query)?).await?;
    for (a, b) in [([(1, 1, 0), (2, 2, 0)], (9, 40, 0)), ([(8, 40, 0), (8, 50, 0)], (1, 50, 0))] {
        test.push("a", events(a)).await?;
        test.push("b", events([b])).await?;
    }
    test.push("a", events([(7, 80, 0)])).await?;
    test.push("b", events([(6, 80, 0)])).await?;
    assert_eq!((output(&mut test, "s n"), dead_steps(&mut test)), (vec![row([0, 2])], vec![]));
    Ok(())
}

#[tokio::test]
async fn rows_that_a_second_join_held_are_not_late_by_the_time_that_it_does_not_bound() -> Result<()> {
    let query = format!(
        "SELECT {EDGES}, count(*) AS n FROM a JOIN b ON a.k = b.k AND b.ts BETWEEN a.ts AND a.ts + INTERVAL '1 minute' \
         LEFT JOIN a c ON c.v = b.k AND c.ts BETWEEN b.ts AND b.ts + INTERVAL '1 minute' \
         GROUP BY window(a.ts, '10 seconds')"
    );
    let mut test = TestRun::start(sql(Mode::Append, &query)?).await?;
    for (a, b) in [((1, 0, 0), (1, 60, 0)), ((2, 150, 0), (3, 150, 0)), ((2, 300, 0), (3, 300, 0))] {
        test.push("a", events([a])).await?;
        test.push("b", events([b])).await?;
    }
    assert_eq!((output(&mut test, "s n"), dead_steps(&mut test)), (vec![row([0, 1])], vec![]));
    Ok(())
}

#[tokio::test]
async fn a_row_that_overflows_is_rejected_and_opens_stretches_and_merges_nothing() -> Result<()> {
    let edges = EDGES.replace("window", "session_window");
    let query = format!("SELECT {edges}, count(*) AS n, sum(v) AS total FROM a GROUP BY session_window(ts, '2s')");
    let mut test = TestRun::start(sql(Mode::Append, &query)?).await?;
    test.push("a", events([(1, 0, i64::MAX), (1, 1, 1), (1, 4, 1), (1, 2, 0), (1, 99, 0)])).await?;
    assert_eq!(output(&mut test, "s e n total"), [row([0, 2, 1, i64::MAX]), row([4, 6, 1, 1])]);
    assert_eq!(dead_steps(&mut test), ["operator", "operator"]);

    let mut test =
        TestRun::start(sql(Mode::Append, &format!("SELECT count(*) {OVER} n, sum(v) {OVER} s FROM a"))?).await?;
    test.push("a", events([(1, 0, i64::MAX), (1, 1, 1), (1, 2, -1)])).await?;
    assert_eq!(output(&mut test, "n s"), [row([1, i64::MAX]), row([2, i64::MAX - 1])]);
    Ok(())
}

#[tokio::test]
async fn a_pair_that_fails_the_condition_with_an_error_rejects_the_row_that_came_second() -> Result<()> {
    let query = "SELECT a.v, b.v AS w FROM a, b WHERE a.k = b.k AND a.ts = b.ts AND a.v / b.v > 0";
    let mut test = TestRun::start(sql(Mode::Append, query)?).await?;
    test.push("a", events([(1, 0, 6)])).await?;
    test.push("b", events([(1, 0, 2), (1, 0, 0), (1, 0, 3)])).await?;
    test.push("a", events([(1, 0, 2)])).await?;
    assert_eq!(output(&mut test, "v w"), [row([2, 2]), row([6, 2]), row([6, 3])]);
    assert_eq!(dead_steps(&mut test), ["operator"]);
    Ok(())
}

#[tokio::test]
async fn a_huge_float_that_has_left_the_range_leaves_no_trace() -> Result<()> {
    let sums = |pipeline: &Pipeline| {
        let events = pipeline.sql("FROM a")?.with_column("x", "CAST(v AS DOUBLE)")?;
        events.select([format!("sum(x) {OVER} AS s"), format!("avg(x) {OVER} AS m"), format!("var_pop(x) {OVER} AS d")])
    };
    let mut test = TestRun::start(build(Mode::Append, sums, |_| {})?).await?;
    test.push("a", events([(1, 0, i64::MAX), (1, 5, 1), (1, 11, 2)])).await?;
    assert_eq!(test.output_json("out")?[2], json!({"s": 3.0, "m": 1.5, "d": 0.25}));
    Ok(())
}

#[tokio::test]
async fn the_watermark_frees_the_state_of_every_operator() -> Result<()> {
    let steps: [fn(Stream, Stream) -> Result<Stream>; 4] = [
        |a, _| a.drop_duplicates_within_watermark(["k"]),
        |a, _| a.drop_duplicates(["k", "ts"]),
        |a, _| a.with_column("n", format!("count(*) {OVER}")),
        |a, b| a.alias("l")?.join(b.alias("r")?, "l.k = r.k AND l.ts = r.ts")?.select(["l.k"]),
    ];
    for step in steps {
        let query = |pipeline: &Pipeline| step(pipeline.sql("FROM a")?, pipeline.sql("FROM a")?);
        let mut test = TestRun::start(build(Mode::Append, query, |_| {})?).await?;
        test.push("a", (0..3000).map(|k| Event { k, t: 0, v: None })).await?;
        test.restart().await?;
        test.push("a", events([(-1, 100, 0)])).await?;
        test.restart().await?;
        assert_eq!(last_state(&mut test).await.num_rows_total, 1);
    }
    Ok(())
}

fn totals(ttl: Option<u64>) -> Result<Pipeline> {
    let query = |pipeline: &Pipeline| pipeline.sql("SELECT k, count(*) AS n FROM a GROUP BY k");
    build(Mode::Update, query, |flow| _ = ttl.map(|ttl| flow.state_ttl(Duration::from_secs(ttl))))
}

#[tokio::test]
async fn restarts_do_not_extend_a_ttl_that_was_added_later() -> Result<()> {
    let mut test = TestRun::start(totals(None)?).await?;
    test.push("a", (0..3000).map(|k| Event { k, t: 0, v: None })).await?;
    for _ in 0..2 {
        test.restart_with(totals(Some(10))?).await?;
        test.advance(Duration::from_secs(6)).await?;
    }
    assert_eq!(last_state(&mut test).await.num_rows_total, 0);
    Ok(())
}

#[tokio::test]
async fn a_rejected_row_does_not_extend_a_ttl() -> Result<()> {
    let query = |pipeline: &Pipeline| pipeline.sql("SELECT k, sum(v) AS total FROM a GROUP BY k");
    let sums =
        build(Mode::Update, query, |flow| _ = flow.state_ttl(Duration::from_secs(10)).on_bad_row(OnBadRow::Skip));
    let mut test = TestRun::options().keyed("out", ["k"]).start(sums?).await?;
    test.push("a", events([(1, 0, 5), (2, 0, 5)])).await?;
    test.advance(Duration::from_secs(6)).await?;
    test.push("a", events([(1, 0, i64::MAX), (2, 0, 5)])).await?;
    test.advance(Duration::from_secs(6)).await?;
    test.push("a", events([(1, 0, 1), (2, 0, 1)])).await?;
    assert_eq!(output(&mut test, "k total"), [row([1, 1]), row([2, 11])]);
    Ok(())
}

#[tokio::test]
async fn a_ttl_forgets_quiet_groups_and_can_be_added_and_removed() -> Result<()> {
    let mut test = TestRun::options().keyed("out", ["k"]).start(totals(None)?).await?;
    test.push("a", events([(1, 0, 0), (2, 0, 0), (3, 0, 0)])).await?;
    test.restart_with(totals(Some(10))?).await?;
    test.advance(Duration::from_secs(9)).await?;
    test.push("a", events([(1, 0, 0), (3, 0, 0)])).await?;
    test.advance(Duration::from_secs(1)).await?;
    test.rescale(2).await?;
    test.push("a", events([(1, 0, 0), (2, 0, 0)])).await?;
    test.advance(Duration::from_secs(9)).await?;
    test.restart_with(totals(None)?).await?;
    test.push("a", events([(1, 0, 0), (2, 0, 0), (3, 0, 0)])).await?;
    assert_eq!(output(&mut test, "k n"), [row([1, 4]), row([2, 2]), row([3, 1])]);
    Ok(())
}

#[tokio::test]
async fn a_pipeline_file_drops_duplicates_and_counts_windows() {
    let (kafka, folder) = (kafka().await, tempfile::tempdir().unwrap());
    let (input, counts) = (kafka.topic(1).await, kafka.topic(1).await);
    let message = |(id, second)| format!(r#"{{"id": {id}, "ts": "2026-01-01T00:00:{second:02}Z"}}"#);
    kafka.produce(&input, [(1, 1), (1, 2), (2, 3), (3, 20)].map(message).map(Record::new)).await;
    let connector = format!("format = 'kafka'\nkafka.bootstrap.servers = '{}'\nvalueFormat = 'json'", kafka.brokers());
    let file = format!(
        "[sources.clicks]\n{connector}\nsubscribe = '{input}'\nstartingOffsets = 'earliest'\n\
         schema = 'id BIGINT, ts TIMESTAMP'\n\
         watermark = {{ column = 'ts', delay = '5s', idleTimeout = '1 minute', futureLimit = '1 hour' }}\n\
         [sinks.counts]\n{connector}\ntopic = '{counts}'\n\
         [flows.count]\ntarget = 'counts'\noutputMode = 'append'\n\
         sql = '''SELECT window.start, count(*) AS n FROM (SELECT DISTINCT ON (id) WITHIN WATERMARK * FROM clicks) \
         GROUP BY window(ts, '10 seconds')'''\n"
    );
    let path = folder.path().join("clicks.toml");
    std::fs::write(&path, file).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_swiftwater-under-test"));
    Process::run(command.args(["run", "--available-now"]).arg(path)).await;
    let rows: Vec<_> = kafka.records(&counts).await.iter().map(Record::json).collect();
    assert_eq!(rows, [json!({"start": "2026-01-01T00:00:00.000Z", "n": 2})]);
}
