use serde_json::json;
use swiftwater::Result;

use super::*;

async fn sides() -> (Stream, StaticTable) {
    let pipeline = Pipeline::new("test");
    (pipeline.read_stream(payments()).unwrap(), pipeline.read(shops()).await.unwrap())
}

#[tokio::test]
async fn a_join_on_names_has_those_columns_once() -> Result<()> {
    let (payments, shops) = sides().await;
    let expected = json!([
        {"userId": "ann", "shop": 1, "amount": 10, "city": "Oslo"},
        {"userId": "bob", "shop": 2, "amount": -5, "city": "Rome"},
    ]);
    assert_eq!(written(payments.clone().join(broadcast(shops.clone()), ["shop"])).await, expected);
    assert_eq!(written(payments.join(broadcast(shops), "shop")).await, expected);
    Ok(())
}

#[tokio::test]
async fn left_semi_and_anti_joins_differ_in_the_rows_without_a_match() -> Result<()> {
    let (payments, shops) = sides().await;
    let (payments, shops) = (payments.select(["shop"])?, broadcast(shops));
    let left = json!([{"shop": 1, "city": "Oslo"}, {"shop": 2, "city": "Rome"}, {"shop": 9, "city": null}]);
    assert_eq!(written(payments.clone().left_join(shops.clone(), ["shop"])).await, left);
    assert_eq!(written(payments.clone().semi_join(shops.clone(), ["shop"])).await, json!([{"shop": 1}, {"shop": 2}]));
    assert_eq!(written(payments.anti_join(shops, ["shop"])).await, json!([{"shop": 9}]));
    Ok(())
}

#[tokio::test]
async fn a_condition_can_use_aliases_and_any_expression() -> Result<()> {
    let (payments, shops) = sides().await;
    let (payments, shops) = (payments.alias("p")?, broadcast(shops.alias("s")?));
    let by_text = payments.clone().join(shops.clone(), "p.shop + 1 = s.shop AND amount > 0")?;
    assert_eq!(written(by_text.select(["p.shop", "city"])).await, json!([{"shop": 1, "city": "Rome"}]));
    let by_expr = payments.join(shops, col("p.shop").eq(col("s.shop")))?;
    assert_refused(by_expr.clone().select(["shop"]), &["`shop` is ambiguous"]);
    assert_refused(
        written_to(MemorySink::new(), by_expr.clone()).await,
        &["two of the columns to write are named `shop`"],
    );
    assert_eq!(
        written(by_expr.select(["s.*"])).await,
        json!([{"shop": 1, "city": "Oslo"}, {"shop": 2, "city": "Rome"}])
    );
    Ok(())
}

#[tokio::test]
async fn computed_keys_join_twice_with_tables_that_have_no_name() -> Result<()> {
    let (payments, shops) = sides().await;
    let next = shops.clone().select(["shop - 1 AS shop", "city AS next"])?;
    let joined =
        payments.select(["abs(shop) AS shop"])?.join(broadcast(shops), ["shop"])?.join(broadcast(next), ["shop"]);
    assert_eq!(written(joined).await, json!([{"shop": 1, "city": "Oslo", "next": "Rome"}]));
    Ok(())
}

#[tokio::test]
async fn a_join_feeds_an_aggregate() -> Result<()> {
    let (payments, shops) = sides().await;
    let totals = payments
        .filter("amount > 0")?
        .join(broadcast(shops), ["shop"])?
        .group_by(["userId", "city"])
        .agg(["count(*) AS n", "sum(amount) AS total"]);
    assert_eq!(written(totals).await, json!([{"userId": "ann", "city": "Oslo", "n": 1, "total": 10}]));
    Ok(())
}

#[tokio::test]
async fn a_missing_join_column_is_blamed_on_its_side() {
    let (payments, shops) = sides().await;
    assert_refused(payments.join(broadcast(shops), ["amount"]), &["right of the join", "no column `amount`"]);
}
