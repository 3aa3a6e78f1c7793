use serde_json::json;
use swiftwater::Result;
use swiftwater::arrow::datatypes::DataType;
use swiftwater::datafusion::functions_aggregate::expr_fn::max;
use swiftwater::datafusion::prelude::cast;

use super::*;

fn stream() -> Stream {
    Pipeline::new("test").read_stream(payments()).unwrap()
}

fn orders() -> Stream {
    let rows = [r#"{"id": 1, "tags": ["a", "b"]}"#, r#"{"id": 2, "tags": []}"#, r#"{"id": 3}"#];
    Pipeline::new("test").read_stream(source("id BIGINT, tags ARRAY<STRING>", &rows)).unwrap()
}

#[tokio::test]
async fn sql_text_and_exprs_give_the_same_rows() -> Result<()> {
    let expected = json!([{"userId": "ann", "twice": 20}, {"userId": "ann", "twice": 14}]);
    let by_text = stream().filter("amount > 0")?.select_expr(["userId", "amount * 2 AS twice"]);
    let twice = (col("amount") * lit(2)).alias("twice");
    let by_expr = stream().filter(col("amount").gt(lit(0)))?.select([col("userId"), twice]);
    assert_eq!(written(by_text).await, expected);
    assert_eq!(written(by_expr).await, expected);
    Ok(())
}

#[tokio::test]
async fn with_column_replaces_in_place_or_adds_at_the_end() -> Result<()> {
    let changed = stream().filter("shop = 1")?.with_column("shop", "shop + 1")?.with_column("a b", "upper(userId)")?;
    assert_eq!(names(Ok(changed.clone())), ["userId", "shop", "amount", "a b"]);
    assert_eq!(
        written(changed.drop(["userId", "amount"])?.select(["a b", "shop"])).await,
        json!([{"a b": "ANN", "shop": 2}])
    );
    Ok(())
}

#[test]
fn columns_without_an_alias_get_sparks_names() {
    assert_eq!(names(stream().select(["CAST(shop AS STRING)", "amount + 1"])), ["shop", "amount + 1"]);
    assert_eq!(names(stream().select([cast(col("shop"), DataType::Utf8)])), ["shop"]);
    assert_eq!(names(stream().select(["* EXCEPT (shop)", "1 AS one"])), ["userId", "amount", "one"]);
    assert_eq!(names(stream().group_by(["userId"]).agg(["sum(amount)"])), ["userId", "sum(amount)"]);
}

#[tokio::test]
async fn explode_gives_a_row_for_each_element() -> Result<()> {
    assert_eq!(written(orders().explode("tags")).await, json!([{"id": 1, "tags": "a"}, {"id": 1, "tags": "b"}]));
    let outer = orders().with_column("tag", "explode_outer(tags)")?.select(["tag"]);
    assert_eq!(written(outer).await, json!([{"tag": "a"}, {"tag": "b"}, {"tag": null}, {"tag": null}]));
    assert_refused(orders().unnest("id"), &["BIGINT, not an ARRAY"]);
    assert_refused(orders().select(["upper(explode(tags))"]), &["as a whole column"]);
    Ok(())
}

#[tokio::test]
async fn union_matches_by_position_and_widens_types() -> Result<()> {
    let narrow = stream().filter("shop = 1")?.select(["CAST(amount AS INT) AS n"])?;
    let both = narrow.clone().union(orders().select(["id"])?)?;
    assert_eq!(both.schema().field(0).data_type(), &DataType::Int64);
    let rows = written_to(MemorySink::new().keyed(["n"]), both).await?;
    assert_eq!(rows, json!([{"n": 1}, {"n": 2}, {"n": 3}, {"n": 10}]));
    assert_refused(narrow.union(stream()), &["number of columns"]);
    Ok(())
}

#[tokio::test]
async fn repartition_adds_a_stage_and_keeps_every_row() -> Result<()> {
    let (mut pipeline, sink) = (Pipeline::new("test"), MemorySink::new());
    pipeline.create_sink("out", sink.clone())?;
    pipeline.append_flow("flow", "out", stream().repartition(3)?.filter("amount <> 0")?.repartition_by(5, ["userId"])?);
    let plan = pipeline.check().await?;
    assert!(plan.contains("up to 5 actors") && plan.contains("shuffled by key"), "{plan}");
    drain(&pipeline).await?;
    assert_eq!(sink.json_rows().len(), 3);
    assert_refused(stream().repartition(0), &["from 1 to 128"]);
    Ok(())
}

#[tokio::test]
async fn an_aggregate_updates_its_group_for_every_row() -> Result<()> {
    let totals = stream().group_by(["userId"]).agg(["count(*) AS n", "sum(amount) * 10 / count(*) AS mean"]);
    let expected = json!([
        {"userId": "ann", "n": 1, "mean": 100},
        {"userId": "bob", "n": 1, "mean": -50},
        {"userId": "ann", "n": 2, "mean": 85},
    ]);
    assert_eq!(written(totals).await, expected);
    Ok(())
}

#[tokio::test]
async fn groups_can_be_expressions_or_absent() -> Result<()> {
    let by_sign = stream().group_by(["amount > 0 AS credit"]).count()?;
    let rows = written_to(MemorySink::new().keyed(["credit"]), by_sign).await?;
    assert_eq!(rows, json!([{"credit": false, "count": 1}, {"credit": true, "count": 2}]));
    let most = stream().agg([max(col("shop")).alias("most")]);
    assert_eq!(written(most).await, json!([{"most": 1}, {"most": 2}, {"most": 9}]));
    Ok(())
}

#[tokio::test]
async fn a_static_table_is_filtered_selected_and_collected() -> Result<()> {
    let pipeline = pipeline().await;
    let expected = pipeline.read(table("city STRING", &[r#"{"city": "Rome"}"#])).await?.collect().await?;
    let by_steps = pipeline.read(shops()).await?.filter("shop > 1")?.select(["city"])?.collect().await?;
    assert_eq!(by_steps, expected);
    assert_eq!(pipeline.batch_sql("SELECT city FROM shops WHERE shop > 1")?.collect().await?, expected);
    assert_refused(pipeline.batch_sql("SELECT * FROM payments")?.collect().await, &["`payments` is a stream"]);
    Ok(())
}

#[test]
fn a_wrong_step_is_refused_at_once() {
    assert_refused(stream().filter("amont > 0"), &["in `amont > 0`", "did you mean `amount`?"]);
    assert_refused(stream().filter(col("userid").is_null()), &["did you mean `userId`? Letter case"]);
    assert_refused(stream().filter("amount"), &["BIGINT, not BOOLEAN"]);
    assert_refused(stream().filter("amount > 0 junk"), &["alias `junk`"]);
    assert_refused(stream().filter("amount > 0; DROP TABLE t"), &["syntax error"]);
    assert_refused(stream().select(["shpo", "amont"]), &["`shpo`", "`amont`"]);
    assert_refused(stream().select(["sum(amount)"]), &["is an aggregate"]);
    assert_refused(stream().drop(["price"]), &["no column `price`"]);
    assert_refused(stream().drop(["userId", "shop", "amount"]), &["no column would be left"]);
    assert_refused(stream().group_by(["userId"]).agg(["amount"]), &["`amount` is neither a key"]);
}
