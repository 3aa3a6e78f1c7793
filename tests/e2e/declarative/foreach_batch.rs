//! Numbered batches for the user's own code.

use super::*;

#[tokio::test]
async fn a_batch_comes_again_with_the_same_id_and_rows_and_is_merged_once() -> Result<()> {
    let shop = Shop::new(&[(1, 5), (2, 7)]);
    let (stock, calls) = (shop.folder.path().join("stock"), Arc::new(Mutex::new(Vec::new())));
    let mut pipeline = shop.bare_pipeline();
    let (merge, seen) = (DeltaMerge::new(&stock, ["item"])?.adding(["n"]), calls.clone());
    pipeline.sql("FROM orders")?.foreach_batch(&mut pipeline, "merge", move |batch| {
        let (merge, seen) = (merge.clone(), seen.clone());
        async move {
            let applied = merge.apply(&batch.rows, &batch.flow_id, batch.id).await?;
            let mut seen = seen.lock();
            seen.push((batch.id, lines(&batch.rows).join(" "), applied));
            if seen.len() == 1 { Err("the line went down".into()) } else { Ok(()) }
        }
    })?;
    assert_refused(shop.drain(&pipeline).await, "the line went down");

    // These rows are there to be read with the first ones, and must not join their batch.
    shop.order(&[(1, 10)]);
    shop.drain(&pipeline).await?;
    shop.drain(&pipeline).await?;
    let (ids, calls): (Vec<_>, Vec<_>) =
        calls.lock().iter().map(|(id, rows, applied)| (*id, format!("{rows}: {applied}"))).unzip();
    assert_eq!(calls, ["1|5 2|7: true", "1|5 2|7: false", "1|10: true"]);
    assert!(ids[0] == ids[1] && ids[1] < ids[2], "{ids:?}");
    assert_eq!(query(&stock, "FROM t ORDER BY item").await, ["1|15", "2|7"]);

    // The ids start again, and must not be taken for replays.
    pipeline.start_with(RunOptions { full_refresh: true, ..DRAIN }).await?.await_termination().await?;
    assert_eq!(query(&stock, "FROM t ORDER BY item").await, ["1|30", "2|14"]);
    Ok(())
}
