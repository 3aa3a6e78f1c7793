//! Joins whose answer changes while the flow runs.

use std::time::Duration;

use chrono::Utc;
use serde_json::json;
use swiftwater::Result;
use swiftwater::prelude::*;
use swiftwater_tests::eventually;

use super::data::rows_of;

async fn pipeline(table: &MemoryTable, sql: &str, sink: &MemorySink) -> Result<(Pipeline, MemorySource)> {
    let (mut pipeline, source) = (Pipeline::new("joins"), MemorySource::new("id BIGINT", 1)?);
    pipeline.create_view("events", pipeline.read_stream(source.clone())?)?;
    pipeline.create_view("lookup", pipeline.read(table.clone()).await?)?;
    pipeline.create_sink("out", sink.clone())?;
    let query = pipeline.sql(sql)?;
    pipeline.update_flow("join", "out", query);
    Ok((pipeline, source))
}

#[tokio::test]
async fn a_table_is_reloaded_and_a_failed_reload_keeps_its_old_rows() -> Result<()> {
    let named = |name: &str| [rows_of("id BIGINT, name STRING", &[&json!({"id": 1, "name": name}).to_string()])];
    let table = MemoryTable::new(named("old")).refresh_interval(Duration::from_millis(5));
    let sink = MemorySink::new().keyed(["id"]);
    let (pipeline, source) = pipeline(&table, "SELECT id, name FROM events JOIN lookup USING (id)", &sink).await?;
    assert!(pipeline.check().await?.contains("because table `lookup` is reloaded"));
    let running = pipeline.start().await?;
    let joined_name = async || {
        source.push_json(0, &[r#"{"id":1}"#]).unwrap();
        running.process_all_available().await.unwrap();
        sink.json_rows()[0]["name"].clone()
    };
    let is_troubled = || running.flows()[0].status().message.contains("a reload failed");

    table.replace([rows_of("id BOOLEAN", &[])]);
    eventually("the failed reload is reported", async || is_troubled()).await;
    assert_eq!(joined_name().await, "old");

    table.replace(named("new"));
    eventually("the new rows are joined", async || joined_name().await == "new" && !is_troubled()).await;
    running.stop().await
}

#[tokio::test]
async fn a_test_of_the_clock_against_a_table_is_made_for_each_row() -> Result<()> {
    let opens = Utc::now() + Duration::from_millis(500);
    let table =
        MemoryTable::new([rows_of("id BIGINT, opens TIMESTAMP", &[&json!({"id": 1, "opens": opens}).to_string()])]);
    let (sql, sink) = ("SELECT id FROM events JOIN lookup USING (id) WHERE opens < now()", MemorySink::new());
    let (pipeline, source) = pipeline(&table, sql, &sink).await?;
    let running = pipeline.start().await?;
    eventually("the time has come", async || Utc::now() > opens).await;
    source.push_json(0, &[r#"{"id":1}"#])?;
    running.process_all_available().await?;
    assert_eq!(sink.json_rows(), [json!({"id": 1})]);
    running.stop().await
}
