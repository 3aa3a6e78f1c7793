//! Expectations that warn, drop or fail.

use super::*;

/// The rows that passed and failed in the last run.
fn counts(shop: &Shop, name: &str) -> (u64, u64) {
    let reports = shop.reports.lock();
    let all = reports.iter().flat_map(|report| &report.expectations).filter(|counts| counts.name == name);
    all.fold((0, 0), |(passed, failed), counts| (passed + counts.passed_records, failed + counts.failed_records))
}

#[tokio::test]
async fn failing_rows_are_counted_and_kept_or_dropped() -> Result<()> {
    let shop = Shop::new(&[(1, 5), (2, -1), (3, 500)]);
    shop.orders.push_json(0, &[r#"{"item": 4}"#])?;
    let mut pipeline = shop.bare_pipeline();
    let flow = pipeline.create_streaming_table("sales", pipeline.sql("FROM orders")?)?;
    flow.expect("small", "n < 100").expect_or_fail("known", "item > 0").expect_or_drop("positive", col("n").gt(lit(0)));
    shop.drain(&pipeline).await?;

    assert_eq!(rows(&pipeline, "sales").await, ["1|5", "3|500"]);
    assert_eq!(["small", "known", "positive"].map(|name| counts(&shop, name)), [(2, 2), (4, 0), (2, 2)]);
    Ok(())
}

#[tokio::test]
async fn a_group_leaves_a_view_while_it_fails_and_then_comes_back() -> Result<()> {
    let shop = Shop::new(&[(1, 5), (2, 1)]);
    let mut pipeline = shop.pipeline(&[]);
    for (name, sql) in [("totals", TOTALS.to_owned()), ("recomputed", format!("{TOTALS} LIMIT 9"))] {
        pipeline.create_materialized_view(name, pipeline.sql(sql)?)?.expect_or_drop(name, "total >= 0");
    }
    for (order, expected, failed) in [(-7, &["2|1"][..], 1), (4, &["1|2", "2|1"][..], 0)] {
        shop.order(&[(1, order)]);
        shop.drain(&pipeline).await?;
        for name in ["totals", "recomputed"] {
            assert_eq!(rows(&pipeline, name).await, expected, "{name}");
            assert_eq!(counts(&shop, name).1, failed, "{name}");
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_failed_expectation_stops_the_flow_even_if_bad_rows_are_skipped_and_loses_nothing() -> Result<()> {
    let shop = Shop::new(&[(1, 5), (2, -1)]);
    let mut strict = shop.bare_pipeline();
    let flow = strict.create_streaming_table("sales", strict.sql("FROM orders")?)?;
    flow.on_bad_row(OnBadRow::Skip).expect_or_fail("positive", "n > 0");
    assert_refused(shop.drain(&strict).await, "offset 1 fails expectation `positive`");
    assert!(!rows(&strict, "sales").await.contains(&"2|-1".to_owned()));

    shop.drain(&shop.pipeline(&[])).await?;
    assert_eq!(rows(&strict, "sales").await, ["1|5", "2|-1"]);
    Ok(())
}

#[tokio::test]
async fn mistakes_in_expectations_are_reported_together() -> Result<()> {
    let shop = Shop::new(&[(1, 5)]);
    let mut pipeline = shop.bare_pipeline();
    let flow = pipeline.create_streaming_table("sales", pipeline.sql("FROM orders")?)?;
    flow.expect("a", "m > 0").expect("b", "n + 1").expect("c", "sum(n) > 0").expect_or_drop("a", "n > 0");
    let errors = pipeline.check().await.unwrap_err().into_parts();
    let blamed: Vec<_> = errors.iter().filter_map(|error| error.option()).collect();
    assert_eq!(blamed, ["expect.a", "expect.b", "expect.c", "expectOrDrop.a"]);
    Ok(())
}
