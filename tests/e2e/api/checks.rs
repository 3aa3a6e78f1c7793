//! `check`, and where checkpoints go.

use std::path::Path;

use swiftwater::Result;
use swiftwater::connectors::IntoSink;

use super::*;

fn located_at(folder: impl AsRef<Path>) -> impl IntoSink {
    Console::new().option("CheckpointLocation", folder.as_ref().display())
}

fn copy(pipeline: &mut Pipeline, name: &str, target: &str) {
    pipeline.append_flow(name, target, pipeline.sql("SELECT * FROM payments").unwrap());
}

#[tokio::test]
async fn check_shows_the_plan_and_moves_nothing() -> Result<()> {
    let (folder, sink) = (tempfile::tempdir().unwrap(), MemorySink::new().keyed(["userId"]));
    let mut pipeline = pipeline().await.storage(folder.path().join("checkpoints"));
    pipeline.create_sink("out", sink.clone())?;
    let totals = pipeline.sql("SELECT userId, sum(amount) AS total FROM payments GROUP BY userId")?;
    pipeline.update_flow("totals", "out", totals).trigger(Trigger::real_time("3 seconds")?).parallelism(5);

    let plan = pipeline.check().await?;
    for phrase in
        ["checkpoint every 3", "read payments [userId, amount]", "up to 5 actors", "checkpoints/totals", "replay"]
    {
        assert!(plan.contains(phrase), "`{phrase}` is not in: {plan}");
    }
    assert_eq!(pipeline.check_flow("totals").await?, plan);
    assert_refused(pipeline.check_flow("total").await, &["did you mean `totals`?"]);
    assert!(sink.batches().is_empty() && !folder.path().join("checkpoints").exists());
    Ok(())
}

#[tokio::test]
async fn every_mistake_is_reported_and_no_flow_starts() -> Result<()> {
    let (mut pipeline, sink) = (pipeline().await, MemorySink::new());
    pipeline.create_sink("out", sink.clone())?;
    pipeline.create_sink("keyed", MemorySink::new().keyed(["id"]))?;
    copy(&mut pipeline, "sound", "out");
    copy(&mut pipeline, "no_key", "keyed");
    let counts = pipeline.sql("SELECT count(*) FROM payments")?;
    pipeline.append_flow("muddle", "outt", counts).parallelism(0).dead_letter("nowhere");

    let errors = pipeline.check().await.unwrap_err().into_parts();
    let blamed: Vec<_> = errors.iter().map(|error| error.option()).collect();
    assert_eq!(
        blamed,
        [None, Some("parallelism"), Some("outputMode"), Some("target"), Some("deadLetter")],
        "{errors:?}"
    );
    assert_refused(pipeline.start().await, &["flow `no_key`: sink `keyed`", "flow `muddle`", "did you mean `out`?"]);
    assert!(sink.batches().is_empty());
    Ok(())
}

#[tokio::test]
async fn a_pipeline_needs_a_flow_and_its_sinks_their_own_names() -> Result<()> {
    let mut pipeline = pipeline().await;
    pipeline.create_sink("out", MemorySink::new())?;
    assert_refused(pipeline.create_sink("out", MemorySink::new()), &["already a sink named `out`"]);
    assert_refused(pipeline.start().await, &["has no flows"]);
    Ok(())
}

#[tokio::test]
async fn a_flows_name_can_neither_escape_nor_collide() -> Result<()> {
    let mut pipeline = pipeline().await;
    pipeline.create_sink("out", MemorySink::new())?;
    for name in ["../up", "/root", "a/b", "..", ""] {
        copy(&mut pipeline, name, "out");
        assert_refused(pipeline.check_flow(name).await, &["cannot be that of a checkpoint folder"]);
    }
    copy(&mut pipeline, "copy", "out");
    copy(&mut pipeline, "Copy", "out");
    assert_refused(pipeline.check_flow("Copy").await, &["already a flow named `copy`"]);
    Ok(())
}

#[tokio::test]
async fn checkpoint_location_overrides_storage_for_one_flow() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let mut pipeline = pipeline().await.storage(folder.path());
    pipeline.create_sink("plain", MemorySink::new())?;
    pipeline.create_sink("located", located_at(folder.path().join("elsewhere")))?;
    copy(&mut pipeline, "first", "plain");
    copy(&mut pipeline, "second", "located");
    drain(&pipeline).await?;
    assert_eq!(["first", "second", "elsewhere"].map(|name| folder.path().join(name).exists()), [true, false, true]);

    std::os::unix::fs::symlink(folder.path(), folder.path().join("link")).unwrap();
    pipeline.create_sink("disguised", located_at(folder.path().join("link/new/../first/inner")))?;
    copy(&mut pipeline, "third", "located");
    copy(&mut pipeline, "fourth", "disguised");
    assert_refused(pipeline.check_flow("third").await, &["overlaps that of flow `second`"]);
    assert_refused(pipeline.check_flow("fourth").await, &["overlaps that of flow `first`"]);
    Ok(())
}

#[tokio::test]
async fn storage_must_be_a_folder_or_a_buckets_url() -> Result<()> {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut pipeline = pipeline().await.storage("s3://key:secret@127.0.0.1/bucket");
    assert_refused(
        pipeline.create_sink("remote", located_at("dbfs:/checkpoints")),
        &["`checkpointLocation` is a `dbfs:` URL"],
    );
    pipeline.create_sink("out", MemorySink::new())?;
    copy(&mut pipeline, "copy", "out");
    let refusal = pipeline.start().await.unwrap_err().to_string();
    assert!(refusal.contains("`storage` has more than a bucket") && !refusal.contains("secret"), "{refusal}");
    assert_refused(pipeline.storage(file.path()).check().await, &["is not a folder"]);
    Ok(())
}

#[tokio::test]
async fn without_storage_check_says_that_nothing_is_kept() -> Result<()> {
    let mut pipeline = pipeline().await;
    pipeline.create_sink("out", MemorySink::new())?;
    copy(&mut pipeline, "copy", "out");
    assert!(pipeline.check().await?.contains("no checkpoint is kept"));
    Ok(())
}
