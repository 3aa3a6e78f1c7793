//! Behind PgBouncer in transaction mode.

use std::process::Command;

use futures::future::join_all;
use swiftwater_tests::{Process, connect, find_program, free_port, unprivileged};

use super::*;

struct Pooler {
    port: u16,
    _process: Process,
    _folder: Folder,
}

impl Pooler {
    /// Its two connections to the server take turns, so nothing that a client leaves in a session is found again.
    async fn start() -> Self {
        let (folder, port, server) = (Folder::unprivileged("pgbouncer"), free_port(), postgres().await.port());
        let users = folder.write("users.txt", "\"postgres\" \"\"\n");
        let config = format!(
            "[databases]\n* = host=127.0.0.1 port={server}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\n\
             unix_socket_dir =\nauth_type = trust\nauth_file = {}\npool_mode = transaction\ndefault_pool_size = 2\n\
             server_round_robin = 1\n",
            users.display()
        );
        let program = find_program("pgbouncer", &["/usr/sbin".as_ref()], "Install it: `apt install pgbouncer`.");
        let mut process =
            Process::spawn(unprivileged(&mut Command::new(program)).arg(folder.write("config.ini", config)));
        process.wait_for_output("process up").await;
        Self { port, _process: process, _folder: folder }
    }
}

#[tokio::test]
async fn flows_share_a_poolers_connections_and_leave_nothing_in_them() {
    let (pooler, database) = (Pooler::start().await, postgres().await.database().await);
    let flows = [("a", Delivery::AtLeastOnce), ("b", Delivery::AtLeastOnce), ("c", Delivery::ExactlyOnce)];
    join_all(flows.map(async |(name, delivery)| {
        database.execute(&format!("CREATE TABLE {name} (id bigint PRIMARY KEY, n bigint CHECK (n <> 77))")).await;
        let job =
            Job { flow: name, tune: |flow| _ = flow.on_bad_row(OnBadRow::Skip), ..Job::on(database.clone(), NUMBERS) };
        job.push_ids(0..300);
        let sink = job.sink().port(pooler.port).table(name).delivery(delivery);
        job.drain(sink.batch_size(10).retry_timeout(Duration::ZERO)).await;
        assert_eq!(job.value(&format!("SELECT count(*) FROM {name}")).await, "299");
    }))
    .await;

    let client = connect(&database.url_at(pooler.port)).await;
    for _ in 0..2 {
        let left =
            "SELECT current_setting('statement_timeout') = '0' AND NOT EXISTS (SELECT FROM pg_prepared_statements)";
        assert!(client.query_typed_one(left, &[]).await.unwrap().get::<_, bool>(0));
    }
}

#[tokio::test]
async fn a_server_connection_that_dies_behind_the_pooler_costs_no_row() {
    let pooler = Pooler::start().await;
    let job = Job { tune: rare_checkpoints, ..Job::new(NUMBERS, "").await };
    let running = job.start(job.sink().port(pooler.port).batch_size(10)).await;
    job.push_ids(0..15);
    let writing = "state = 'idle in transaction' AND backend_xid IS NOT NULL";
    wait_for_connections(&job, writing, 1).await;
    let end = format!(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = current_database() AND {writing}"
    );
    job.database.execute(&end).await;
    running.process_all_available().await.unwrap();
    running.stop().await.unwrap();
    job.assert_each_id_once(15).await;
}
