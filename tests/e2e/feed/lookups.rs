//! A table that is joined, and kept fresh by its changes.

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::*;

/// A flow for each query, over the lookup table `orders` and the stream `input`.
pub(super) struct Joins {
    pub running: Running,
    input: MemorySource,
    sinks: Vec<MemorySink>,
}

impl Joins {
    pub async fn start(case: &Case, queries: &[&str]) -> Self {
        let (mut pipeline, input) = (Pipeline::new("p"), MemorySource::new("id INT", 1).unwrap());
        pipeline.create_view("input", pipeline.read_stream(input.clone()).unwrap()).unwrap();
        pipeline.create_view("orders", pipeline.read(case.changes()).await.unwrap()).unwrap();
        let sinks: Vec<_> = queries.iter().map(|_| MemorySink::new()).collect();
        for (nth, (sql, sink)) in queries.iter().zip(&sinks).enumerate() {
            let name = format!("join-{nth}");
            pipeline.create_sink(&name, sink.clone()).unwrap();
            pipeline.append_flow(&name, &name, pipeline.sql(*sql).unwrap());
        }
        Self { running: pipeline.start().await.unwrap(), input, sinks }
    }

    /// What each query makes of these ids, sorted as text.
    pub async fn look_up(&self, ids: impl Iterator<Item = i32>) -> Vec<Vec<String>> {
        let earlier: Vec<_> = self.sinks.iter().map(|sink| sink.batches().len()).collect();
        let objects: Vec<_> = ids.map(|id| format!(r#"{{"id": {id}}}"#)).collect();
        self.input.push_json(0, &objects.iter().map(String::as_str).collect::<Vec<_>>()).unwrap();
        self.running.process_all_available().await.unwrap();
        self.sinks.iter().zip(earlier).map(|(sink, earlier)| sorted(lines(&sink.batches()[earlier..]))).collect()
    }
}

fn sorted(mut lines: Vec<String>) -> Vec<String> {
    lines.sort();
    lines
}

#[tokio::test]
async fn a_lookup_table_follows_its_changes_and_leaves_no_slot() {
    on_each_version(async |case| {
        case.execute(&format!("{ORDERS}; INSERT INTO orders VALUES (1, 4)")).await;
        let joins = Joins::start(&case, &["SELECT 72 / quantity FROM input LEFT JOIN orders USING (id)"]).await;
        let look_up = async || joins.look_up(1..2).await.concat();
        assert_eq!(look_up().await, ["18"]);
        for (change, expected) in [
            ("UPDATE orders SET quantity = 6", "12"),
            ("DELETE FROM orders", "NULL"),
            ("INSERT INTO orders VALUES (1, 8)", "9"),
            ("TRUNCATE orders; INSERT INTO orders VALUES (1, 9)", "8"),
            ("UPDATE orders SET quantity = 12", "6"),
        ] {
            case.execute(change).await;
            eventually_eq([expected], &look_up).await;
        }
        let lasting = "SELECT count(*) FROM pg_replication_slots WHERE database = current_database() AND NOT temporary";
        assert_eq!(case.database.rows(lasting).await, ["0"]);
    })
    .await;
}

#[tokio::test]
async fn a_join_keeps_its_rows_while_one_cannot_be_computed_and_then_catches_up() {
    on_each_version(async |case| {
        case.execute(&format!("{ORDERS}; INSERT INTO orders VALUES (1, 4)")).await;
        let sql = "SELECT share FROM input JOIN (SELECT id, 12 / quantity AS share FROM orders) o USING (id)";
        let joins = Joins::start(&case, &[sql]).await;
        case.execute("UPDATE orders SET quantity = 0").await;
        let status = || joins.running.flows()[0].status().message;
        eventually("a warning", async || status().contains("keeps its old rows")).await;
        assert_eq!(joins.look_up(1..2).await, [["3"]]);
        case.execute("UPDATE orders SET quantity = 2").await;
        eventually_eq([["6"]], async || joins.look_up(1..2).await).await;
    })
    .await;
}

#[tokio::test]
async fn every_kind_of_join_agrees_with_postgres_after_random_changes() {
    let queries = [
        "SELECT input.id, quantity, note FROM input LEFT JOIN orders ON input.id = orders.id",
        "SELECT input.id, twice FROM input JOIN (SELECT id, 2 * quantity AS twice FROM orders WHERE quantity > 1) o
         ON input.id = o.id AND o.twice <> input.id",
        "SELECT id FROM input WHERE id IN (SELECT id FROM orders)",
        "SELECT id FROM input WHERE id NOT IN (SELECT id FROM orders WHERE quantity = 0)",
        "SELECT id FROM input CROSS JOIN (SELECT 1 AS one FROM orders WHERE id = 3) o",
        "SELECT id, total FROM input JOIN (SELECT id, sum(quantity) AS total FROM orders GROUP BY id) o USING (id)",
    ];
    on_each_version(async |case| {
        let tables = "CREATE TABLE input AS SELECT generate_series(0, 11) AS id;
                      CREATE TABLE orders AS SELECT n % 10 AS id, n % 4 AS quantity, 'old' AS note FROM generate_series(1, 200) n";
        case.execute(tables).await;
        let (joins, mut random) = (Joins::start(&case, &queries).await, StdRng::seed_from_u64(9));
        for (nth, flow) in joins.running.flows().iter().enumerate() {
            assert_eq!(flow.explain().contains("kept fresh by its changes"), nth < 5, "{}", flow.explain());
        }
        let client = case.database.client().await;
        for round in 0..12 {
            for _ in 0..8 {
                let (id, quantity) = (random.random_range(0..12), random.random_range(0..4));
                let change = match random.random_range(0..8) {
                    0..3 => format!("INSERT INTO orders VALUES ({id}, {quantity}, 'new'), ({id}, {quantity}, 'new')"),
                    3 | 4 => format!("UPDATE orders SET quantity = {quantity}, note = '{round}' WHERE id = {id}"),
                    5 => format!("UPDATE orders SET id = NULL WHERE id = {id} AND quantity = {quantity}"),
                    _ => format!("DELETE FROM orders WHERE id = {id} OR id IS NULL"),
                };
                client.batch_execute(&change).await.unwrap();
            }
            let mut expected = Vec::new();
            for sql in queries {
                expected.push(sorted(case.database.rows(sql).await));
            }
            eventually_eq(expected, async || joins.look_up(0..12).await).await;
        }
    })
    .await;
}
