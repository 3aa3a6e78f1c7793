//! The user's own code as a sink, fed from memory.

use std::sync::mpsc::channel;

use serde::Deserialize;
use swiftwater::prelude::*;

#[derive(Deserialize)]
struct Row {
    n: u8,
}

/// Runs three pushes of 2, 1 and 2 rows into `sink`. The third row does not fit a [`Row`].
async fn drain_into(sink: Foreach, on_bad_row: OnBadRow) -> swiftwater::Result<()> {
    let source = MemorySource::new("n INT", 1)?;
    for push in [&[r#"{"n":1}"#, r#"{"n":2}"#][..], &[r#"{"n":-3}"#], &[r#"{"n":4}"#, r#"{"n":5}"#]] {
        source.push_json(0, push)?;
    }
    let mut pipeline = Pipeline::new("local");
    pipeline.create_sink("code", sink)?;
    let rows = pipeline.read_stream(source)?;
    pipeline.update_flow("rows", "code", rows).trigger(Trigger::AvailableNow).on_bad_row(on_bad_row);
    pipeline.start().await?.await_termination().await
}

#[tokio::test]
async fn foreach_gets_every_row_that_fits_its_type_in_order() {
    let (sender, seen) = channel();
    drain_into(Foreach::row(move |row: Row| Ok(sender.send(row.n)?)), OnBadRow::Skip).await.unwrap();
    assert_eq!(Vec::from_iter(seen.try_iter()), [1, 2, 4, 5]);

    let error = drain_into(Foreach::row(|_: Row| Ok(())), OnBadRow::Fail).await.unwrap_err();
    assert!(error.message().contains("offset 2: it does not fit"), "{error}");
}

#[tokio::test]
async fn foreach_may_block_because_it_is_off_the_arbiters() {
    let (sender, seen) = channel();
    let sink = Foreach::batch(move |batch| {
        // This panics on a thread that drives asynchronous tasks.
        let rows = tokio::runtime::Handle::current().block_on(async { batch.num_rows() });
        Ok(sender.send(rows)?)
    });
    drain_into(sink, OnBadRow::Fail).await.unwrap();
    assert_eq!(seen.try_iter().sum::<usize>(), 5);
}

#[tokio::test]
async fn an_error_or_a_panic_in_foreach_fails_the_flow_even_when_bad_rows_are_skipped() {
    for (sink, expected) in [
        (Foreach::row(|_: Row| Err("no paper".into())), "offset 0: no paper"),
        (Foreach::batch(|_| panic!("no ink")), "foreach: panicked: no ink"),
    ] {
        let error = drain_into(sink, OnBadRow::Skip).await.unwrap_err();
        assert!(error.message().contains(expected), "{error}");
    }
}
