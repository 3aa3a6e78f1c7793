//! Streaming tables, and the order of flows.

use super::*;

#[tokio::test]
async fn a_triggered_run_fills_each_table_after_those_that_it_reads() -> Result<()> {
    let (shop, out) = (Shop::new(&[(1, 5), (2, 7)]), MemorySink::new());
    let mut pipeline = shop.bare_pipeline();
    pipeline.create_empty_streaming_table("sales", "item BIGINT, n BIGINT, note STRING")?;
    pipeline.create_materialized_view("totals", pipeline.sql(TOTALS)?)?;
    pipeline.create_sink("out", out.clone())?;
    pipeline.append_flow("shares", "out", pipeline.sql("SELECT n, total FROM sales JOIN totals USING (item)")?);
    // The writers come last, and neither has the table's columns in their order.
    pipeline.append_flow("plain", "sales", pipeline.sql("SELECT n, item FROM orders")?);
    pipeline.append_flow("gifts", "sales", pipeline.sql("SELECT 'gift' AS note, item, 1 AS n FROM orders")?);

    shop.drain(&pipeline).await?;
    assert_eq!(rows(&pipeline, "sales").await, ["1|1|gift", "1|5|NULL", "2|1|gift", "2|7|NULL"]);
    assert_eq!(rows(&pipeline, "totals").await, ["1|6", "2|8"]);
    let mut shares = lines(&out.batches());
    shares.sort();
    assert_eq!(shares, ["1|6", "1|8", "5|6", "7|8"]);

    shop.order(&[(1, 10)]);
    shop.drain(&pipeline).await?;
    assert_eq!(rows(&pipeline, "totals").await, ["1|17", "2|8"]);
    Ok(())
}

#[tokio::test]
async fn a_continuous_run_carries_each_row_through_every_table() -> Result<()> {
    let shop = Shop::new(&[(1, 5)]);
    let pipeline =
        shop.pipeline(&[("totals", TOTALS), ("best", "SELECT item FROM totals ORDER BY total DESC LIMIT 1")]);
    let running = pipeline.start().await?;
    for (order, best) in [((2, 3), "1"), ((2, 4), "2"), ((1, 9), "1")] {
        shop.order(&[order]);
        running.process_all_available().await?;
        assert_eq!(rows(&pipeline, "best").await, [best]);
    }
    running.stop().await
}

#[tokio::test]
async fn a_table_whose_input_failed_is_not_updated() -> Result<()> {
    let shop = Shop::new(&[(1, 0)]);
    let mut pipeline = shop.bare_pipeline();
    pipeline.create_streaming_table("sales", pipeline.sql("SELECT item, 10 / n AS n FROM orders")?)?;
    pipeline.create_materialized_view("totals", pipeline.sql(TOTALS)?)?;
    assert_refused(shop.drain(&pipeline).await, "flow `totals`: not run, since flow `sales` failed");
    Ok(())
}

#[tokio::test]
async fn a_flow_that_would_spoil_a_table_is_refused_before_anything_is_written() -> Result<()> {
    let shop = Shop::new(&[(1, 5)]);
    for (name, target, sql, phrase) in [
        ("f", "sales", "FROM copy", "there is a cycle: `sales` reads `copy`, which reads `sales`"),
        ("f", "sales", "SELECT item, sum(n) AS n FROM orders GROUP BY item", "make it a materialized view"),
        ("f", "sales", "SELECT item AS itme FROM orders", "table `sales`: it has no column `itme`"),
        ("f", "sales", "SELECT n / 2.5 AS n FROM orders", "column `n` is BIGINT, which cannot hold DOUBLE"),
        ("f", "totals", "SELECT item, n AS total FROM orders", "holds only its own query's rows"),
        ("tables", "sales", "FROM orders", "overlaps the pipeline's tables"),
    ] {
        let mut pipeline = shop.pipeline(&[("totals", TOTALS)]);
        pipeline.create_streaming_table("copy", pipeline.sql("FROM sales")?)?;
        pipeline.append_flow(name, target, pipeline.sql(sql)?);
        assert_refused(pipeline.check().await, phrase);
        assert_refused(pipeline.start().await, phrase);
    }
    assert!(!shop.folder.path().join("tables").exists());

    let mut pipeline = shop.pipeline(&[]);
    assert_refused(pipeline.create_empty_streaming_table("../x", "n INT"), "cannot be that of a table");
    assert_refused(pipeline.create_empty_streaming_table("SALES", "n INT"), "already a table named `sales`");
    assert_refused(Pipeline::new("p").create_empty_streaming_table("t", "n INT"), "kept in `storage`");
    Ok(())
}
