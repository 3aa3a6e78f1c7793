//! A table's changes as a stream, and as a lookup table.

use rand::SeedableRng;
use rand::rngs::StdRng;

use super::crashes::random_change;
use super::*;

pub(super) const DRAIN: RunOptions = RunOptions { available_now: true, full_refresh: false };

impl Case {
    pub(super) fn changes(&self) -> PostgresChanges {
        PostgresChanges::url(self.database.url()).table("orders")
    }

    /// What one run adds.
    pub(super) async fn drain(&self, source: PostgresChanges, options: RunOptions) -> swiftwater::Result<Vec<String>> {
        let (mut pipeline, sink) = (Pipeline::new("p").storage(self.folder.path()), MemorySink::new());
        pipeline.create_view("orders", pipeline.read_stream(source)?)?;
        pipeline.create_sink("out", sink.clone())?;
        pipeline.append_flow("f", "out", pipeline.sql("SELECT _pg_change_type, quantity FROM orders")?);
        pipeline.start_with(options).await?.await_termination().await?;
        Ok(lines(&sink.batches()))
    }
}

#[tokio::test]
async fn a_stream_starts_with_the_rows_goes_on_from_its_checkpoint_and_never_passes_a_gap() {
    on_each_version(async |case| {
        let source = case.changes().schema("id INT, quantity BIGINT");
        let drain = async |options| case.drain(source.clone(), options).await;
        let refresh = RunOptions { full_refresh: true, ..DRAIN };
        case.execute(&format!("{ORDERS}; INSERT INTO orders VALUES (1, 4)")).await;
        assert_eq!(drain(DRAIN).await.unwrap(), ["insert|4"]);
        case.execute("ALTER TABLE orders ADD note text; UPDATE orders SET quantity = 6").await;
        assert_eq!(drain(DRAIN).await.unwrap(), ["update_preimage|4", "update_postimage|6"]);
        assert_eq!(drain(DRAIN).await.unwrap(), [""; 0]);

        case.execute("TRUNCATE orders; INSERT INTO orders VALUES (2, 7)").await;
        assert_has(&drain(DRAIN).await.unwrap_err().to_string(), "was truncated");
        assert_eq!(drain(refresh).await.unwrap(), ["insert|7"]);

        let slots = "FROM pg_replication_slots WHERE database = current_database()";
        eventually_eq(["f"], async || case.database.rows(&format!("SELECT active {slots}")).await).await;
        case.execute(&format!("SELECT pg_drop_replication_slot(slot_name) {slots}")).await;
        assert_has(&drain(DRAIN).await.unwrap_err().to_string(), "is gone, so there is a gap");
        assert_eq!(case.drain(source.clone().snapshot(false), refresh).await.unwrap(), [""; 0]);
    })
    .await;
}

#[tokio::test]
async fn a_stream_that_would_be_wrong_is_refused() {
    on_each_version(async |case| {
        case.execute(&format!("{ORDERS}; CREATE TABLE bare (quantity int); ALTER TABLE bare REPLICA IDENTITY DEFAULT"))
            .await;
        case.execute("CREATE TABLE parent (quantity int); CREATE TABLE heir () INHERITS (parent)").await;
        for (source, expected) in [
            (case.changes(), "`schema` is required"),
            (case.changes().schema("quantity SMALLINT"), "declare it as INT"),
            (case.changes().schema("quantity INT, idd INT"), "did you mean `id`?"),
            (case.changes().schema("quantity INT").table("bare"), "REPLICA IDENTITY FULL"),
            (case.changes().schema("quantity INT").table("parent"), "inherited from"),
            (case.changes().schema("quantity INT").table("none"), "there is no table public.none"),
        ] {
            assert_has(&case.drain(source, DRAIN).await.unwrap_err().to_string(), expected);
        }
    })
    .await;
}

#[tokio::test]
async fn each_change_reaches_a_sink_once_through_kills_inside_transactions() {
    on_each_version(async |case| {
        let url = case.database.url();
        let file = format!(
            r#"name = "p"
               storage = "checkpoints"
               sources.orders = {{ format = "postgresql_changes", url = "{url}", dbtable = "orders", schema = "id INT, quantity INT" }}
               sinks.log = {{ format = "postgresql", url = "{url}", dbtable = "log" }}
               flows.copy = {{ target = "log", interval = "10 ms", sql = "SELECT id, quantity, _sort_by AS nth, {SIGN} AS sign FROM orders" }}"#
        );
        case.folder.write("p.toml", file);
        case.execute(&format!("{ORDERS}; INSERT INTO orders VALUES (0, 1)")).await;
        let drain = async || Process::run(&mut swiftwater(&case.folder, &["run", "p.toml", "--available-now"])).await;
        drain().await;
        let (mut random, logged) = (StdRng::seed_from_u64(9), async || case.database.rows("SELECT count(*) FROM log").await);
        for round in 1..=4 {
            let before = logged().await;
            case.execute(&format!("INSERT INTO orders SELECT {round} * 100000 + generate_series(1, 10000), 1")).await;
            case.execute(&(0..10).map(|_| random_change(&mut random)).collect::<String>()).await;
            let mut process = Process::spawn(&mut swiftwater(&case.folder, &["run", "p.toml"]));
            process.wait_until("some rows", async |_| logged().await != before).await;
            process.kill();
        }
        drain().await;
        let net = "SELECT id, quantity, sum(sign) FROM log GROUP BY 1, 2 HAVING sum(sign) <> 0 ORDER BY 1";
        assert!(case.database.rows(net).await == case.database.rows("SELECT id, quantity, 1 FROM orders ORDER BY 1").await);
        assert_eq!(case.database.rows("SELECT count(*) - count(DISTINCT nth) FROM log").await, ["0"]);
    })
    .await;
}
