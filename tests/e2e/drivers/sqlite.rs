//! The format `adbc`, with the real driver for SQLite.

use std::time::Duration;

use futures::StreamExt;
use swiftwater::SaveMode;
use swiftwater_tests::{Folder, adbc_driver};

use super::contract::{actions_all_run, numbers, save_modes_hold, values_survive};
use super::{Place, assert_fails};

async fn through_sqlite(folder: &Folder) -> Place {
    let place = Place::new("adbc").with("driver", adbc_driver("sqlite").await.display());
    place.with("uri", folder.path().join("data.db").display())
}

/// Begins a read of `table`, which holds a lock on the file until the result is dropped.
async fn open_read(table: &Place) -> impl Sized + use<> {
    let mut batches = table.query("SELECT id FROM t").await.unwrap().batches().await.unwrap();
    batches.next().await.unwrap().unwrap();
    batches
}

async fn release_soon(lock: impl Sized) {
    tokio::time::sleep(Duration::from_millis(300)).await;
    drop(lock);
}

#[tokio::test]
async fn sqlite_keeps_its_four_types_and_the_save_modes() {
    let folder = Folder::new("sqlite");
    let place = through_sqlite(&folder).await;
    values_survive(&place.table("a"), &["exact", "day", "local", "zoned"]).await;
    save_modes_hold(&place.table("b")).await;
    assert_eq!(place.table("sqlite_master").rows("SELECT name FROM t ORDER BY name").await, ["a", "b"]);
}

#[tokio::test]
async fn a_table_is_copied_within_one_sqlite_file() {
    let folder = Folder::new("sqlite");
    let place = through_sqlite(&folder).await;
    place.table("a").write(numbers(0..50_000).await, SaveMode::Append).await.unwrap();
    for name in ["b", "a"] {
        let rows = place.table("a").query("SELECT id, repeat('x', 100) AS filler FROM t").await.unwrap();
        place.table(name).write(rows, SaveMode::Overwrite).await.unwrap();
        assert_eq!(place.table(name).rows("SELECT count(filler) FROM t").await, ["50000"]);
    }
}

#[tokio::test]
async fn a_fraction_among_sqlites_integers_is_not_cut() {
    let folder = Folder::new("sqlite");
    let mixed = through_sqlite(&folder).await.table("(SELECT 1 AS id, 1 AS n UNION ALL SELECT 2, 2.5) AS m");
    let (mixed, query) = (mixed.with("queryOptions.adbc.sqlite.query.batch_rows", 1), "SELECT n FROM t WHERE id = 2");
    assert_fails(mixed.try_rows(query).await, "column `n` began with integers");
    assert_eq!(mixed.with("customSchema", "n DOUBLE").rows(query).await, ["2.5"]);
}

#[tokio::test]
async fn a_write_waits_for_a_read_and_a_read_for_a_write() {
    let folder = Folder::new("sqlite");
    let place = through_sqlite(&folder).await;
    let (long, table) = (place.table("long"), place.table("a"));
    long.write(numbers(0..50_000).await, SaveMode::Append).await.unwrap();
    for mode in [SaveMode::ErrorIfExists, SaveMode::Overwrite, SaveMode::Append] {
        let (lock, rows) = (open_read(&long).await, numbers(0..3).await);
        tokio::join!(table.write(rows, mode), release_soon(lock)).0.unwrap();
    }
    let lock = open_read(&long.with("sessionInitStatement", "BEGIN EXCLUSIVE")).await;
    assert_eq!(tokio::join!(table.rows("SELECT count(*) FROM t"), release_soon(lock)).0, ["6"]);
}

#[tokio::test]
async fn a_lock_that_stays_fails_the_write_and_leaves_the_file_as_it_was() {
    let folder = Folder::new("sqlite");
    let place = through_sqlite(&folder).await;
    let table = place.table("a");
    table.write(numbers(0..50_000).await, SaveMode::Append).await.unwrap();
    let lock = open_read(&table).await;
    assert_fails(table.write(numbers(0..3).await, SaveMode::Overwrite).await, "database is locked");
    drop(lock);
    assert_eq!(table.rows("SELECT count(*) FROM t").await, ["50000"]);
    assert_eq!(place.table("sqlite_master").rows("SELECT name FROM t").await, ["a"]);
}

#[tokio::test]
async fn every_statement_of_an_action_runs() {
    let folder = Folder::new("sqlite");
    actions_all_run(&through_sqlite(&folder).await.table("a")).await;
}
