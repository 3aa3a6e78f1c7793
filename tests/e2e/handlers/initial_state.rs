//! State that begins as a table.

use std::sync::Arc;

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
