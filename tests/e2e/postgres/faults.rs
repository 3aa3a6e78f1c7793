//! Servers and networks that fail while rows flow.

use swiftwater_tests::{PostgresServer, Proxy};

use super::*;

const KEYED: &str = "CREATE TABLE t (id bigint PRIMARY KEY, n bigint)";

#[tokio::test]
async fn a_restart_and_a_crash_of_the_server_lose_and_repeat_nothing() {
    let mut server = PostgresServer::start().await;
    let keyless = Job::on(server.database().await, NUMBERS);
    let keyed =
        Job::on(server.database().await, NUMBERS).query("SELECT id % 10 AS id, count(*) AS n FROM input GROUP BY 1");
    let jobs = [&keyless, &keyed];
    let flows = [keyless.start(keyless.sink().batch_size(7)).await, keyed.start(keyed.sink()).await];

    let (mut pushed, done) = (0, std::cell::Cell::new(false));
    let load = async {
        while !done.get() {
            jobs.iter().for_each(|job| job.push_ids(pushed..pushed + 10));
            pushed += 10;
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    let faults = async {
        keyless.wait_for("SELECT count(*) > 0 FROM t", "t").await;
        server.restart().await;
        let stored = keyless.value("SELECT count(*) FROM t").await;
        keyless.wait_for(&format!("SELECT count(*) > {stored} FROM t"), "t").await;
        server.stop();
        wait_for_status(&flows[1], "trying again").await;
        server.restart().await;
        done.set(true);
    };
    tokio::join!(load, faults);

    for running in flows {
        running.process_all_available().await.unwrap();
        running.stop().await.unwrap();
    }
    keyless.assert_each_id_once(pushed).await;
    assert_eq!(keyed.table().await, (0..10).map(|id| format!("{id}|{}", pushed / 10)).collect::<Vec<_>>());
}

#[tokio::test]
async fn a_write_that_fails_midway_is_retried_without_repeats() {
    let setup = "CREATE TABLE t (id bigint, n bigint); CREATE SEQUENCE seen;
        CREATE FUNCTION once() RETURNS trigger LANGUAGE plpgsql AS
            $$ BEGIN IF nextval('seen') = 150 THEN RAISE serialization_failure; END IF; RETURN new; END $$;
        CREATE TRIGGER once BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION once()";
    for delivery in DELIVERIES {
        let job = Job::new(NUMBERS, setup).await;
        job.push_ids(0..300);
        job.drain(job.sink().delivery(delivery).batch_size(100)).await;
        job.assert_each_id_once(300).await;
    }
}

#[tokio::test]
async fn a_stalled_write_times_out_shows_in_the_status_and_cannot_land_late() {
    for delivery in DELIVERIES {
        let (job, proxy) = (Job::new(NUMBERS, KEYED).await, Proxy::start(postgres().await.port()));
        let sink = job.sink().port(proxy.port()).delivery(delivery).timeout(Duration::from_secs(2));
        let running = job.start(sink).await;
        job.push_pairs([(1, 1)]);
        running.process_all_available().await.unwrap();

        proxy.stall_existing();
        job.push_pairs([(1, 2)]);
        wait_for_status(&running, "waiting for the server").await;
        running.process_all_available().await.unwrap();
        job.push_pairs([(1, 3)]);
        running.process_all_available().await.unwrap();
        assert!(!running.flows()[0].status().message.contains("server"));

        proxy.resume();
        running.stop().await.unwrap();
        wait_for_connections(&job, "true", 0).await;
        assert_eq!(job.table().await, ["1|3"]);
    }
}

#[tokio::test]
async fn the_flow_restarts_when_retries_run_out_and_loses_nothing() {
    let (job, proxy) = (Job::new(NUMBERS, KEYED).await, Proxy::start(postgres().await.port()));
    let running = job.start(job.sink().port(proxy.port()).retry_timeout(Duration::from_millis(200))).await;
    proxy.refuse();
    job.push_ids(0..5);
    wait_for_status(&running, "from the last checkpoint").await;
    proxy.resume();
    running.process_all_available().await.unwrap();
    running.stop().await.unwrap();
    job.assert_each_id_once(5).await;
}

#[tokio::test]
async fn a_write_that_outlives_its_run_cannot_replace_the_next_runs_rows() {
    let setup = "CREATE FUNCTION gate() RETURNS trigger LANGUAGE plpgsql AS
            'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN new; END';
        CREATE TRIGGER gate BEFORE INSERT ON t FOR EACH ROW WHEN (new.n = 1) EXECUTE FUNCTION gate()";
    let (job, proxy) = (Job::new(NUMBERS, &format!("{KEYED}; {setup}")).await, Proxy::start(postgres().await.port()));
    let gate = job.database.client().await;
    gate.batch_execute("BEGIN; SELECT pg_advisory_xact_lock(1)").await.unwrap();
    let running = job.start(job.sink().port(proxy.port()).retry_timeout(Duration::ZERO)).await;
    job.push_pairs([(1, 1)]);
    wait_for_connections(&job, "wait_event_type = 'Lock'", 1).await;
    proxy.refuse();
    wait_for_status(&running, "from the last checkpoint").await;
    running.stop().await.unwrap_err();

    job.push_pairs([(1, 2)]);
    job.drain(job.sink().batch_interval(Duration::from_hours(1))).await;
    gate.batch_execute("COMMIT").await.unwrap();
    wait_for_connections(&job, "true", 0).await;
    assert_eq!(job.table().await, ["1|2"]);
}

#[tokio::test]
async fn the_victim_of_a_deadlock_tries_again() {
    for delivery in DELIVERIES {
        let job = Job::new(NUMBERS, &format!("{KEYED}; INSERT INTO t VALUES (1, 0), (2, 0), (3, 0)")).await;
        let (gate, rival) = (job.database.client().await, job.database.client().await);
        gate.batch_execute("BEGIN; UPDATE t SET n = 9 WHERE id = 2").await.unwrap();
        rival.batch_execute("SET deadlock_timeout = '1h'; BEGIN; UPDATE t SET n = 9 WHERE id = 3").await.unwrap();
        let running = job.start(job.sink().delivery(delivery)).await;
        job.push_pairs([(1, 5), (2, 5), (3, 5)]);
        wait_for_connections(&job, "wait_event_type = 'Lock'", 1).await;
        // The sink closes the cycle and only it looks for one, so it is the victim.
        let let_the_sink_through = async {
            let waiting =
                "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'";
            job.wait_for(waiting, "2").await;
            gate.batch_execute("ROLLBACK").await
        };
        tokio::try_join!(rival.batch_execute("UPDATE t SET n = 9 WHERE id = 1; COMMIT"), let_the_sink_through).unwrap();
        running.process_all_available().await.unwrap();
        assert_eq!(job.table().await, ["1|5", "2|5", "3|5"]);
        running.stop().await.unwrap();
    }
}

#[tokio::test]
async fn flows_that_write_the_same_keys_in_opposite_orders_do_not_deadlock() {
    let rising = Job::new(NUMBERS, KEYED).await;
    let falling = Job { flow: "falling", ..Job::on(rising.database.clone(), NUMBERS) };
    for round in 0..15 {
        rising.push_pairs((0..1000).map(|id| (id, round)));
        falling.push_pairs((0..1000).rev().map(|id| (id, round)));
    }
    let no_retries = || rising.sink().retry_timeout(Duration::ZERO);
    tokio::join!(rising.drain(no_retries()), falling.drain(no_retries()));
    assert_eq!(rising.value("SELECT count(*), min(n) FROM t").await, "1000|14");
}

#[tokio::test]
async fn a_blocked_database_holds_the_source_back() {
    let job = Job::new(NUMBERS, KEYED).await;
    let mut pipeline = job.pipeline(job.sink().batch_size(100)).unwrap();
    let (sender, reported) = std::sync::mpsc::channel();
    pipeline.on_progress(move |report| _ = sender.send(report.num_input_rows));
    let running = pipeline.report_every(Duration::from_millis(100)).start().await.unwrap();
    let blocker = job.database.client().await;
    blocker.batch_execute("BEGIN; LOCK t").await.unwrap();
    (0..100).for_each(|batch| job.push_ids(batch * 100..batch * 100 + 100));
    wait_for_status(&running, "waiting for the server").await;
    let read: u64 = reported.try_iter().sum();
    assert!((100..2000).contains(&read), "{read} rows were read");
    blocker.batch_execute("COMMIT").await.unwrap();
    running.process_all_available().await.unwrap();
    job.assert_each_id_once(10_000).await;
    running.stop().await.unwrap();
}
