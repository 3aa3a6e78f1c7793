//! Changes that mean the same for every kind of operator. Edits to an operator itself are tested beside it.

use super::*;

#[tokio::test]
async fn state_is_kept_through_changes_around_its_operator() -> Result<()> {
    for (name, first) in every_kind() {
        let mut test = fed(first.pipeline()?).await?;
        let before = table(&test, name).await?;
        assert!(before.len() > 1);
        test.rescale(3).await?;
        let second = Release { filter: "v > 100 AND k <> 'x'", delay: "2 minutes", sink: "elsewhere", ..first };
        let mut pipeline = second.pipeline_with(|stream| stream.with_column("more", "1")?.filter("more > 0"))?;
        pipeline.append_flow("another", "elsewhere", pipeline.sql("SELECT * FROM events")?);
        test.restart_with(pipeline).await?;
        assert_eq!(table(&test, name).await?, before);
    }
    Ok(())
}

#[tokio::test]
async fn a_step_that_comes_or_goes_and_a_renamed_source_are_refused_and_harm_nothing() -> Result<()> {
    for (name, first) in every_kind() {
        let mut test = fed(first.pipeline()?).await?;
        let before = table(&test, name).await?;
        let stateless = Release { query: Some("SELECT * FROM events"), ..first };
        let renamed = Release { source: "renamed", ..first };
        for (release, reason) in [(stateless, "its state would be lost"), (renamed, "does not fit this flow")] {
            let refusal = test.restart_with(release.pipeline()?).await.unwrap_err().to_string();
            [reason, "undo the change", "--full-refresh"].into_iter().for_each(|part| assert_has(&refusal, part));
        }
        test.restart_with(first.pipeline()?).await?;
        assert_eq!(table(&test, name).await?, before);

        let mut test = fed(stateless.pipeline()?).await?;
        assert_has(&test.restart_with(first.pipeline()?).await.unwrap_err().to_string(), "is new, and has not seen");
    }
    Ok(())
}

#[tokio::test]
async fn a_renamed_flow_starts_again_and_leaves_the_old_checkpoint_alone() -> Result<()> {
    let first = Release::of(Some(QUERIES[1].1));
    let mut test = fed(first.pipeline()?).await?;
    test.restart_with(Release { flow: "second", query: Some("SELECT DISTINCT v FROM events"), ..first }.pipeline()?)
        .await?;
    assert_eq!(table(&test, "distinct_1").await?, ["v", "1", "3", "5"]);
    test.restart_with(Release { filter: "v < 0", ..first }.pipeline()?).await?;
    assert_eq!(table(&test, "distinct_1").await?, ["k", "x", "y"]);
    Ok(())
}

#[tokio::test]
async fn a_source_may_join_a_union_and_leave_it() -> Result<()> {
    let first = Release::of(Some("SELECT DISTINCT k FROM events"));
    let mut test = fed(first.pipeline()?).await?;
    let mut second = Release { flow: "unused", ..first }.pipeline()?;
    second.create_view("more", second.read_stream(MemorySource::new("k STRING", 1)?)?)?;
    second.update_flow(
        "flow",
        "out",
        second.sql("SELECT DISTINCT k FROM (SELECT k FROM events UNION ALL SELECT k FROM more)")?,
    );
    test.restart_with(second).await?;
    test.push("more", [json!({"k": "z"})]).await?;
    test.restart_with(first.pipeline()?).await?;
    assert_eq!(table(&test, "distinct_1").await?, ["k", "x", "y", "z"]);
    Ok(())
}

#[tokio::test]
async fn state_that_a_changed_flow_cannot_read_is_listed_and_never_misread() -> Result<()> {
    let mut test = fed(Release::of(Some("SELECT DISTINCT v FROM events")).pipeline()?).await?;
    test.restart_with(Release::of(Some("SELECT DISTINCT v + 1 FROM events")).pipeline()?).await.unwrap_err();
    let listing = test.state().await?.to_string();
    assert_has(&listing, "distinct-1: 3 keys");
    assert_has(&listing, "holds key (v BIGINT)\n    cannot be read: the flow has changed it to `key (v + 1 BIGINT)`");
    assert_has(&table(&test, "distinct_1").await.unwrap_err().to_string(), "the flow has changed it");
    Ok(())
}
