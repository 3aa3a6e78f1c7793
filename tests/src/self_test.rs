//! The servers' own promises, on which every other test leans.

use std::path::PathBuf;
use std::process::Command;

use rdkafka::consumer::{BaseConsumer, Consumer};

use crate::*;

#[tokio::test]
async fn the_broker_keeps_records_and_serves_every_listener() {
    let mut kafka = KafkaServer::builder().secured().proxied().start().await;
    let topic = kafka.topic(1).await;
    kafka.produce(&topic, ["a", "b"]).await;
    kafka.grow(&topic, 2).await;
    kafka.produce(&topic, [Record::new("c").partition(1).header("h", "v")]).await;
    kafka.restart().await;
    kafka.delete_records(&topic, 0, 1).await;

    let records = Broker::at(&kafka.proxy().address()).consume(&topic, 2).await;
    assert_eq!(records.iter().map(Record::text).collect::<Vec<_>>(), ["b", "c"]);
    assert_eq!(kafka.end_offsets(&topic).await, [2, 1]);
    assert_eq!(kafka.group_offsets("nobody", &topic).await, [None, None]);

    for (protocol, mechanism) in [("SSL", "PLAIN"), ("SASL_PLAINTEXT", "PLAIN"), ("SASL_SSL", "SCRAM-SHA-512")] {
        let client: BaseConsumer = Broker::at(&kafka.secure_brokers(protocol))
            .config()
            .set("security.protocol", protocol)
            .set("ssl.ca.location", kafka.ca_file().to_string_lossy())
            .set("sasl.mechanism", mechanism)
            .set("sasl.username", SASL_USER)
            .set("sasl.password", SASL_PASSWORD)
            .create()
            .unwrap();
        assert_eq!(client.fetch_watermarks(&topic, 1, PATIENCE).unwrap(), (0, 1), "{protocol}");
    }
}

#[tokio::test]
async fn a_secured_database_refuses_plain_connections_and_survives_a_crash() {
    let mut server = PostgresServer::builder().tls().password("p@ss'word").start().await;
    let database = server.database().await;
    database.execute("CREATE TABLE t AS SELECT 7 AS n, NULL AS note").await;
    assert!(tokio_postgres::connect(&database.url(), tokio_postgres::NoTls).await.is_err());
    server.stop();
    server.restart().await;
    assert_eq!(database.rows("SELECT * FROM t").await, ["7|NULL"]);
}

#[tokio::test]
async fn the_proxy_loses_a_reply_after_delivering_its_request() {
    let server = PostgresServer::builder().password("p@ss'word").start().await;
    let (database, proxy) = (server.database().await, Proxy::start(server.port()));
    let url = database.url_at(proxy.port());

    proxy.lose_reply_to(b"CREATE");
    assert!(connect(&url).await.batch_execute("CREATE TABLE t AS SELECT 1").await.is_err());
    assert_eq!(database.rows("SELECT * FROM t").await, ["1"]);

    let stalled = connect(&url).await;
    proxy.stall_existing();
    let answered = async {
        connect(&url).await.batch_execute("SELECT 1").await.unwrap();
        proxy.cut();
    };
    assert!(tokio::join!(stalled.batch_execute("SELECT 1"), answered).0.is_err());
}

#[tokio::test]
async fn a_killed_test_process_leaves_no_server_and_no_folder() {
    if std::env::var_os("BE_KILLED").is_some() {
        let server = postgres().await;
        println!("\nstarted {} {} .", server.port(), server.ca_file().parent().unwrap().display());
        return std::future::pending().await;
    }
    let mut this_test = Command::new(std::env::current_exe().unwrap());
    let mut victim = Process::spawn(this_test.args(["a_killed_test_process", "--nocapture"]).env("BE_KILLED", "1"));
    victim.wait_for_output(" .\n").await;
    let said = victim.stdout();
    let (port, folder) = said.split_once("started ").unwrap().1.split_once(' ').unwrap();
    let (address, folder) = (format!("127.0.0.1:{port}"), PathBuf::from(folder.split_once(" .\n").unwrap().0));
    assert!(folder.exists());

    victim.kill();
    eventually("clean-up", async || !folder.exists() && std::net::TcpStream::connect(&address).is_err()).await;
}
