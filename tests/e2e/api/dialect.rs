use serde_json::json;
use swiftwater::Result;
use swiftwater::arrow::datatypes::DataType;

use super::*;

#[tokio::test]
async fn names_keep_their_case_and_keywords_ignore_it() {
    let query = pipeline().await.sql("select userId, UPPER(userId) As loudName FROM payments wHeRe amount = 7");
    assert_eq!(written(query).await, json!([{"userId": "ann", "loudName": "ANN"}]));
}

#[tokio::test]
async fn errors_name_the_place_and_a_near_name() {
    let pipeline = pipeline().await;
    let wrong_case = ["line 2, column 3: there is no column `userid`", "did you mean `userId`? Letter case matters"];
    assert_refused(pipeline.sql("SELECT shop,\n  userid FROM payments"), &wrong_case);
    assert_refused(pipeline.sql("SELECT p.amont, shpo FROM payments p"), &["`p.amount`?", "`shop`?"]);
    assert_refused(pipeline.sql("SELECT * FROM paymnts"), &["line 1, column 15", "did you mean `payments`?"]);
    assert_refused(pipeline.sql("SELECT uper(userId) FROM payments"), &["line 1, column 8", "did you mean `upper`?"]);
    assert_refused(pipeline.sql("SELECT 1 +* 2"), &["line 1, column 11: syntax error"]);
    assert_refused(pipeline.sql("SELECT shop, count(*) FROM payments"), &["`payments.shop` is neither in GROUP BY"]);
    assert_refused(pipeline.sql("SELECT x.* FROM payments"), &["`x.*` names no table and no struct"]);
}

#[tokio::test]
async fn only_one_query_is_accepted() {
    let pipeline = pipeline().await;
    for statement in [
        "CREATE TABLE t AS SELECT * FROM payments",
        "INSERT INTO shops SELECT 1, 'x'",
        "WITH w AS (SELECT 1) DELETE FROM shops",
        "DROP VIEW payments",
        "SET a = 1",
        "EXPLAIN SELECT 1",
        "SELECT * INTO t FROM payments",
    ] {
        assert_refused(pipeline.sql(statement), &["only a query"]);
    }
    assert_refused(pipeline.sql("SELECT 1; SELECT 2"), &["found 2 statements"]);
    assert_refused(pipeline.sql(" -- nothing"), &["empty"]);
    assert_eq!(names(pipeline.sql("SELECT shop FROM payments;")), ["shop"]);
}

#[tokio::test]
async fn sql_past_a_limit_is_refused() {
    let pipeline = pipeline().await;
    let select = |expression: String| pipeline.sql(format!("SELECT {expression} FROM payments"));
    assert_refused(select("(".repeat(100_000)), &["nested more than 50"]);
    assert_refused(select("NOT ".repeat(3000) + "true"), &[]);
    assert_refused(select("INTERVAL ".repeat(3000) + "'1 day'"), &[]);
    assert_refused(select(format!("NULL::INT{}", "[]".repeat(100_000))), &["nested more than 50"]);
    assert_refused(select("1 + ".repeat(3900) + "1"), &["more than 128 operators deep"]);
    assert_refused(select("1 + ".repeat(100_000) + "1"), &["more than 4000 operators"]);
    assert_refused(select("1 UNION SELECT ".repeat(1900) + "1"), &["more than 128 SELECTs"]);
    assert_refused(select(" ".repeat(2 << 20)), &["longer than"]);
    let doubling = (1..30).map(|n| format!(", w{n} AS (SELECT * FROM w{0} UNION ALL SELECT * FROM w{0})", n - 1));
    let doubling = format!("WITH w0 AS (SELECT * FROM payments){} SELECT * FROM w29", doubling.collect::<String>());
    assert_refused(pipeline.sql(doubling), &["once `WITH` is written out"]);
}

#[tokio::test]
async fn sql_just_within_the_limits_runs() {
    let pipeline = pipeline().await;
    let (chain, calls) = ("amount + ".repeat(127), "abs(".repeat(50) + "amount" + &")".repeat(50));
    let list = (10..5000).map(|number| number.to_string()).collect::<Vec<_>>().join(", ");
    let query = format!("SELECT {chain} 0 AS chain, {calls} AS calls FROM payments WHERE amount IN ({list})");
    assert_eq!(written(pipeline.sql(query)).await, json!([{"chain": 1270, "calls": 10}]));
    let nested = "SELECT shop FROM (".repeat(50) + "SELECT shop FROM payments WHERE shop = 9" + &")".repeat(50);
    assert_eq!(written(pipeline.sql(nested)).await, json!([{"shop": 9}]));
    let joins: String = (0..40).map(|n| format!(" JOIN shops s{n} ON p.shop = s{n}.shop")).collect();
    let joins = format!("SELECT s39.city FROM payments p{joins} WHERE amount > 0");
    assert_eq!(written(pipeline.sql(joins)).await, json!([{"city": "Oslo"}]));
}

#[tokio::test]
async fn strings_are_plain_and_casts_keep_their_name() -> Result<()> {
    let query =
        "SELECT CAST(shop AS STRING), amount::VARCHAR, md5(userId) AS hash, substr(userId, 1, 2) AS s FROM payments";
    let stream = pipeline().await.sql(query)?;
    assert!(stream.schema().fields().iter().all(|field| field.data_type() == &DataType::Utf8), "{:?}", stream.schema());
    assert_eq!(names(Ok(stream)), ["shop", "amount", "hash", "s"]);
    Ok(())
}

#[tokio::test]
async fn a_star_is_spelled_out_in_every_scope() {
    let pipeline = pipeline().await;
    let shadowed = "WITH payments AS (SELECT * EXCLUDE (userId) FROM payments), b AS (SELECT * FROM payments) \
        SELECT * REPLACE (-amount AS amount) FROM (SELECT b.* FROM b) WHERE shop = 9";
    assert_eq!(written(pipeline.sql(shadowed)).await, json!([{"shop": 9, "amount": -7}]));
    assert_refused(pipeline.sql("SELECT * EXCEPT (amont) FROM payments"), &["did you mean `amount`?"]);
}

#[tokio::test]
async fn a_left_join_using_a_column_keeps_the_unmatched_rows_value() {
    let query = pipeline().await.sql("SELECT * FROM payments z LEFT JOIN shops a USING (shop) WHERE amount = 7");
    assert_eq!(written(query).await, json!([{"userId": "ann", "shop": 9, "amount": 7, "city": null}]));
}

#[tokio::test]
async fn explode_is_a_name_for_unnest() {
    let query = pipeline().await.sql("SELECT EXPLODE([shop, amount]) AS n FROM payments WHERE shop = 9");
    assert_eq!(written(query).await, json!([{"n": 9}, {"n": 7}]));
}

#[tokio::test]
async fn views_build_on_steps_and_on_each_other() -> Result<()> {
    let mut pipeline = pipeline().await;
    pipeline.create_view("credits", pipeline.sql("SELECT * FROM payments")?.filter("amount > 0")?)?;
    pipeline.create_view("Big Credits", pipeline.sql("SELECT amount FROM credits WHERE amount > 8")?)?;
    assert_eq!(written(pipeline.sql(r#"SELECT * FROM "Big Credits""#)).await, json!([{"amount": 10}]));
    assert_refused(pipeline.create_view("credits", pipeline.sql("SELECT 1")?), &["already a view named `credits`"]);
    Ok(())
}

#[tokio::test]
async fn a_registered_function_is_called_in_any_case_even_by_an_earlier_stream() -> Result<()> {
    let mut pipeline = pipeline().await;
    let earlier = pipeline.sql("SELECT * FROM payments WHERE shop = 9")?;
    pipeline.register_udf(row_udf("riskScore", |amount: i64| amount * 3))?;
    assert_eq!(written(earlier.select(["RISKSCORE(amount) AS risk"])).await, json!([{"risk": 21}]));
    let query = pipeline.sql("SELECT riskScore(amount) AS risk FROM payments WHERE riskscore(shop) = 3");
    assert_eq!(written(query).await, json!([{"risk": 30}]));
    assert_refused(pipeline.register_udf(row_udf("riskscore", |n: i64| n)), &["already a function"]);
    Ok(())
}

#[tokio::test]
async fn clauses_that_datafusion_would_ignore_are_refused() {
    let pipeline = pipeline().await;
    for (clause, name) in [
        ("TABLESAMPLE (10 PERCENT)", "TABLESAMPLE"),
        ("PREWHERE shop = 1", "PREWHERE"),
        ("GROUP BY shop WITH ROLLUP", "`WITH` after GROUP BY"),
        ("FOR UPDATE", "FOR"),
        ("SETTINGS a = 1", "SETTINGS"),
    ] {
        assert_refused(pipeline.sql(format!("SELECT shop FROM payments {clause}")), &["not supported", name]);
    }
    assert_eq!(names(pipeline.sql("FROM payments")), ["userId", "shop", "amount"]);
}
