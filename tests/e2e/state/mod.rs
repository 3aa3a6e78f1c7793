//! Looking at saved state, and which changes to a pipeline it survives.

mod changes;
mod command;
mod disk;
mod formats;
mod reading;
mod spilling;
mod tables;

use std::time::Duration;

use serde::{Deserialize, Serialize};
use swiftwater::Result;
use swiftwater::arrow::util::display::array_value_to_string;
use swiftwater::prelude::*;
use swiftwater::state::SavedState;
use swiftwater::testing::{TestRun, json};

use crate::cli::assert_has;

/// A query over `events` with each kind of operator that SQL can ask for, and the name of its first table.
const QUERIES: [(&str, &str); 7] = [
    (
        "aggregate_1",
        "SELECT k, count(*) AS n, sum(v) AS s, count(DISTINCT v) AS d, median(v) AS m FROM events GROUP BY k",
    ),
    ("distinct_1", "SELECT DISTINCT k FROM events"),
    ("distinct_1", "SELECT DISTINCT ON (k) WITHIN WATERMARK k, v FROM events"),
    ("window_1", "SELECT k, sum(v) AS s FROM events GROUP BY k, window(ts, '20 seconds', '10 seconds')"),
    ("window_1", "SELECT k, max(v) AS most FROM events GROUP BY k, session_window(ts, '5 seconds')"),
    (
        "over_1",
        "SELECT count(*) OVER (PARTITION BY k ORDER BY ts RANGE INTERVAL '1 minute' PRECEDING) AS n, \
         var_pop(v) OVER (PARTITION BY k ORDER BY ts RANGE INTERVAL '1 minute' PRECEDING) AS spread, \
         sum(v) OVER (PARTITION BY k ORDER BY ts RANGE INTERVAL '2 seconds' PRECEDING) AS s FROM events",
    ),
    (
        "join_1_left",
        "SELECT e.k FROM events e JOIN events f ON e.k = f.k AND f.ts BETWEEN e.ts + INTERVAL '1 second' \
         AND e.ts + INTERVAL '10 seconds'",
    ),
];

/// What a release of the test pipeline may change.
#[derive(Clone, Copy)]
struct Release {
    /// `None` for a handler.
    query: Option<&'static str>,
    source: &'static str,
    delay: &'static str,
    filter: &'static str,
    flow: &'static str,
    sink: &'static str,
}

impl Release {
    fn of(query: Option<&'static str>) -> Self {
        Self { query, source: "input", delay: "1 minute", filter: "v > 0", flow: "flow", sink: "out" }
    }

    fn pipeline(self) -> Result<Pipeline> {
        self.pipeline_with(Ok)
    }

    fn pipeline_with(self, last_step: impl FnOnce(Stream) -> Result<Stream>) -> Result<Pipeline> {
        let mut pipeline = Pipeline::new("test");
        let input = pipeline.read_stream(MemorySource::new("k STRING, v BIGINT, ts TIMESTAMP", 1)?)?;
        pipeline.create_view(self.source, input.with_watermark("ts", self.delay)?)?;
        let events = pipeline.sql(format!("SELECT * FROM {} WHERE {}", self.source, self.filter))?;
        pipeline.create_view("events", events.clone())?;
        let stream = match self.query {
            Some(query) => pipeline.sql(query)?,
            None => events.group_by(["k"]).transform_with_state(Remember)?,
        };
        pipeline.create_sink(self.sink, MemorySink::new())?;
        pipeline.update_flow(self.flow, self.sink, last_step(stream)?);
        Ok(pipeline)
    }
}

fn every_kind() -> impl Iterator<Item = (&'static str, Release)> {
    let of_sql = QUERIES.into_iter().map(|(name, query)| (name, Release::of(Some(query))));
    of_sql.chain([("handler_1_sizes", Release::of(None))])
}

/// Starts at the clock's zero, with three rows whose times are in its first seconds.
async fn fed(pipeline: Pipeline) -> Result<TestRun> {
    let mut test = TestRun::options().clock(Timestamp::from_secs(0)).start(pipeline).await?;
    let rows = [("x", 1, 1), ("x", 3, 4), ("y", 5, 12)].map(|(k, v, ts)| json!({"k": k, "v": v, "ts": ts}));
    test.push("input", rows).await?;
    Ok(test)
}

/// The names of the columns, and then the rows in sorted order. Times are given as minutes and seconds.
async fn rows(state: &SavedState, query: &str) -> Result<Vec<String>> {
    let table = state.sql(query).await?;
    let names: Vec<_> = table.schema().fields().iter().map(|field| field.name().clone()).collect();
    let mut lines = Vec::new();
    for batch in table.collect().await? {
        lines.extend((0..batch.num_rows()).map(|row| {
            let cells: Vec<_> = batch.columns().iter().map(|cell| array_value_to_string(cell, row).unwrap()).collect();
            cells.join(" ").replace("1970-01-01T00:", "").replace('Z', "")
        }));
    }
    lines.sort();
    lines.insert(0, names.join(" "));
    Ok(lines)
}

async fn table(test: &TestRun, name: &str) -> Result<Vec<String>> {
    rows(&test.state().await?, &format!("SELECT * FROM {name}")).await
}

/// Keeps its rows in every kind of variable, and sets both kinds of timer.
struct Remember;

#[derive(Clone, Serialize, Deserialize)]
struct Event {
    v: i64,
    ts: Timestamp,
}

#[derive(Serialize, Deserialize)]
enum Size {
    Small,
    Large { by: i64 },
}

impl Handler for Remember {
    type Key = String;
    type Input = Event;
    type Output = Event;
    type State = (ValueState<Event>, ListState<i64>, MapState<i64, Size>);

    const EVENT_TIME: Option<&str> = Some("ts");

    fn state(&self) -> Self::State {
        (ValueState::new("last"), ListState::new("all").ttl(Duration::from_secs(30)), MapState::new("sizes"))
    }

    fn on_row(&self, event: Event, (last, all, sizes): &mut Self::State, cx: &mut Context<Self>) -> Outcome {
        all.push(event.v);
        sizes.insert(event.v, if event.v < 3 { Size::Small } else { Size::Large { by: event.v - 2 } });
        cx.cancel_timers();
        cx.set_event_timer(event.ts);
        cx.set_timer_in(Duration::from_secs(20));
        last.set(event);
        Ok(())
    }
}
