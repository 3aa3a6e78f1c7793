use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use swiftwater::arrow::array::RecordBatch;
use swiftwater::prelude::*;
use swiftwater_tests::{Folder, KafkaServer, eventually, kafka};

use super::finish;

const BACKLOG: u64 = 200_000;
const REPORTS: Duration = Duration::from_millis(20);

fn rows_read(flow: &FlowHandle) -> u64 {
    let offsets = |report: Progress| report.sources[0].end_offset.iter().map(|(_, _, offset)| offset as u64).sum();
    flow.last_progress().map_or(0, offsets)
}

/// Counts rows, and takes a millisecond for each of the first `slow_rows`.
fn slow_sink(written: &Arc<AtomicU64>, slow_rows: &Arc<AtomicU64>) -> Foreach {
    let (written, slow_rows) = (written.clone(), slow_rows.clone());
    Foreach::batch(move |rows: &RecordBatch| {
        for _ in 0..rows.num_rows() {
            if written.fetch_add(1, Ordering::SeqCst) < slow_rows.load(Ordering::SeqCst) {
                std::thread::sleep(Duration::from_millis(1));
            }
        }
        Ok(())
    })
}

#[tokio::test]
async fn behind_a_slow_sink_the_backlog_stays_in_kafka_while_checkpoints_and_stops_get_through() {
    let (kafka, storage) = (kafka().await, Folder::new("checkpoints"));
    let topic = kafka.topic(2).await;
    kafka.produce(&topic, (0..BACKLOG).map(|number| number.to_string())).await;
    let (written, slow_rows) = (Arc::new(AtomicU64::new(0)), Arc::new(AtomicU64::new(u64::MAX)));

    let mut pipeline = Pipeline::new("slow").storage(storage.path());
    let source = Kafka::new(kafka.brokers()).subscribe(&topic).starting_offsets("earliest");
    let counts = pipeline.read_stream(source).unwrap().group_by(["value"]).count().unwrap();
    pipeline.create_sink("out", slow_sink(&written, &slow_rows)).unwrap();
    pipeline.report_every(REPORTS).update_flow("flow", "out", counts).interval(Duration::from_millis(100));

    let running = pipeline.start().await.unwrap();
    let flow = &running.flows()[0];
    eventually("three checkpoints", async || flow.last_progress().is_some_and(|report| report.batch_id >= 3)).await;
    let under_way = rows_read(flow).saturating_sub(written.load(Ordering::SeqCst));
    assert!(under_way < 10_000, "{under_way} rows are in memory");
    running.stop().await.unwrap();
    assert_eq!(written.load(Ordering::SeqCst), rows_read(flow));
    assert!(rows_read(flow) < BACKLOG);

    slow_rows.store(0, Ordering::SeqCst);
    finish(&pipeline.start().await.unwrap()).await;
    assert_eq!(written.load(Ordering::SeqCst), BACKLOG);
}

#[tokio::test]
async fn a_flow_whose_broker_is_gone_stops_and_its_neighbour_goes_on() {
    let mut doomed = KafkaServer::start().await;
    let topic = doomed.topic(1).await;
    doomed.produce(&topic, ["first"]).await;
    let (local, from_kafka, from_memory) =
        (MemorySource::new("n INT", 1).unwrap(), MemorySink::new(), MemorySink::new());

    let mut pipeline = Pipeline::new("two");
    let remote = Kafka::new(doomed.brokers()).subscribe(&topic).starting_offsets("earliest");
    let (remote, nearby) = (pipeline.read_stream(remote).unwrap(), pipeline.read_stream(local.clone()).unwrap());
    pipeline.create_sink("a", from_kafka.clone()).unwrap();
    pipeline.create_sink("b", from_memory.clone()).unwrap();
    pipeline.update_flow("remote", "a", remote);
    pipeline.update_flow("nearby", "b", nearby);
    let running = pipeline.start().await.unwrap();
    eventually("the first row", async || !from_kafka.batches().is_empty()).await;

    doomed.stop();
    running.flow("remote").unwrap().stop().await.unwrap();
    local.push_json(0, &[r#"{"n": 1}"#]).unwrap();
    eventually("the neighbour's row", async || !from_memory.batches().is_empty()).await;
    running.stop().await.unwrap();
}
