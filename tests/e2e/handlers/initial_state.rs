//! State that begins as a table.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use swiftwater::arrow::array::{ArrayRef, Int32Array, RecordBatch, StringArray};
use swiftwater::testing::json;
use swiftwater_tests::Folder;

use super::*;

impl InitialState for Totals {
    type Row = Payment;

    fn on_initial_row(&self, row: Payment, total: &mut Self::State, _: &mut Context<Self>) -> Outcome {
        total.update(|total| *total += row.amount);
        Ok(())
    }
}

fn balances(rows: impl IntoIterator<Item = (String, Option<i32>)>) -> RecordBatch {
    let (cards, amounts): (Vec<_>, Vec<_>) = rows.into_iter().unzip();
    let columns: [(_, ArrayRef, _); 2] =
        [("card", Arc::new(StringArray::from(cards)), true), ("amount", Arc::new(Int32Array::from(amounts)), true)];
    RecordBatch::try_from_iter_with_nullable(columns).unwrap()
}

async fn totals_from(pipeline: &Pipeline, source: MemorySource, table: MemoryTable) -> Result<Stream> {
    pipeline.read_stream(source)?.group_by(["card"]).transform_with_initial_state(Totals, pipeline.read(table).await?)
}

async fn seeded_by(table: MemoryTable) -> Result<Pipeline> {
    let mut pipeline = Pipeline::new("test");
    let totals = totals_from(&pipeline, MemorySource::new(PAYMENTS, 1)?, table).await?;
    pipeline.create_sink("out", MemorySink::new())?;
    pipeline.append_flow("flow", "out", totals);
    Ok(pipeline)
}

#[tokio::test]
async fn each_key_begins_with_its_rows_of_the_table_and_only_in_the_first_run() -> Result<()> {
    let cards = || (10..60).map(|card: i32| card.to_string());
    let table = MemoryTable::new([100, 20].map(|amount| balances(cards().map(|card| (card, Some(amount))))));
    let mut test = TestRun::options().parallelism(3).keyed("out", ["card"]).start(seeded_by(table).await?).await?;
    test.push("source", cards().take(25).map(|card| pay(&card, 3))).await?;
    test.rescale(2).await?;
    test.push("source", cards().skip(25).map(|card| pay(&card, 3))).await?;
    assert_eq!(test.output::<Payment>("out")?, Vec::from_iter(cards().map(|card| pay(&card, 123))));
    Ok(())
}

#[tokio::test]
async fn a_crash_before_the_first_checkpoint_neither_loses_nor_repeats_it() -> Result<()> {
    let (folder, source, sink) = (Folder::new("initial"), MemorySource::new(PAYMENTS, 1)?, MemorySink::new());
    let start = async |on_bad_row| {
        let mut pipeline = Pipeline::new("test").storage(folder.path());
        let totals =
            totals_from(&pipeline, source.clone(), MemoryTable::new([balances([("a".into(), Some(100))])])).await?;
        pipeline.create_sink("out", sink.clone())?;
        pipeline.append_flow("flow", "out", totals).interval(seconds(3600)).on_bad_row(on_bad_row);
        pipeline.start().await
    };
    source.push_json(0, &[r#"{"card": "a"}"#, r#"{"card": "a", "amount": 1}"#])?;
    assert!(start(OnBadRow::Fail).await?.await_termination().await.is_err());
    let running = start(OnBadRow::Skip).await?;
    running.process_all_available().await?;
    assert_eq!(sink.json_rows().last(), Some(&json!({"card": "a", "amount": 101})));
    running.stop().await
}

#[tokio::test]
async fn a_table_that_does_not_fit_keeps_the_flow_from_starting() -> Result<()> {
    let rows = balances([("a".into(), Some(1)), ("b".into(), None)]);
    let no_key = seeded_by(MemoryTable::new([rows.project(&[1])?])).await;
    assert_mentions(no_key.unwrap_err(), &["initial state", "`card`"]);
    let null = TestRun::start(seeded_by(MemoryTable::new([rows])).await?).await;
    assert_mentions(null.err().unwrap(), &["initial state", "key (b)", "`amount` is NULL"]);
    Ok(())
}

/// How many [`Dossier`]s are in memory while the table is read, and the most that have been.
static HELD: AtomicI64 = AtomicI64::new(0);
static MOST_HELD: AtomicI64 = AtomicI64::new(0);

#[derive(Serialize, Deserialize)]
struct Dossier(i64, String);

impl Drop for Dossier {
    fn drop(&mut self) {
        HELD.fetch_sub(1, Relaxed);
    }
}

struct Dossiers;

impl Handler for Dossiers {
    type Key = String;
    type Input = Payment;
    type Output = Payment;
    type State = ValueState<Dossier>;

    fn state(&self) -> Self::State {
        ValueState::new("dossier")
    }

    fn on_row(&self, _: Payment, dossier: &mut Self::State, cx: &mut Context<Self>) -> Outcome {
        cx.emit(pay(cx.key(), dossier.get().ok_or("no dossier")?.0));
        Ok(())
    }
}

impl InitialState for Dossiers {
    type Row = Payment;

    fn on_initial_row(&self, row: Payment, dossier: &mut Self::State, _: &mut Context<Self>) -> Outcome {
        dossier.set(Dossier(row.amount, "x".repeat(1000)));
        MOST_HELD.fetch_max(HELD.fetch_add(1, Relaxed) + 1, Relaxed);
        Ok(())
    }
}

/// The keys alone would fit, so what their values point to has to count from the start.
#[tokio::test]
async fn it_moves_to_disk_while_the_table_is_read() -> Result<()> {
    let mut pipeline = Pipeline::new("test");
    let table = pipeline.read(MemoryTable::new([balances((0..8000).map(|card| (card.to_string(), Some(card))))]));
    let table = table.await?;
    let cards = pipeline.read_stream(MemorySource::new(PAYMENTS, 1)?)?.group_by(["card"]);
    let stream = cards.transform_with_initial_state(Dossiers, table)?;
    pipeline.create_sink("out", MemorySink::new())?;
    pipeline.append_flow("flow", "out", stream).state_memory(1_500_000);
    let mut test = TestRun::options().parallelism(1).start(pipeline).await?;
    assert!(MOST_HELD.load(Relaxed) < 4000, "{MOST_HELD:?}");
    for card in [7, 8] {
        test.push("source", [pay(&card.to_string(), 0)]).await?;
        assert_eq!(test.output::<Payment>("out")?, [pay(&card.to_string(), card)]);
        test.rescale(2).await?;
    }
    Ok(())
}
