//! Materialized views: right, and as cheap as their changes.

use std::collections::HashSet;

use connectors::delta::{Place, Table, off_the_runtime};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::*;

async fn files_of(shop: &Shop, table: &str) -> Result<HashSet<String>> {
    let place = Place::parse("path", shop.folder.path().join("tables").join(table))?;
    let table = off_the_runtime(move || Table::open(&place)).await?.expect("the table exists");
    Ok(table.files().iter().map(|file| format!("{file:?}")).collect())
}

#[tokio::test]
async fn a_refresh_reads_only_the_new_rows_and_rewrites_only_their_file() -> Result<()> {
    let shop = Shop::new(&(0..70_000).map(|item| (item, 1)).collect::<Vec<_>>());
    let pipeline = shop.pipeline(&[("totals", TOTALS)]);
    shop.drain(&pipeline).await?;
    let before = files_of(&shop, "totals").await?;
    assert_eq!(shop.rows_read_by("totals"), 70_000);
    assert!(before.len() >= 5, "{before:?}");

    shop.order(&[(7, 1), (8, 2), (7, 3)]);
    shop.drain(&pipeline).await?;
    let after = files_of(&shop, "totals").await?;
    assert_eq!(shop.rows_read_by("totals"), 3);
    assert_eq!((before.difference(&after).count(), after.difference(&before).count()), (1, 1));
    let sums = query(shop.folder.path().join("tables/totals"), "SELECT count(*), sum(total), max(total) FROM t").await;
    assert_eq!(sums, ["70000|70006|5"]);

    shop.drain(&pipeline).await?;
    assert_eq!((shop.rows_read_by("totals"), files_of(&shop, "totals").await?), (0, after));
    Ok(())
}

#[tokio::test]
async fn every_kind_of_view_equals_its_query_as_a_batch() -> Result<()> {
    let incremental = [
        (
            "having",
            "SELECT item, sum(n) AS total, count(DISTINCT n) AS kinds FROM sales GROUP BY item HAVING sum(n) > 0",
        ),
        ("overall", "SELECT count(*) AS sold, min(n) AS least FROM sales"),
        ("filtered", "SELECT item, n * 2 AS twice FROM sales WHERE n > 0"),
        ("distinct", "SELECT DISTINCT item FROM sales"),
    ];
    let recomputed = [
        ("keyless", "SELECT sum(n) AS total FROM sales GROUP BY item"),
        ("nested", "SELECT max(total) AS most FROM (SELECT item, sum(n) AS total FROM sales GROUP BY item)"),
        ("top", "SELECT item, n FROM sales ORDER BY n DESC, item LIMIT 3"),
        ("above", "SELECT item, n FROM sales WHERE n > (SELECT avg(n) FROM sales)"),
        ("emptied", "SELECT item FROM sales WHERE (SELECT count(*) FROM sales) < 15"),
        ("timed", "SELECT item FROM sales WHERE now() > TIMESTAMP '2020-01-01 00:00:00'"),
    ];
    let (views, mut random) = ([&incremental[..], &recomputed[..]].concat(), StdRng::seed_from_u64(9));
    let shop = Shop::new(&[(0, 1)]);
    let (pipeline, mut oracle) = (shop.pipeline(&views), Pipeline::new("oracle"));
    oracle.create_view("sales", pipeline.table("sales")?)?;
    for (index, (name, _)) in views.iter().enumerate() {
        let plan = pipeline.check_flow(name).await?;
        assert_eq!(plan.contains("recomputed, since"), index >= incremental.len(), "{plan}");
    }
    for _ in 0..3 {
        shop.order(&[(); 10].map(|()| (random.random_range(0..6), random.random_range(-9..10))));
        shop.drain(&pipeline).await?;
        for (name, sql) in &views {
            let mut expected = lines(&oracle.batch_sql(sql)?.collect().await?);
            expected.sort();
            assert_eq!(rows(&pipeline, name).await, expected, "{name}");
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_view_of_a_join_follows_both_sides_or_is_refused() -> Result<()> {
    let shop = Shop::new(&[(1, 5)]);
    let prices = |text: &str| shop.folder.write("prices.csv", format!("item,price\n{text}\n"));
    let mut pipeline = shop.pipeline(&[]);
    pipeline.create_view("prices", pipeline.read(Csv::new(prices("1,10"))).await?)?;

    let of_source = pipeline.sql("SELECT sum(n * price) AS value FROM orders JOIN prices USING (item)")?;
    assert_refused(pipeline.create_materialized_view("value", of_source), "the stream `orders` cannot be read again");
    let of_table = pipeline.sql("SELECT sum(n * price) AS value FROM sales JOIN prices USING (item)")?;
    pipeline.create_materialized_view("value", of_table)?;
    shop.drain(&pipeline).await?;
    assert_eq!(rows(&pipeline, "value").await, ["50"]);

    prices("1,20");
    shop.drain(&pipeline).await?;
    assert_eq!(rows(&pipeline, "value").await, ["100"]);
    Ok(())
}

#[tokio::test]
async fn a_group_of_both_zeros_is_one_row() -> Result<()> {
    let shop = Shop::new(&[(1, 5)]);
    let sql = "SELECT CAST(n AS DOUBLE) * 0 AS zero, count(*) AS sold FROM sales GROUP BY 1";
    let pipeline = shop.pipeline(&[("zeros", sql)]);
    shop.drain(&pipeline).await?;
    shop.order(&[(1, -5)]);
    shop.drain(&pipeline).await?;
    assert_eq!(query(shop.folder.path().join("tables/zeros"), "SELECT sold FROM t").await, ["2"]);
    Ok(())
}

#[tokio::test]
async fn a_view_with_no_groups_has_its_row_before_any_input_reaches_it() -> Result<()> {
    let views = [
        ("overall", "SELECT count(*) AS sold, sum(n) AS total FROM sales WHERE n > 0"),
        ("few", "SELECT count(*) AS sold FROM sales HAVING count(*) < 2"),
        ("many", "SELECT count(*) AS sold FROM sales HAVING count(*) > 1"),
        ("share", "SELECT 100 / count(*) AS part FROM sales"),
    ];
    let shop = Shop::new(&[]);
    let mut pipeline = shop.pipeline(&views);
    pipeline.create_materialized_view("kept", pipeline.sql(views[0].1)?)?.expect_or_drop("some", "sold > 0");
    for (orders, expected) in [
        (&[][..], ["0|NULL", "0", "", "", ""]),
        (&[][..], ["0|NULL", "0", "", "", ""]),
        (&[(1, -5)][..], ["0|NULL", "1", "", "100", ""]),
        (&[(1, 7)][..], ["1|7", "", "2", "50", "1|7"]),
        (&[][..], ["1|7", "", "2", "50", "1|7"]),
    ] {
        shop.order(orders);
        shop.drain(&pipeline).await?;
        for (name, expected) in ["overall", "few", "many", "share", "kept"].into_iter().zip(expected) {
            assert_eq!(rows(&pipeline, name).await.join(" "), expected, "{name} after {orders:?}");
        }
    }
    Ok(())
}
