//! What a stream or a lookup table refuses rather than give a wrong row, and what it leaves in the database.

use swiftwater::connectors::IntoSource;
use swiftwater_engine::{Batch, FlowContext, Location, Output, ReadRequest};

use super::flows::DRAIN;
use super::*;

#[tokio::test]
async fn a_value_that_its_type_cannot_hold_is_a_bad_row_and_never_null() {
    on_each_version(async |case| {
        let rows = "(1, 1), (2, 'NaN'), (3, 'NaN'), (4, NULL), (5, 5)";
        case.execute(&format!("CREATE TABLE orders (id int, quantity numeric(3)); INSERT INTO orders VALUES {rows}"))
            .await;
        let (source, reason) = (case.changes().schema("quantity DECIMAL(3, 0)"), "`quantity` holds a numeric NaN");

        let (mut pipeline, sink, bad) = (Pipeline::new("lenient"), MemorySink::new(), MemorySink::new());
        pipeline.create_view("orders", pipeline.read_stream(source.clone()).unwrap()).unwrap();
        pipeline.create_sink("out", sink.clone()).unwrap();
        pipeline.create_sink("bad", bad.clone()).unwrap();
        pipeline.append_flow("f", "out", pipeline.sql("SELECT quantity FROM orders").unwrap()).dead_letter("bad");
        pipeline.start_with(DRAIN).await.unwrap().await_termination().await.unwrap();
        assert_eq!(lines(&sink.batches()), ["1", "NULL", "5"]);
        assert_eq!(lines(&bad.batches()).iter().filter(|letter| letter.contains(reason)).count(), 2);

        assert_has(&crate::delta::query(case.changes(), "SELECT * FROM t").await.unwrap_err().to_string(), reason);

        assert_eq!(case.drain(source.clone().snapshot(false), DRAIN).await.unwrap(), [""; 0]);
        case.execute("DELETE FROM orders WHERE id = 2").await;
        assert_has(&case.drain(source, DRAIN).await.unwrap_err().to_string(), reason);
        assert_eq!(case.drain(case.changes().schema("quantity STRING"), DRAIN).await.unwrap(), ["delete|NaN"]);
    })
    .await;
}

#[tokio::test]
async fn a_stream_does_not_go_on_after_its_values_were_altered_while_it_was_stopped() {
    on_each_version(async |case| {
        let drain = async |options| case.drain(case.changes().schema("quantity INT"), options).await;
        case.execute(&format!("{ORDERS}; INSERT INTO orders VALUES (1, 4)")).await;
        assert_eq!(drain(DRAIN).await.unwrap(), ["insert|4"]);
        for harmless in [
            "VACUUM FULL orders",
            "ALTER TABLE orders ALTER quantity SET NOT NULL",
            "ALTER TABLE orders ALTER id TYPE bigint",
        ] {
            case.execute(harmless).await;
            assert_eq!(drain(DRAIN).await.unwrap(), [""; 0], "{harmless}");
        }
        for alteration in ["ALTER quantity TYPE int USING quantity * 2", "DROP quantity, ADD quantity int DEFAULT 8"] {
            case.execute(&format!("ALTER TABLE orders {alteration}")).await;
            assert_has(&drain(DRAIN).await.unwrap_err().to_string(), "its columns were altered");
            assert_eq!(drain(RunOptions { full_refresh: true, ..DRAIN }).await.unwrap(), ["insert|8"]);
        }
    })
    .await;
}

#[tokio::test]
async fn a_stream_goes_on_from_the_middle_of_its_snapshot_unless_its_columns_have_changed() {
    on_each_version(async |case| {
        case.execute(&format!("{ORDERS}; INSERT INTO orders SELECT generate_series(1, 9000), 1")).await;
        let (source, mut flow) =
            (case.changes().schema("id INT, quantity INT").into_source().unwrap(), FlowContext::new("p", "f"));
        flow.storage = Some(Location::parse("storage", case.folder.path()).unwrap());
        let request = |columns, resume| ReadRequest { name: "orders".into(), columns, parallelism: 1, resume };
        let (mut output, mut saved) = (Output::default(), None);
        // Each run reads that many rows. The last takes the rest of the snapshot, and the changes.
        for (rows, change) in
            [(1, "DELETE FROM orders WHERE id = 9000"), (8500, "INSERT INTO orders VALUES (0, 1)"), (9002, "")]
        {
            let mut open = source.open(&flow, request(vec![0, 2], saved)).await.unwrap();
            let reader = &mut open.readers[0];
            reader.read_until(None).unwrap();
            while let left @ 1.. = rows - output.batches.iter().map(Batch::len).sum::<usize>() {
                std::future::poll_fn(|cx| reader.poll_read(cx, left, &mut output)).await.unwrap();
            }
            saved = Some(reader.positions());
            if rows == 1 {
                let refusal = source.open(&flow, request(vec![1, 2], saved.clone())).await.err().expect("a refusal");
                assert_has(&refusal.to_string(), "holds a part of a snapshot");
            }
            open.tracker.committed(&reader.positions()).await.unwrap();
            case.execute(change).await;
        }
        let expected = (1..=9000).map(|id| format!("{id}|insert")).chain(["9000|delete".into(), "0|insert".into()]);
        assert!(lines(&Vec::from_iter(output.batches.into_iter().map(|batch| batch.rows))).into_iter().eq(expected));
        let spool = std::fs::read_dir(case.folder.path().join("snapshots")).unwrap().next().unwrap().unwrap();
        assert_eq!(std::fs::read_dir(spool.path()).unwrap().count(), 0);
    })
    .await;
}

#[tokio::test]
async fn a_preview_leaves_no_publication_and_removes_that_of_a_killed_reader() {
    on_each_version(async |case| {
        let table = format!(
            "{{ format = 'postgresql_changes', url = '{}', dbtable = 'orders', schema = 'id INT' }}",
            case.database.url()
        );
        let file = format!(
            "sources.changes = {table}
             tables.orders = {table}
             sinks.out.format = 'console'
             flows.f = {{ target = 'out', sql = 'SELECT id FROM changes JOIN orders USING (id)' }}"
        );
        case.folder.write("p.toml", file);
        case.execute(&format!("{ORDERS}; INSERT INTO orders VALUES (1, 4)")).await;
        let publications = async || case.database.rows("SELECT count(*) FROM pg_publication").await;
        let mut process = Process::spawn(&mut swiftwater(&case.folder, &["run", "p.toml"]));
        process.wait_for_output(r#"{"id":1}"#).await;
        process.kill();
        let readers =
            "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND backend_type = 'walsender'";
        eventually_eq(["0"], async || case.database.rows(readers).await).await;
        assert_eq!(publications().await, ["2"]);

        Process::run(&mut swiftwater(&case.folder, &["preview", "p.toml", "--rows", "1"])).await;
        eventually_eq(["0"], &publications).await;
    })
    .await;
}
