//! What the API itself does for Postgres and Lakebase. The sink has tests of its own.

use swiftwater::Result;
use swiftwater_tests::postgres;
use wiremock::matchers::path;
use wiremock::{Mock, MockServer, ResponseTemplate};

use super::*;

#[tokio::test]
async fn exactly_once_needs_storage() -> Result<()> {
    let (database, folder) = (postgres().await.database().await, tempfile::tempdir().unwrap());
    let mut pipeline = pipeline().await;
    pipeline.create_sink("log", Postgres::url(database.url()).table("log"))?;
    pipeline.append_flow("copy", "log", pipeline.sql("SELECT amount FROM payments")?);
    assert_refused(pipeline.start().await, &["sink `log` delivers exactly once, which needs `storage`"]);

    drain(&pipeline.storage(folder.path())).await?;
    assert_eq!(database.rows("SELECT amount FROM log ORDER BY 1").await, ["-5", "7", "10"]);
    Ok(())
}

#[tokio::test]
async fn to_table_adds_a_flow_that_asks_unity_catalog_for_its_target() -> Result<()> {
    let workspace = MockServer::start().await;
    let lookup = Mock::given(path("/api/2.0/postgres/catalogs/shop")).respond_with(ResponseTemplate::new(403));
    lookup.expect(1..).mount(&workspace).await;

    let mut pipeline = pipeline().await;
    let payments = pipeline.sql("SELECT * FROM payments")?;
    let options = |sink: Lakebase| sink.workspace(workspace.uri()).token("dummy");
    assert_refused(payments.clone().to_table_with(&mut pipeline, "payments", options), &["catalog.schema.table"]);
    payments.to_table_with(&mut pipeline, "shop.public.payments", options)?;
    assert_refused(pipeline.check().await, &["flow `shop.public.payments`: sink `shop.public.payments`", "403"]);
    Ok(())
}
