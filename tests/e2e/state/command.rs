//! `swiftwater state`, through the binary.

use swiftwater_tests::{Folder, Process, Record, kafka, postgres};

use super::*;
use crate::cli::{failure, json_lines, swiftwater};

#[tokio::test]
async fn state_is_listed_and_queried_with_no_broker_and_no_database() {
    let (kafka, database, folder) = (kafka().await, postgres().await.database().await, Folder::new("state"));
    let (topic, file) =
        (kafka.topic(1).await, concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/totals_to_postgres.toml"));
    let payment = |(user, amount)| Record::new(json!({"user_id": user, "amount": amount}).to_string());
    kafka.produce(&topic, [("ann", 5), ("bob", 7), ("ann", 6)].map(payment)).await;
    let command = |arguments: &[&str], brokers: &str, url: &str| {
        let mut command = swiftwater(&folder, arguments);
        command.envs([("BROKERS", brokers), ("DATABASE_URL", url), ("IN", &topic), ("OUT", "totals")]);
        command.env("STORAGE", folder.path());
        command
    };
    Process::run(&mut command(&["run", file, "--available-now"], kafka.brokers(), &database.url())).await;

    // Whoever connected here would leave a connection to accept.
    let stand_in = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = stand_in.local_addr().unwrap();
    let state = |arguments: &[&str]| {
        command(&[&["state", file], arguments].concat(), &address.to_string(), &database.url_at(address.port()))
    };
    let listing = Process::run(&mut state(&[])).await;
    assert_has(&listing, &format!("{topic}, partition 0: next offset 3"));
    assert_has(
        &listing,
        "table aggregate_1 (user_id STRING, count BIGINT, max_sent_us BIGINT, sum_amount BIGINT): 2 rows",
    );
    let flows = json_lines(&Process::run(&mut state(&["--json", "--flow", "totals"])).await);
    assert_eq!([&flows[0]["positions"][0]["offset"], &flows[0]["operators"][0]["keys"]], [3, 2]);

    let query = "SELECT * FROM totals.aggregate_1 WHERE count > 1";
    assert_has(&Process::run(&mut state(&[query])).await, "| ann     | 2     | NULL        | 11         |");
    assert_has(&Process::run(&mut state(&["SELECT user_id FROM aggregate_1 WHERE false"])).await, "| user_id |");
    let lines = json_lines(&Process::run(&mut state(&[query, "--json"])).await);
    assert_eq!(lines, [json!({"user_id": "ann", "count": 2, "max_sent_us": null, "sum_amount": 11})]);

    assert_has(&failure(&mut state(&["SELECT * FROM aggregate"])).await, "aggregate_1");
    assert_has(&failure(&mut state(&["--flow", "total"])).await, "there is no flow named `total`");
    failure(&mut state(&["DELETE FROM aggregate_1"])).await;
    stand_in.set_nonblocking(true).unwrap();
    assert!(stand_in.accept().is_err());
}
