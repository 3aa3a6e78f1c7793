//! An epoch's transaction and its row in the commit table.

use swiftwater_tests::Proxy;

use super::*;

const IN_TRANSACTION: &str = "state = 'idle in transaction' AND backend_xid IS NOT NULL";

async fn job() -> Job {
    Job { tune: rare_checkpoints, ..Job::new(NUMBERS, "").await }
}

#[tokio::test]
async fn an_epoch_is_seen_only_once_it_commits_however_long_it_idles() {
    let job = job().await;
    let running = job.start(job.sink().batch_size(10).timeout(Duration::from_secs(2))).await;
    job.push_ids(0..10);
    // That is longer than the server lets the sink's transactions idle.
    wait_for_connections(&job, &format!("{IN_TRANSACTION} AND xact_start < now() - interval '3.2 s'"), 1).await;
    job.assert_each_id_once(0).await;
    running.stop().await.unwrap();
    job.assert_each_id_once(10).await;

    let flow = &running.flows()[0];
    let row =
        job.value("SELECT pipeline, flow, target, owner, flow_id, generation, epoch FROM swiftwater_commits").await;
    assert_eq!(row, format!("job|flow|public.t|{}|{}|1|0", flow.run_id(), flow.id()));
}

#[tokio::test]
async fn a_connection_lost_at_any_step_leaves_each_row_once() {
    let (job, proxy) = (job().await, Proxy::start(postgres().await.port()));
    let running = job.start(job.sink().port(proxy.port()).batch_size(100)).await;
    // The first is the whole of a query: `BEGIN` mentions `COMMITTED`.
    let steps = ["COMMIT\0", "committed_at", "RELEASE", "BEGIN"];
    for (round, step) in (0..).zip(steps) {
        proxy.lose_reply_to(step.as_bytes());
        job.push_ids(round * 300..round * 300 + 300);
        running.process_all_available().await.unwrap();
        assert!(!proxy.is_armed());
        job.assert_each_id_once(round * 300 + 300).await;
    }

    job.push_ids(1200..1450);
    wait_for_connections(&job, IN_TRANSACTION, 1).await;
    proxy.cut();
    running.process_all_available().await.unwrap();
    job.assert_each_id_once(1450).await;
    running.stop().await.unwrap();
}

#[tokio::test]
async fn an_epoch_too_large_to_keep_restarts_the_flow_with_its_connection_and_loses_nothing() {
    let setup = "CREATE TABLE t (id bigint, filler text);
        CREATE FUNCTION shrink() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN new.filler = NULL; RETURN new; END';
        CREATE TRIGGER shrink BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION shrink();
        CREATE SEQUENCE stored; ALTER TABLE t ADD place bigint DEFAULT nextval('stored')";
    let job = job().await.query("SELECT id, repeat('x', n) AS filler FROM input");
    job.database.execute(setup).await;
    let proxy = Proxy::start(postgres().await.port());
    let running = job.start(job.sink().port(proxy.port()).batch_size(1)).await;
    (0..33).for_each(|id| job.push_pairs([(id, 4 << 20)]));
    job.wait_for("SELECT last_value FROM stored", "33").await;
    proxy.cut();
    running.process_all_available().await.unwrap();
    running.stop().await.unwrap();
    assert_eq!(running.flows()[0].status().restarts, 1);
    job.assert_each_id_once(33).await;
}

#[tokio::test]
async fn a_run_that_dies_between_the_commit_and_its_checkpoint_repeats_nothing() {
    let (job, proxy) = (job().await, Proxy::start(postgres().await.port()));
    for (round, step) in (0..).zip(["COMMIT\0", "committed_at"]) {
        let running = job.start(job.sink().port(proxy.port()).retry_timeout(Duration::ZERO)).await;
        proxy.lose_reply_to(step.as_bytes());
        job.push_ids(round * 300..round * 300 + 300);
        running.process_all_available().await.unwrap();
        assert!(running.flows()[0].status().restarts > 0);
        running.stop().await.unwrap();
        job.assert_each_id_once(round * 300 + 300).await;
    }
}

#[tokio::test]
async fn a_fenced_run_stops_and_commits_nothing_more() {
    let old = job().await;
    let fenced = old.start(old.sink().batch_size(5)).await;
    old.push_ids(0..5);
    wait_for_connections(&old, IN_TRANSACTION, 1).await;

    let new = Job { source: old.source.clone(), ..Job::on(old.database.clone(), NUMBERS) };
    new.drain(new.sink()).await;
    assert_fails(fenced.process_all_available().await, "has taken the table over");
    new.assert_each_id_once(5).await;
}

#[tokio::test]
async fn a_restart_does_not_take_the_table_back_from_a_newer_run() {
    let (old, proxy) = (job().await, Proxy::start(postgres().await.port()));
    let waiting = old.start(old.sink().port(proxy.port()).retry_timeout(Duration::ZERO).batch_size(5)).await;
    proxy.refuse();
    old.push_ids(0..5);
    wait_for_status(&waiting, "from the last checkpoint").await;

    // It has committed nothing, so only the row's owner tells of it.
    let new = Job::on(old.database.clone(), NUMBERS);
    let running = new.start(new.sink()).await;
    proxy.resume();
    assert_fails(waiting.process_all_available().await, "has taken the table over");
    new.push_ids(0..3);
    running.process_all_available().await.unwrap();
    running.stop().await.unwrap();
    new.assert_each_id_once(3).await;
}

#[tokio::test]
async fn a_run_whose_checkpoint_does_not_match_is_refused_and_fences_no_one() {
    let job = job().await;
    let running = job.start(job.sink()).await;
    job.push_ids(0..5);
    running.process_all_available().await.unwrap();

    let stranger = Job::on(job.database.clone(), NUMBERS);
    assert_fails(stranger.try_drain(stranger.sink()).await, "another flow has written there");
    job.push_ids(5..10);
    running.process_all_available().await.unwrap();
    running.stop().await.unwrap();
    job.assert_each_id_once(10).await;

    let afresh = RunOptions { full_refresh: true, ..DRAIN };
    stranger.push_ids(10..12);
    stranger.pipeline(stranger.sink()).unwrap().start_with(afresh).await.unwrap().await_termination().await.unwrap();
    job.assert_each_id_once(12).await;
}

#[tokio::test]
async fn a_database_that_has_lost_commits_stops_the_flow() {
    let job = job().await;
    let running = job.start(job.sink()).await;
    for round in 0..2 {
        job.push_ids(round..round + 1);
        running.process_all_available().await.unwrap();
    }
    job.database.execute("UPDATE swiftwater_commits SET epoch = epoch - 1").await;
    job.push_ids(2..3);
    assert_fails(running.process_all_available().await, "no longer holds this flow's last commit");
    assert_fails(job.try_drain(job.sink()).await, "restored or replaced");
}

#[tokio::test]
async fn a_dropped_table_is_not_quietly_continued() {
    let job = job().await;
    job.push_ids(0..5);
    job.drain(job.sink()).await;
    job.database.execute("DROP TABLE t").await;
    assert_fails(job.try_drain(job.sink()).await, "restored or replaced");
}

#[tokio::test]
async fn a_renamed_flow_goes_on_from_its_checkpoint() {
    let mut job = job().await;
    for (round, name) in (0..).zip(["old", "new", "old"]) {
        job.flow = name;
        job.push_ids(round..round + 1);
        job.drain(job.sink().option("checkpointLocation", job.storage.path().display())).await;
        assert_eq!(job.value("SELECT flow FROM swiftwater_commits").await, name);
    }
    job.assert_each_id_once(3).await;
}
