//! What is written, where, and what becomes of a row that the broker refuses.

use swiftwater_tests::kafka_class_path;

use super::*;

const JAVA_PARTITIONS: &str = r#"
import org.apache.kafka.common.utils.Utils;
class Partitions {
    public static void main(String[] keys) throws Exception {
        for (String key : keys) System.out.println(Utils.toPositive(Utils.murmur2(key.getBytes("UTF-8"))) % 12);
    }
}"#;

#[tokio::test]
async fn keys_land_on_the_partitions_that_java_chooses() -> Result<()> {
    let keys: Vec<_> = (0..200).map(|n| format!("item-{n}")).chain([String::new()]).collect();
    let (input, output) =
        (topic_of(keys.iter().map(|key| Record::new("v").key(&**key))).await, kafka().await.topic(12).await);
    drain(&Job::new().pipeline(from_start(&input).await, COPY, connector().await.topic(&output))?).await?;

    let (folder, mut java) = (Folder::new("java"), tokio::process::Command::new("java"));
    java.args(["-XX:TieredStopAtLevel=1", "-cp", kafka_class_path().await]);
    let answer = java.arg(folder.write("Partitions.java", JAVA_PARTITIONS)).args(&keys).output().await.unwrap();
    assert!(answer.status.success(), "{answer:?}");
    let expected: Vec<_> = String::from_utf8_lossy(&answer.stdout).lines().map(|line| line.parse().ok()).collect();

    let written = kafka().await.records(&output).await;
    let partition_of = |key: &String| written.iter().find(|record| record.key_text() == key).unwrap().partition;
    assert_eq!(keys.iter().map(partition_of).collect::<Vec<_>>(), expected);
    Ok(())
}

#[tokio::test]
async fn a_row_that_is_passed_through_keeps_its_partition_headers_and_nulls() -> Result<()> {
    let (broker, input, output) = (kafka().await, kafka().await.topic(2).await, kafka().await.topic(2).await);
    let mut with_headers = Record::new("v").key("k").header("a", "1");
    with_headers.headers.push(("none".into(), None));
    let records = [Record::new("").key(""), with_headers, Record::default().key("gone"), Record::new("no key")];
    broker.produce(&input, records.map(|record| record.partition(1))).await;
    let source = from_start(&input).await.include_headers();
    drain(&Job::new().pipeline(source, "SELECT * FROM input", connector().await.topic(&output))?).await?;

    let unstamped = |records: Vec<Record>| records.into_iter().map(|record| record.timestamp(0)).collect::<Vec<_>>();
    assert_eq!(unstamped(broker.records(&output).await), unstamped(broker.records(&input).await));
    Ok(())
}

#[tokio::test]
async fn rows_name_their_topic_and_those_with_no_place_are_bad() -> Result<()> {
    let (broker, first, second) = (kafka().await, kafka().await.topic(1).await, kafka().await.topic(2).await);
    let places = [
        json!([first, null]),
        json!([second, 1]),
        json!([second, 2]),
        json!([second, 4294967296_i64]),
        json!([null, 0]),
        json!([unique("absent"), 0]),
        json!(["not a name", 0]),
        json!([first, 0]),
    ];
    let row = |(n, place): (usize, &Value)| json!({"value": n.to_string(), "topic": place[0], "partition": place[1]});
    let source = from_start(&topic_of(places.iter().enumerate().map(row)).await).await;
    let source = source.json("value STRING, topic STRING, `partition` BIGINT");
    let letters = set_aside(&Job::new(), source, "SELECT * FROM input", connector().await).await?;

    assert_eq!(numbers_in(&broker.records(&first).await), [0, 7]);
    assert_eq!(broker.end_offsets(&second).await, [0, 1]);
    assert_eq!(letters, all(2..7));
    Ok(())
}

/// Runs to the end of the source, and returns the offsets of the dead letters.
pub async fn set_aside(job: &Job, source: Kafka, sql: &str, sink: Kafka) -> Result<Vec<i64>> {
    let letters = MemorySink::new();
    let mut pipeline = job.pipeline_with(source, sql, sink, |flow| _ = flow.dead_letter("letters"))?;
    pipeline.create_sink("letters", letters.clone())?;
    drain(&pipeline).await?;
    let mut offsets: Vec<_> = letters.json_rows().iter().map(|row| row["source_offset"].as_i64().unwrap()).collect();
    offsets.sort();
    Ok(offsets)
}

/// 1,000 numbers of 100 bytes each, but for 500, which has 50 kB; and a topic that takes 10 kB at a time.
pub async fn one_large_among_small() -> (Kafka, String) {
    let input = topic_of((0..1000).map(|n| format!("{n:0$}", if n == 500 { 50_000 } else { 100 }))).await;
    (from_start(&input).await, kafka().await.topic_with(1, &[("max.message.bytes", "10000")]).await)
}

#[tokio::test]
async fn only_the_row_that_is_too_large_is_rejected_and_the_others_keep_their_order() -> Result<()> {
    let (source, output) = one_large_among_small().await;
    assert_eq!(set_aside(&Job::new(), source, COPY, connector().await.topic(&output)).await?, [500]);
    let mut written = numbers_in(&kafka().await.records(&output).await);
    // A restart may repeat rows, and then the last copies are the ones in order.
    let last_copies = written.clone().into_iter().enumerate().filter(|(at, n)| !written[at + 1..].contains(n));
    written = last_copies.map(|(_, n)| n).collect();
    assert_eq!(written, [all(0..500), all(501..1000)].concat());
    Ok(())
}

#[tokio::test]
async fn a_row_that_is_too_large_stops_the_flow_and_is_never_passed() -> Result<()> {
    let ((source, output), job) = (one_large_among_small().await, Job::new());
    let pipeline = job.pipeline(source, COPY, connector().await.topic(&output))?;
    for _ in 0..2 {
        assert_refused(drain(&pipeline).await, &["offset 500", "too large"]);
    }
    Ok(())
}

#[tokio::test]
async fn small_rows_in_a_batch_that_is_too_large_are_all_written() -> Result<()> {
    let input = topic_of((0..1000).map(|n| format!("{n:200}"))).await;
    let output = kafka().await.topic_with(1, &[("max.message.bytes", "10000")]).await;
    drain(&Job::new().pipeline(from_start(&input).await, COPY, connector().await.topic(&output))?).await?;
    let written = std::collections::BTreeSet::from_iter(numbers_in(&kafka().await.records(&output).await));
    assert_eq!(written, (0..1000).collect());
    Ok(())
}

#[tokio::test]
async fn a_compacted_topic_rejects_only_the_rows_without_a_key() -> Result<()> {
    // librdkafka reports a request with one invalid message in another way than a request with several.
    for keyless in [vec![3], vec![3, 13, 23]] {
        let record = |n: i64| Record {
            key: (!keyless.contains(&n)).then(|| n.to_string().into()),
            ..Record::new(n.to_string())
        };
        let input = topic_of((0..30).map(record)).await;
        let output = kafka().await.topic_with(1, &[("cleanup.policy", "compact")]).await;
        let letters = set_aside(&Job::new(), from_start(&input).await, COPY, connector().await.topic(&output)).await?;
        assert_eq!(letters, keyless);
        let written: std::collections::BTreeSet<_> =
            numbers_in(&kafka().await.records(&output).await).into_iter().collect();
        assert_eq!(written, (0..30).filter(|n| !keyless.contains(n)).collect());
    }
    Ok(())
}

#[tokio::test]
async fn a_backlog_larger_than_every_queue_arrives_whole_and_in_order() -> Result<()> {
    let (broker, input, output) = (kafka().await, kafka().await.topic(2).await, kafka().await.topic(3).await);
    broker.produce(&input, (0..60_000).map(|n| Record::new(n.to_string()).key((n % 50).to_string()))).await;
    drain(&Job::new().pipeline(from_start(&input).await, COPY, connector().await.topic(&output))?).await?;

    let mut written = numbers_in(&broker.records(&output).await);
    written.sort_by_key(|n| n % 50);
    assert!(written.into_iter().eq((0..50).flat_map(|key| (key..60_000).step_by(50))));
    Ok(())
}

#[tokio::test]
async fn each_key_keeps_its_order_while_trickles_and_floods_alternate() -> Result<()> {
    let (broker, input, output) = (kafka().await, kafka().await.topic(2).await, kafka().await.topic(3).await);
    let job = Job::new();
    let running = job.pipeline(from_start(&input).await, COPY, connector().await.topic(&output))?.start().await?;
    let mut sent = 0;
    for rows in [50, 2_000].repeat(20) {
        broker.produce(&input, (sent..sent + rows).map(|n| Record::new(n.to_string()).key((n % 50).to_string()))).await;
        sent += rows;
    }
    eventually_eq(sent, async || broker.end_offsets(&output).await.iter().sum::<i64>()).await;
    running.stop().await?;

    let mut written = numbers_in(&broker.records(&output).await);
    written.sort_by_key(|n| n % 50);
    assert!(written.into_iter().eq((0..50).flat_map(|key| (key..sent).step_by(50))));
    Ok(())
}
