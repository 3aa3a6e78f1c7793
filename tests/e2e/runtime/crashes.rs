//! `kill -9` at seeded moments while rows keep arriving.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use serde_json::json;
use swiftwater_tests::{Folder, Process, Record, kafka};

const KILLS: i64 = 10;
const ROWS_PER_RUN: i64 = 6_000;
const USERS: i64 = 500;

fn pipeline_file(brokers: &str, [input, copies, totals]: [&str; 3], parallelism: usize) -> String {
    let kafka = format!("format = 'kafka'\nkafka.bootstrap.servers = '{brokers}'\nvalueFormat = 'json'");
    let flow = format!("interval = '50 ms'\nparallelism = {parallelism}");
    format!(
        "name = 'crashes'
        storage = 'checkpoints'
        [sources.payments]\n{kafka}
        subscribe = '{input}'
        startingOffsets = 'earliest'
        schema = 'id BIGINT, user_id BIGINT'
        [sinks.copies]\n{kafka}
        topic = '{copies}'
        [sinks.totals]\n{kafka}
        topic = '{totals}'
        keyColumn = 'user_id'
        [flows.copy]\n{flow}
        target = 'copies'
        sql = 'SELECT id FROM payments'
        [flows.totals]\n{flow}
        target = 'totals'
        sql = 'SELECT user_id, count(*) AS n, sum(id) AS total FROM payments GROUP BY user_id'"
    )
}

#[tokio::test]
async fn no_row_is_lost_and_totals_end_exact() {
    let (kafka, folder, mut random) = (kafka().await, Folder::new("crashes"), StdRng::seed_from_u64(3));
    let (input, copies, totals) = (kafka.topic(3).await, kafka.topic(2).await, kafka.topic(2).await);
    let run = |parallelism| {
        let file =
            folder.write("crashes.toml", pipeline_file(kafka.brokers(), [&input, &copies, &totals], parallelism));
        let mut command = Command::new(env!("CARGO_BIN_EXE_swiftwater-under-test"));
        command.arg("run").arg(file);
        command
    };
    let payment = |id: i64| Record::from(json!({ "id": id, "user_id": id % USERS })).partition((id % 3) as i32);

    for kill in 0..KILLS {
        let written_before = kafka.end_offsets(&totals).await;
        let mut process = Process::spawn(&mut run(random.random_range(1..=3)));
        let load = async {
            for burst in (kill * ROWS_PER_RUN..(kill + 1) * ROWS_PER_RUN).step_by(1000) {
                kafka.produce(&input, (burst..burst + 1000).map(payment)).await;
            }
        };
        let crash = async {
            process.wait_until("output", async |_| kafka.end_offsets(&totals).await != written_before).await;
            tokio::time::sleep(Duration::from_millis(random.random_range(0..250))).await;
            process.kill();
        };
        tokio::join!(load, crash);
    }
    Process::run(run(2).arg("--available-now")).await;

    let number = |record: &Record, field: &str| record.json()[field].as_i64().unwrap();
    let copied: BTreeSet<_> = kafka.records(&copies).await.iter().map(|record| number(record, "id")).collect();
    assert!(copied.into_iter().eq(0..KILLS * ROWS_PER_RUN));

    let mut expected = BTreeMap::<_, (i64, i64)>::new();
    for id in 0..KILLS * ROWS_PER_RUN {
        let (count, total) = expected.entry(id % USERS).or_default();
        (*count, *total) = (*count + 1, *total + id);
    }
    let total_of = |record| (number(record, "user_id"), (number(record, "n"), number(record, "total")));
    let records = kafka.records(&totals).await;
    assert_eq!(records.iter().map(total_of).collect::<BTreeMap<_, _>>(), expected);
}
