//! Random scripts through a handler and through a plain model, across batch sizes, checkpoints and rescales.

mod plain;
mod script;

use plain::Model;
use rand::prelude::*;
use script::Kind::*;
use script::{Kind, Op, Row, SCHEMA, Script, Seen};
use swiftwater_tests::Folder;

use super::*;

const TIMELESS: [Kind; 16] = [
    Set, Add, Unset, Push, Push, Push, KeepLast, RetainList, Insert, Insert, Increase, Increase, Remove, RetainMap,
    ClearAll, Fail,
];

struct Rows {
    random: StdRng,
    kinds: Vec<Kind>,
    keys: i32,
    next_id: i64,
}

impl Rows {
    fn new(seed: u64, more_kinds: &[Kind]) -> Self {
        let kinds = [&TIMELESS, more_kinds].concat();
        Self { random: StdRng::seed_from_u64(seed), kinds, keys: [3, 40, 400][seed as usize % 3], next_id: 0 }
    }

    /// Event time moves a second every ten rows, and rows are up to four seconds out of order.
    fn batch(&mut self) -> Vec<Row> {
        let Self { random, kinds, keys, next_id } = self;
        let size = *[1, 2, 7, 30, 150].choose(random).unwrap();
        let row = |_| {
            *next_id += 1;
            let (key, at) = (random.random_range(0..*keys), 1000 + *next_id / 10 - random.random_range(0..5));
            let ops = (0..random.random_range(0..4))
                .map(|_| Op { kind: *kinds.choose(random).unwrap(), n: random.random_range(0..6) });
            Row { id: *next_id, key, at: Timestamp::from_secs(at), ops: ops.collect() }
        };
        (0..size).map(row).collect()
    }
}

async fn follow_the_model(seed: u64, pipeline: Pipeline, mut rows: Rows, mut model: Model) -> Result<()> {
    let mut test = TestRun::options().clock(model.now).start(pipeline).await?;
    let mut dead_letters = 0;
    for step in 0..40 {
        match rows.random.random_range(0..10) {
            0 => test.rescale(rows.random.random_range(1..6)).await?,
            1..=4 => {
                let by = Duration::from_millis(rows.random.random_range(1..10) * 500);
                model.advance(by);
                test.advance(by).await?;
            }
            _ => {
                let batch = rows.batch();
                model.push(&batch);
                test.push("source", batch).await?;
            }
        }
        let (mut found, mut expected) = (test.output::<Seen>("out")?, std::mem::take(&mut model.seen));
        found.sort_by_key(|seen| seen.key);
        expected.sort_by_key(|seen| seen.key);
        found
            .iter()
            .zip(&expected)
            .for_each(|(found, expected)| assert_eq!(found, expected, "seed {seed}, step {step}"));
        dead_letters += reasons(&mut test).len();
        assert_eq!((found.len(), dead_letters), (expected.len(), model.dead_letters), "seed {seed}, step {step}");
    }
    model.advance(seconds(100));
    test.advance(seconds(100)).await?;
    model.advance(seconds(100));
    test.advance(seconds(100)).await?;
    assert_eq!(last_state(&mut test).await.num_rows_total, model.key_count() as u64, "seed {seed}");
    Ok(())
}

#[tokio::test]
async fn state_ttls_timers_and_errors_follow_the_model() -> Result<()> {
    for seed in 0..6 {
        let has_ttls = seed != 1;
        let handler = Script::<false> { has_ttls, ..Script::default() };
        let pipeline = pipeline_of(SCHEMA, |rows| rows.group_by(["key"]).transform_with_state(handler))?;
        let rows = Rows::new(seed, &[SetTimer, SetTimer, CancelFirstTimer]);
        follow_the_model(seed, pipeline, rows, Model::new(has_ttls, None, Timestamp::from_secs(5000))).await?;
    }
    Ok(())
}

#[tokio::test]
async fn late_rows_and_both_kinds_of_timer_follow_the_model() -> Result<()> {
    for seed in 10..16 {
        let (handler, delay) = (Script::<true> { has_ttls: true, ..Script::default() }, seconds(2));
        let pipeline = pipeline_of(SCHEMA, |rows| {
            rows.with_watermark("at", delay)?.group_by(["key"]).transform_with_state(handler)
        })?;
        let rows = Rows::new(seed, &[SetTimer, SetEventTimer, SetEventTimer, CancelFirstTimer]);
        follow_the_model(seed, pipeline, rows, Model::new(true, Some(delay), Timestamp::from_secs(5000))).await?;
    }
    Ok(())
}

#[tokio::test]
async fn state_and_timers_on_disk_follow_the_model() -> Result<()> {
    for seed in 20..23 {
        let (handler, delay) = (Script::<true> { has_ttls: true, ..Script::default() }, seconds(2));
        let pipeline = pipeline_within(1, SCHEMA, |rows| {
            rows.with_watermark("at", delay)?.group_by(["key"]).transform_with_state(handler)
        })?;
        let rows = Rows::new(seed, &[SetTimer, SetEventTimer, SetEventTimer, CancelFirstTimer]);
        follow_the_model(seed, pipeline, rows, Model::new(true, Some(delay), Timestamp::from_secs(5000))).await?;
    }
    Ok(())
}

#[tokio::test]
async fn each_row_affects_state_once_across_crashes_with_checkpoints_under_way() -> Result<()> {
    for seed in 0..3 {
        let (mut rows, mut model) = (Rows::new(seed, &[]), Model::default());
        let batches: Vec<_> = (0..60).map(|_| rows.batch()).collect();
        batches.iter().for_each(|batch| model.push(batch));
        let crashes = Script::<false>::default().crashes;
        crashes.lock().extend((0..5).map(|_| rows.random.random_range(1..=rows.next_id)));

        let (folder, source, sink) = (Folder::new("model"), MemorySource::new(SCHEMA, 1)?, MemorySink::new());
        let mut batches = batches.into_iter();
        loop {
            let mut pipeline = Pipeline::new("test").storage(folder.path());
            let handler = Script::<false> { has_ttls: false, crashes: crashes.clone() };
            let seen = pipeline.read_stream(source.clone())?.group_by(["key"]).transform_with_state(handler)?;
            pipeline.create_sink("out", sink.clone())?;
            let flow = pipeline.append_flow("flow", "out", seen).on_bad_row(OnBadRow::Skip);
            flow.interval(Duration::from_millis(1)).parallelism(rows.random.random_range(1..5));
            let running = pipeline.start().await?;
            while running.flows()[0].is_active()
                && let Some(batch) = batches.next()
            {
                let objects: Vec<_> = batch.iter().map(|row| serde_json::to_string(row).unwrap()).collect();
                source.push_json(0, &Vec::from_iter(objects.iter().map(String::as_str)))?;
                // Spreads the rows over many epochs.
                tokio::time::sleep(Duration::from_millis(2)).await;
            }
            match running.process_all_available().await {
                Ok(()) => break running.stop().await?,
                Err(error) => assert_mentions(error, &["told to crash"]),
            }
        }
        // A replayed row is written again, and must be the same again.
        let summary = |row: serde_json::Value| (row["cause"].to_string(), format!("{} {}", row["value"], row["list"]));
        let found: std::collections::BTreeSet<_> = sink.json_rows().into_iter().map(summary).collect();
        let expected = model.seen.iter().map(|seen| summary(serde_json::to_value(seen).unwrap())).collect();
        assert_eq!(found.symmetric_difference(&expected).next(), None, "seed {seed}");
    }
    Ok(())
}
