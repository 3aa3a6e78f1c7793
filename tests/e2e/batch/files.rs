//! Delta tables and files as destinations, and as tables that stream.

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

#[tokio::test]
async fn a_query_gets_the_columns_that_it_asks_for() -> Result<()> {
    async fn check(place: impl IntoTable + IntoDestination + Clone, count: usize) -> Result<()> {
        // The random columns make it too large to be loaded whole.
        let rows = format!("SELECT id, random() AS x, 'two' AS b, random() AS y, -id AS c FROM ({MANY}) AS many");
        write(&format!("{rows} WHERE id <= {count}"), place.clone(), SaveMode::Overwrite).await?;
        assert_eq!(ask(place.clone(), "SELECT c, id, b FROM t WHERE c > -2").await?, ["-1|1|two"]);
        assert_eq!(ask(place, "SELECT count(*) FROM t").await?, [count.to_string()]);
        Ok(())
    }
    let folder = Folder::new("batch");
    check(Parquet::new(folder.path().join("a.parquet")), 100_000).await?;
    check(Delta::new(folder.path().join("delta")), 100_000).await?;
    check(Json::new(folder.path().join("a.json")), 20_000).await?;
    check(Csv::new(folder.path().join("a.csv")), 25_000).await
}

/// Megabytes of it, so that it is read in pieces. Most line breaks are inside quotes.
fn long_csv(line_break: &str) -> String {
    let note = format!("{}{line_break}", "é".repeat(40)).repeat(9);
    let rows = (1..=3000).map(|id| format!("{id};\"{note}\"{line_break}"));
    format!("id;note{line_break}{}", rows.collect::<String>())
}

#[tokio::test]
async fn a_long_text_file_keeps_its_rows_types_and_line_numbers() -> Result<()> {
    let folder = Folder::new("batch");
    let path = folder.path().join("long");
    for line_break in ["\n", "\r\n", "\r"] {
        let text = long_csv(line_break);
        folder.write("long", format!("{text}0.5;"));
        let summary = ask(Csv::new(&path), "SELECT count(*), sum(id), count(DISTINCT note) FROM t").await?;
        assert_eq!(summary, ["3001|4501500.5|1"]);
        assert_fails(ask(Csv::new(&path).schema("id INT"), SUM).await, "line 30002: column `id`");
        folder.write("long", format!("{text}1;\"open"));
        assert_fails(ask(Csv::new(&path), SUM).await, "line 30002: a quote is never closed");
        let line = format!(r#"{{"id":1,"note":"{}"}}{line_break}"#, "é".repeat(400));
        folder.write("long", line.repeat(3000) + "{");
        assert_fails(ask(Json::new(&path), SUM).await, "line 3001:");
    }
    Ok(())
}

#[tokio::test]
async fn a_query_reads_no_further_in_a_file_than_it_needs() -> Result<()> {
    let folder = Folder::new("batch");
    folder.write("long", long_csv("\n"));
    let first = over(Csv::new(folder.path().join("long")), "SELECT id FROM t LIMIT 1").await?;
    folder.write("long", long_csv("\n").replace("\n3000;", "\nbroken;"));
    assert_eq!(first.collect().await?[0].num_rows(), 1);
    Ok(())
}
