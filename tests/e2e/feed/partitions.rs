//! A partitioned table as a stream, and as a lookup table.

use super::flows::DRAIN;
use super::lookups::Joins;
use super::*;

/// The second partition has its columns in another order.
const PARTITIONED: &str = "
    CREATE TABLE orders (id int, quantity int) PARTITION BY LIST (id);
    CREATE TABLE one PARTITION OF orders FOR VALUES IN (1);
    CREATE TABLE two (quantity int, id int); ALTER TABLE orders ATTACH PARTITION two FOR VALUES IN (2);
    INSERT INTO orders VALUES (1, 10), (2, 20)";
const THIRD: &str = "CREATE TABLE three PARTITION OF orders FOR VALUES IN (3)";
const ATTACH_FOURTH: &str =
    "CREATE TABLE four AS SELECT 4 AS id, 40 AS quantity; ALTER TABLE orders ATTACH PARTITION four FOR VALUES IN (4)";

#[tokio::test]
async fn a_stream_follows_all_partitions_and_stops_at_rows_that_come_or_go_with_one() {
    on_each_version(async |case| {
        let drain = async |options| case.drain(case.changes().schema("quantity INT"), options).await;
        let refresh = RunOptions { full_refresh: true, ..DRAIN };
        case.execute(PARTITIONED).await;
        assert_eq!(drain(DRAIN).await.unwrap(), ["insert|10", "insert|20"]);
        case.execute(&format!("{THIRD}; INSERT INTO orders VALUES (1, 11), (2, 21), (1, 12)")).await;
        assert_eq!(drain(DRAIN).await.unwrap(), ["insert|11", "insert|21", "insert|12"]);
        case.execute("UPDATE orders SET id = 3 WHERE quantity = 21").await;
        assert_eq!(drain(DRAIN).await.unwrap(), ["delete|21", "insert|21"]);

        case.execute("ALTER TABLE orders DETACH PARTITION one").await;
        let refusal = drain(DRAIN).await.unwrap_err().to_string();
        assert_has(&refusal, "lost a partition");
        assert_has(&refusal, "`--full-refresh-of f`");
        assert_eq!(drain(refresh).await.unwrap(), ["insert|20", "insert|21"]);
        case.execute("DELETE FROM one").await;
        assert_eq!(drain(DRAIN).await.unwrap(), [""; 0]);

        case.execute(ATTACH_FOURTH).await;
        for _ in 0..2 {
            assert_has(&drain(DRAIN).await.unwrap_err().to_string(), "public.four joined public.orders with rows");
        }
    })
    .await;
}

#[tokio::test]
async fn a_lookup_table_follows_its_partitions_however_they_change() {
    on_each_version(async |case| {
        case.execute(PARTITIONED).await;
        let joins = Joins::start(&case, &["SELECT quantity FROM input JOIN orders USING (id)"]).await;
        let replace = format!("{ATTACH_FOURTH}; DROP TABLE one");
        for change in
            ["UPDATE orders SET quantity = quantity + 1", THIRD, "INSERT INTO orders VALUES (3, 30)", &replace]
        {
            case.execute(change).await;
            let expected = case.database.rows("SELECT quantity FROM orders ORDER BY 1").await;
            eventually_eq(expected, async || joins.look_up(1..5).await.concat()).await;
        }
    })
    .await;
}
