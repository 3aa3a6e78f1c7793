//! Connectors by name, from Rust.

use serde_json::json;
use swiftwater_tests::Folder;

use super::*;

#[tokio::test]
async fn a_registered_format_is_used_like_a_bundled_one() -> Result<()> {
    let (folder, mut pipeline) = (Folder::new("formats"), Pipeline::new("p"));
    let (file, out) = (folder.write("shops", r#"{"id": 0, "shop": "Corner"}"#), MemorySink::new());
    pipeline.register_format(Format::new("lines").table::<Json>())?;
    let shops = pipeline.read(pipeline.format("LINES").option("path", file.display())).await?;
    let ticks = pipeline.read_stream(pipeline.format("rate").option("rowsPerSecond", 100))?;
    pipeline.create_sink("out", out.clone())?;
    pipeline.append_flow("join", "out", ticks.select(["value AS id"])?.join(broadcast(shops), ["id"])?);
    let running = pipeline.start().await?;
    swiftwater_tests::eventually_eq([json!({"id": 0, "shop": "Corner"})], async || out.json_rows()).await;
    running.stop().await
}

#[test]
fn a_wrong_or_taken_name_is_explained() {
    let mut pipeline = Pipeline::new("p");
    let refusal = |format| pipeline.read_stream(pipeline.format(format)).unwrap_err().to_string();
    assert_has(&refusal("kafak"), "did you mean `kafka`?");
    assert_has(&refusal("console"), "it is one of a sink");
    let taken = pipeline.register_format(Format::new("Kafka").sink::<Console>()).unwrap_err();
    assert_has(taken.message(), "there is already a format named `Kafka`");
}
