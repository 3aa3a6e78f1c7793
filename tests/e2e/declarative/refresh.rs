//! Full refresh.

use super::*;

const COUNTS: &str = "SELECT item, count(*) AS sold FROM orders GROUP BY item";

#[tokio::test]
async fn a_refresh_of_one_table_rebuilds_what_is_made_from_it_and_nothing_else() -> Result<()> {
    let shop = Shop::new(&[(1, 5), (1, 2)]);
    let mut pipeline = shop.pipeline(&[("totals", TOTALS), ("counts", COUNTS)]);
    pipeline.append_flow("more", "sales", pipeline.sql("SELECT item, 100 AS n FROM orders")?);
    let rows_read = || ["sales", "more", "totals", "counts"].map(|flow| shop.rows_read_by(flow));
    shop.drain(&pipeline).await?;

    shop.drain(pipeline.full_refresh_of(["totals"])?).await?;
    assert_eq!(rows_read(), [0, 0, 4, 0]);
    shop.drain(pipeline.full_refresh_of(["sales"])?).await?;
    assert_eq!(rows_read(), [2, 2, 4, 0]);
    shop.drain(&pipeline).await?;
    assert_eq!(rows_read(), [0; 4]);
    pipeline.start_with(RunOptions { full_refresh: true, ..DRAIN }).await?.await_termination().await?;
    assert_eq!(rows_read(), [2, 2, 4, 2]);

    assert_eq!(rows(&pipeline, "sales").await.len(), 4);
    assert_eq!(rows(&pipeline, "totals").await, ["1|207"]);
    assert_refused(pipeline.full_refresh_of(["total"]), "did you mean `totals`?");
    Ok(())
}

#[tokio::test]
async fn an_edited_view_is_refused_until_it_is_refreshed() -> Result<()> {
    let shop = Shop::new(&[(1, 5), (2, 2)]);
    shop.drain(&shop.pipeline(&[("totals", TOTALS)])).await?;
    shop.drain(&shop.pipeline(&[("totals", "select item,\n SUM(n) total from sales group by item")])).await?;

    let filtered = "SELECT item, sum(n) AS total FROM sales WHERE n > 2 GROUP BY item";
    assert_refused(shop.drain(&shop.pipeline(&[("totals", filtered)])).await, "--full-refresh-of totals");

    let retyped = "SELECT item, CAST(sum(n) AS STRING) || '!' AS total FROM sales WHERE n > 2 GROUP BY item";
    let mut pipeline = shop.pipeline(&[("totals", retyped)]);
    shop.drain(pipeline.full_refresh_of(["totals"])?).await?;
    assert_eq!(rows(&pipeline, "totals").await, ["1|5!"]);
    Ok(())
}

#[tokio::test]
async fn a_refresh_deletes_nothing_if_the_pipeline_is_running_or_has_a_mistake() -> Result<()> {
    let (shop, afresh) = (Shop::new(&[(1, 5)]), RunOptions { full_refresh: true, ..DRAIN });
    let mut pipeline = shop.pipeline(&[]);
    let running = pipeline.start().await?;
    running.process_all_available().await?;
    assert_refused(pipeline.start_with(afresh).await, "in use by another running flow");
    running.stop().await?;

    pipeline.append_flow("wrong", "sales", pipeline.sql("SELECT item AS itme FROM orders")?);
    assert_refused(pipeline.start_with(afresh).await, "no column `itme`");
    assert_eq!(rows(&pipeline, "sales").await, ["1|5"]);
    Ok(())
}

#[tokio::test]
async fn a_refresh_that_ended_after_deleting_a_table_is_not_taken_for_a_whole_table() -> Result<()> {
    let shop = Shop::new(&[(1, 5)]);
    let pipeline = shop.pipeline(&[("totals", TOTALS)]);
    shop.drain(&pipeline).await?;
    std::fs::remove_dir_all(shop.folder.path().join("tables/sales")).unwrap();
    assert_refused(shop.drain(&pipeline).await, "--full-refresh");
    Ok(())
}

#[tokio::test]
async fn a_refresh_deletes_nothing_that_the_pipeline_did_not_write() -> Result<()> {
    let (shop, afresh) = (Shop::new(&[(1, 5)]), RunOptions { full_refresh: true, ..DRAIN });
    let pipeline = shop.pipeline(&[]);
    shop.drain(&pipeline).await?;

    let mut other = Pipeline::new("other").storage(shop.folder.path());
    other.create_streaming_table("sales", other.read_stream(shop.orders.clone())?)?;
    assert_refused(other.start_with(afresh).await, "not written by pipeline `other`");

    let notes = shop.folder.write("tables/sales/notes.csv", "mine");
    assert_refused(pipeline.start_with(afresh).await, "holds `notes.csv`");
    assert!(notes.exists());
    assert_eq!(rows(&pipeline, "sales").await, ["1|5"]);
    Ok(())
}

#[tokio::test]
async fn a_refresh_deletes_nothing_if_a_source_cannot_be_read() -> Result<()> {
    let (supplier, shop) = (Shop::new(&[(1, 5)]), Shop::new(&[(2, 7)]));
    supplier.drain(&supplier.pipeline(&[])).await?;
    let mut pipeline = shop.bare_pipeline();
    let supplies = pipeline.read_stream(Delta::new(supplier.folder.path().join("tables/sales")))?;
    pipeline.create_streaming_table("supplies", supplies)?;
    shop.drain(&pipeline).await?;

    supplier.folder.write("tables/sales/_delta_log/00000000000000000000.json", "damaged");
    assert_refused(shop.drain(pipeline.full_refresh_of(["supplies"])?).await, "flow `supplies`");
    assert_eq!(rows(&pipeline, "supplies").await, ["1|5"]);
    Ok(())
}

#[tokio::test]
async fn a_table_keeps_no_rows_or_columns_of_another_kind_of_definition() -> Result<()> {
    let (shop, advice) = (Shop::new(&[(1, 5)]), "--full-refresh-of picked");
    let view = |sql| shop.pipeline(&[("picked", sql)]);
    shop.drain(&view("FROM sales")).await?;

    let mut streaming = shop.pipeline(&[]);
    streaming.create_streaming_table("picked", streaming.sql("FROM sales")?)?;
    assert_refused(shop.drain(&streaming).await, advice);
    let mut recomputed = view("SELECT item, n FROM sales ORDER BY n LIMIT 1");
    assert_refused(shop.drain(&recomputed).await, advice);
    shop.drain(recomputed.full_refresh_of(["picked"])?).await?;

    assert_refused(shop.drain(&view("SELECT item FROM sales ORDER BY n LIMIT 1")).await, advice);
    let wider = view("SELECT item, n, n * 2 AS twice FROM sales ORDER BY n LIMIT 1");
    shop.drain(&wider).await?;
    assert_eq!(rows(&wider, "picked").await, ["1|5|10"]);
    Ok(())
}

#[tokio::test]
async fn an_edit_that_takes_a_column_from_the_other_side_of_a_join_is_noticed() -> Result<()> {
    let shop = Shop::new(&[]);
    let joined = |select: &str, [left, right]: [&str; 2]| -> Result<Pipeline> {
        let mut pipeline = shop.bare_pipeline();
        for name in ["asks", "bids"] {
            let source = pipeline.read_stream(MemorySource::new("item BIGINT, n BIGINT, at TIMESTAMP", 1)?)?;
            pipeline.create_view(name, source.with_watermark("at", "1 second")?)?;
        }
        let sql = format!(
            "SELECT {select} FROM asks {left} JOIN bids {right} ON {left}.item = {right}.item AND {left}.at = {right}.at"
        );
        pipeline.create_materialized_view("trades", pipeline.sql(sql)?)?;
        Ok(pipeline)
    };
    shop.drain(&joined("a.n", ["a", "b"])?).await?;
    joined("x.n", ["x", "y"])?.check().await?;
    assert_refused(joined("b.n", ["a", "b"])?.check().await, "made by another query");
    assert_refused(joined("a.n", ["b", "a"])?.check().await, "made by another query");
    Ok(())
}

#[tokio::test]
async fn a_flow_can_start_again_alone() -> Result<()> {
    let shop = Shop::new(&[(1, 5)]);
    let counting = |sql: &str| -> Result<Pipeline> {
        let mut pipeline = shop.pipeline(&[]);
        pipeline.create_sink("out", MemorySink::new())?;
        pipeline.update_flow("report", "out", pipeline.sql(sql)?);
        Ok(pipeline)
    };
    shop.drain(&counting(TOTALS)?).await?;
    let mut edited = counting("SELECT n, count(*) AS sold FROM sales GROUP BY n")?;
    assert_refused(shop.drain(&edited).await, "`--full-refresh-of report`");
    shop.drain(edited.full_refresh_of(["report"])?).await?;
    assert_eq!(["sales", "report"].map(|flow| shop.rows_read_by(flow)), [0, 1]);
    Ok(())
}

#[tokio::test]
async fn no_refresh_deletes_a_protected_table() -> Result<()> {
    let (shop, afresh) = (Shop::new(&[(1, 5), (1, 2)]), RunOptions { full_refresh: true, ..DRAIN });
    let protecting = |table| {
        let mut pipeline = shop.pipeline(&[("totals", TOTALS)]);
        pipeline.protect_table(table).unwrap();
        pipeline
    };
    shop.drain(&protecting("sales")).await?;
    shop.reports.lock().clear();
    protecting("sales").start_with(afresh).await?.await_termination().await?;
    assert_eq!(["sales", "totals"].map(|flow| shop.rows_read_by(flow)), [0, 2]);

    assert_refused(shop.drain(protecting("sales").full_refresh_of(["sales"])?).await, "`sales`, which is protected");
    assert_refused(protecting("totals").start_with(afresh).await, "`totals`, which is protected");
    assert_eq!(rows(&protecting("sales"), "totals").await, ["1|7"]);
    Ok(())
}
