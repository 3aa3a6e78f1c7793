//! The three inventory examples, unchanged, behind the change feed of a real PostgreSQL.

#[path = "../../../pipelines/examples/inventory.rs"]
mod example;

use std::process::Command;
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use swiftwater_tests::{Database, PATIENCE, Process};

use super::*;
use crate::cli::swiftwater;
use crate::feed::logical;

const TEST: &str = "each_way_matches_the_database_after_random_changes_with_kills_in_between";
const STOCKS: [&str; 3] = ["view/tables/stock", "layers/tables/stock", "stock"];

fn random_change(random: &mut StdRng) -> String {
    let (id, item, quantity) = (random.random_range(0..40), random.random_range(0..15), random.random_range(1..100));
    match random.random_range(0..7) {
        0..3 => format!("INSERT INTO orders VALUES ({id}, {item}, {quantity}) ON CONFLICT DO NOTHING;"),
        3 => format!("UPDATE orders SET quantity = {quantity} WHERE item_id = {item};"),
        4 => format!("UPDATE orders SET item_id = {item} WHERE id = {id};"),
        _ => format!("DELETE FROM orders WHERE id = {id};"),
    }
}

pub(super) fn merge_example() -> Command {
    let mut merge = Command::new(std::env::current_exe().unwrap());
    merge.args([TEST, "--nocapture"]).env("AS_EXAMPLE", "1");
    merge
}

/// The feed, and the three ways.
fn start_all(lake: &Folder, database: &Database) -> [Process; 4] {
    let feed = ["feed", "start", "--schema", "public", "--to", ".", "--flush-interval", "100ms", "--url"];
    let file = |name| format!("{}/../examples/inventory/{name}.toml", env!("CARGO_MANIFEST_DIR"));
    let commands = [
        swiftwater(lake, &[&feed[..], &[database.url().as_str()][..]].concat()),
        swiftwater(lake, &["run", &file("view")]),
        swiftwater(lake, &["run", &file("layers")]),
        merge_example(),
    ];
    commands.map(|mut command| Process::spawn(command.env("LAKE", lake.path())))
}

async fn stocks(lake: &Folder, processes: &mut [Process]) -> Vec<Vec<String>> {
    for process in processes {
        assert!(process.exit_status().is_none(), "{}", process.output());
    }
    // The merge keeps an item that has no order left, with zeros.
    let sql = "SELECT item_id, quantity, orders FROM t WHERE orders <> 0 OR quantity <> 0 ORDER BY item_id";
    futures::future::join_all(STOCKS.map(|table| query(lake.path().join(table), sql))).await
}

#[tokio::test]
async fn each_way_matches_the_database_after_random_changes_with_kills_in_between() {
    // The example in Rust must be a process of its own to be killed.
    if std::env::var_os("AS_EXAMPLE").is_some() {
        return std::thread::spawn(example::main).join().unwrap().unwrap();
    }
    let (server, lake, mut random) = (logical().start().await, Folder::new("inventory"), StdRng::seed_from_u64(9));
    let database = server.database().await;
    let table = "CREATE TABLE orders (id int PRIMARY KEY, item_id int, quantity int);
                 ALTER TABLE orders REPLICA IDENTITY FULL; INSERT INTO orders VALUES (0, 0, 1), (1, 0, 2)";
    database.execute(table).await;
    let client = database.client().await;
    let mut change = async || {
        let transaction: String = (0..random.random_range(1..9)).map(|_| random_change(&mut random)).collect();
        client.batch_execute(&transaction).await.unwrap();
        tokio::time::sleep(Duration::from_millis(random.random_range(0..200))).await;
    };
    let run = async {
        for _ in 0..4 {
            // Each is killed at work, and only once it has got further than in the round before.
            let before = stocks(&lake, &mut []).await;
            let mut processes = start_all(&lake, &database);
            while stocks(&lake, &mut processes).await.iter().zip(&before).any(|(now, before)| now == before) {
                change().await;
            }
            for process in &mut processes {
                change().await;
                process.kill();
            }
        }
    };
    tokio::time::timeout(PATIENCE, run).await.expect("every table moves on in every round");

    // The history is in order, so a table that has this row has all before it.
    database.execute("INSERT INTO orders VALUES (99, 99, 1)").await;
    let expected = database.rows("SELECT item_id, sum(quantity), count(*) FROM orders GROUP BY 1 ORDER BY 1").await;
    assert!(expected.len() > 5, "{expected:?}");
    let mut processes = start_all(&lake, &database);
    swiftwater_tests::eventually_eq(vec![expected; 3], async || stocks(&lake, &mut processes).await).await;
}
