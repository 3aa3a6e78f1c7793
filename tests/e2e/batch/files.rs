//! Delta tables and files as destinations.

use swiftwater_tests::Folder;

use super::*;
use crate::delta::names_in;

const SUM: &str = "SELECT count(*), sum(id) FROM t";

async fn assert_modes(place: impl IntoTable + IntoDestination + Clone) -> Result<()> {
    assert_fails(write(&fails_late(), place.clone(), SaveMode::ErrorIfExists).await, "zero");
    assert_eq!(write(MANY, place.clone(), SaveMode::Ignore).await?, Written::Rows(100_000));
    assert_eq!(write("SELECT 1 AS id", place.clone(), SaveMode::Ignore).await?, Written::Ignored);
    assert_fails(write("SELECT 1 AS id", place.clone(), SaveMode::ErrorIfExists).await, "already exists");
    assert_fails(write(&fails_late(), place.clone(), SaveMode::Overwrite).await, "zero");
    assert_eq!(ask(place.clone(), SUM).await?, ["100000|5000050000"]);
    over(place.clone(), "SELECT id FROM t WHERE id < 3").await?.write(place.clone(), SaveMode::Overwrite).await?;
    assert_eq!(ask(place, SUM).await?, ["2|3"]);
    Ok(())
}

#[tokio::test]
async fn a_delta_table_takes_a_write_in_one_commit() -> Result<()> {
    let folder = Folder::new("batch");
    let delta = Delta::new(folder.path());
    assert_modes(delta.clone()).await?;
    write("SELECT 10 AS id", delta.clone(), SaveMode::Append).await?;
    assert_fails(write("SELECT 1 AS other", delta.clone(), SaveMode::Append).await, "it has no column `other`");
    assert_eq!(ask(delta, SUM).await?, ["3|13"]);
    Ok(())
}

#[tokio::test]
async fn a_file_appears_whole_or_not_at_all() -> Result<()> {
    let folder = Folder::new("batch");
    let path = |name| folder.path().join(name);
    assert_modes(Parquet::new(path("a.parquet"))).await?;
    assert_modes(Json::new(path("a.json"))).await?;
    assert_modes(Csv::new(path("a.csv"))).await?;
    assert_eq!(names_in(folder.path(), "").len(), 3);
    assert_fails(write(MANY, Csv::new(path("a.csv")), SaveMode::Append).await, "cannot be appended to");
    assert_fails(write(MANY, Csv::new(folder.path()), SaveMode::Overwrite).await, "is a folder");
    write("SELECT 1 AS id WHERE false", Csv::new(path("a.csv")), SaveMode::Overwrite).await?;
    assert_eq!(std::fs::read_to_string(path("a.csv")).unwrap(), "id\n");
    Ok(())
}
