//! Each operator against a plain sequential model, across random batches, checkpoints, restarts and rescales.

use std::collections::{BTreeMap, BTreeSet};

use rand::prelude::*;

use super::*;

const SEEDS: std::ops::Range<u64> = 0..3;
const VALUES: &str = "count(*) AS n, sum(v) AS total, min(v) AS low, count(DISTINCT v) AS kinds, bit_or(v) AS bits";
const WINDOW_COLUMNS: &str = "k s e n total low kinds bits";

/// Events with the watermark that each meets. Some are out of order and some late. The last closes everything.
struct History(Vec<(Event, i64)>);

impl History {
    fn new(seed: u64) -> Self {
        let (mut random, mut now, mut watermark) = (StdRng::seed_from_u64(seed), -20, i64::MIN);
        let mut event = |_| {
            now += random.random_range(0..3);
            let t = now - if random.random_bool(0.1) { random.random_range(0..25) } else { random.random_range(0..6) };
            Event { k: random.random_range(0..3), t, v: random.random_bool(0.9).then(|| random.random_range(1..9)) }
        };
        let mut events: Vec<_> = (0..250).map(&mut event).collect();
        events.push(Event { k: 99, t: 10_000, v: Some(1) });
        let meet = |event: Event| {
            let met = watermark;
            watermark = watermark.max(event.t - DELAY);
            (event, met)
        };
        Self(events.into_iter().map(meet).collect())
    }

    fn on_time(&self) -> Vec<Event> {
        self.0.iter().filter(|(event, watermark)| event.t >= *watermark).map(|&(event, _)| event).collect()
    }

    fn late(&self) -> usize {
        self.0.len() - self.on_time().len()
    }
}

/// Gives the histories to `a` and `b`, and returns the output and the number of late rows.
async fn play(pipeline: Pipeline, key: &[&str], histories: &[&History], seed: u64, columns: &str) -> (Vec<Row>, usize) {
    let mut random = StdRng::seed_from_u64(seed);
    let options = TestRun::options().parallelism(2);
    let options = if key.is_empty() { options } else { options.keyed("out", key.iter().copied()) };
    let mut test = options.start(pipeline).await.unwrap();
    let mut left: Vec<_> = histories.iter().map(|history| &history.0[..]).collect();
    while left.iter().any(|events| !events.is_empty()) {
        let side = random.random_range(0..left.len());
        let size = [1, 3, 20, 70].choose(&mut random).map_or(1, |&size| left[side].len().min(size));
        let batch = left[side].split_off(..size).unwrap();
        if !batch.is_empty() {
            test.push(["a", "b"][side], batch.iter().map(|(event, _)| event)).await.unwrap();
        }
        if random.random_bool(0.3) {
            test.rescale(random.random_range(1..=3)).await.unwrap();
        }
    }
    let steps = dead_steps(&mut test);
    assert!(steps.iter().all(|step| step == "late"), "{steps:?}");
    (output(&mut test, columns), steps.len())
}

/// The [`VALUES`] of some events, after `key`.
fn summary(key: [i64; 3], events: &[Event]) -> Row {
    let values = || events.iter().filter_map(|event| event.v);
    let kinds = values().collect::<BTreeSet<_>>().len();
    let (total, bits) = (values().reduce(|sum, v| sum + v), values().reduce(|bits, v| bits | v));
    [row(key), vec![Some(events.len() as i64), total, values().min(), Some(kinds as i64), bits]].concat()
}

async fn check_windows(query: &str, history: &History, seed: u64, windows: Vec<Row>, late: usize) {
    let updated = play(sql(Mode::Update, query).unwrap(), &["k", "s", "e"], &[history], seed, WINDOW_COLUMNS).await;
    assert_eq!(updated, (sorted(windows.clone()), late), "updates of {query}, seed {seed}");
    let closed = sorted(windows.into_iter().filter(|window| window[0] != Some(99)).collect());
    let appended = play(sql(Mode::Append, query).unwrap(), &[], &[history], seed, WINDOW_COLUMNS).await;
    assert_eq!(appended, (closed, late), "final rows of {query}, seed {seed}");
}

#[tokio::test]
async fn tumbling_and_sliding_windows_match_the_model() {
    for (seed, (size, slide, offset)) in SEEDS.zip([(10, 10, 0), (9, 3, 1), (7, 4, -2)]) {
        let (history, mut windows, mut late) = (History::new(seed), BTreeMap::<_, Vec<_>>::new(), 0);
        for &(event, watermark) in &history.0 {
            let is_open = |start: &i64| (start - offset) % slide == 0 && start + size > watermark;
            let starts: Vec<_> = (event.t - size + 1..=event.t).filter(is_open).collect();
            late += usize::from(starts.is_empty());
            starts.iter().for_each(|&start| windows.entry([event.k, start, start + size]).or_default().push(event));
        }
        let query =
            format!("SELECT k, {EDGES}, {VALUES} FROM a GROUP BY k, window(ts, '{size}s', '{slide}s', '{offset}s')");
        let windows = windows.iter().map(|(&key, events)| summary(key, events)).collect();
        check_windows(&query, &history, seed, windows, late).await;
    }
}

#[tokio::test]
async fn sessions_match_the_model_and_leave_no_row_of_one_that_merged() {
    for (seed, gap) in SEEDS.zip([1, 2, 4]) {
        let history = History::new(seed);
        let mut events = history.on_time();
        events.sort_by_key(|event| (event.k, event.t));
        let sessions = events.chunk_by(|one, next| one.k == next.k && next.t <= one.t + gap);
        let sessions =
            sessions.map(|events| summary([events[0].k, events[0].t, events[events.len() - 1].t + gap], events));
        let edges = EDGES.replace("window", "session_window");
        let query = format!("SELECT k, {edges}, {VALUES} FROM a GROUP BY session_window(ts, '{gap} seconds'), k");
        check_windows(&query, &history, seed, sessions.collect(), history.late()).await;
    }
}

#[tokio::test]
async fn over_answers_each_row_from_those_that_have_arrived() {
    for (seed, range) in SEEDS.zip([0, 7, 60]) {
        let history = History::new(seed);
        let events = history.on_time();
        let answer = |(index, row): (usize, &Event)| {
            let mut seen = events[..=index].to_vec();
            seen.retain(|other| other.k == row.k && (row.t - range..=row.t).contains(&other.t));
            summary([row.k, row.t, 0], &seen)
        };
        let query = format!(
            "SELECT k, t AS s, 0 AS e, {} FROM a \
             WINDOW w AS (PARTITION BY k ORDER BY ts RANGE INTERVAL '{range} seconds' PRECEDING)",
            VALUES.replace(" AS", " OVER w AS")
        );
        let found = play(sql(Mode::Append, &query).unwrap(), &[], &[&history], seed, WINDOW_COLUMNS).await;
        assert_eq!(found, (sorted(events.iter().enumerate().map(answer).collect()), history.late()), "seed {seed}");
    }
}

#[tokio::test]
async fn duplicates_are_dropped_as_in_the_model() {
    for (seed, on) in SEEDS.zip(["(k, v)", "(k, v) WITHIN WATERMARK", "(k, v, ts)"]) {
        let (history, mut firsts, mut kept) = (History::new(seed), BTreeMap::new(), Vec::new());
        let forgets = on.contains("ts") || on.contains("WITHIN");
        for &(Event { k, t, v }, watermark) in history.0.iter().filter(|(event, mark)| !forgets || event.t >= *mark) {
            let key = (k, v, on.contains("ts").then_some(t));
            if firsts.get(&key).is_none_or(|first| on.contains("WITHIN") && first + DELAY < watermark) {
                firsts.insert(key, t);
                kept.push(vec![Some(k), Some(t), v]);
            }
        }
        let pipeline = sql(Mode::Append, &format!("SELECT DISTINCT ON {on} k, t, v FROM a")).unwrap();
        let late = if forgets { history.late() } else { Default::default() };
        assert_eq!(play(pipeline, &[], &[&history], seed, "k t v").await, (sorted(kept), late), "{on}");
    }
}

#[tokio::test]
async fn joins_of_streams_match_the_model() {
    for (seed, (kind, from, to)) in SEEDS.zip([("INNER", -3, 4), ("LEFT", 1, 3), ("FULL", -2, 0)]) {
        let (left, right) = (History::new(seed), History::new(seed + 10));
        let matches = |a: &Event, b: &Event| {
            a.k == b.k && (from..=to).contains(&(b.t - a.t)) && a.v.zip(b.v).is_some_and(|(a, b)| a <= b)
        };
        let pair = |a: Option<&Event>, b: Option<&Event>| {
            vec![a.map(|a| a.k), a.map(|a| a.t), b.map(|b| b.t), b.and_then(|b| b.v)]
        };
        let (lefts, rights, mut rows) = (left.on_time(), right.on_time(), Vec::new());
        for a in &lefts {
            rows.extend(rights.iter().filter(|b| matches(a, b)).map(|b| pair(Some(a), Some(b))));
            if kind != "INNER" && a.k != 99 && !rights.iter().any(|b| matches(a, b)) {
                rows.push(pair(Some(a), None));
            }
        }
        let alone = rights.iter().filter(|b| kind == "FULL" && b.k != 99 && !lefts.iter().any(|a| matches(a, b)));
        rows.extend(alone.map(|b| pair(None, Some(b))));
        let query = format!(
            "SELECT a.k, a.t, b.t AS u, b.v FROM a {kind} JOIN b ON a.k = b.k AND a.v <= b.v \
             AND b.ts BETWEEN a.ts + INTERVAL '{from} seconds' AND a.ts + INTERVAL '{to} seconds'"
        );
        let found = play(sql(Mode::Append, &query).unwrap(), &[], &[&left, &right], seed, "k t u v").await;
        assert_eq!(found, (sorted(rows), left.late() + right.late()), "{kind}");
    }
}
