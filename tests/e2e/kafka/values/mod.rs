//! Avro, Protobuf, CSV and Debezium values on a real broker.

mod java;
mod mock_registry;
mod registry;

use swiftwater_tests::Process;

use super::*;
use crate::cli::swiftwater;

const ALL: &str = "SELECT * FROM input";

async fn values_in(topic: &str) -> Vec<Vec<u8>> {
    kafka().await.records(topic).await.into_iter().map(|record| record.value.unwrap()).collect()
}

/// Runs to the end of the source, and gives the dead letters.
async fn set_aside(source: Kafka, sink: impl IntoSink) -> Result<Vec<Value>> {
    let (job, letters) = (Job::new(), MemorySink::new());
    let mut pipeline = job.pipeline_with(source, ALL, sink, |flow| _ = flow.dead_letter("letters"))?;
    pipeline.create_sink("letters", letters.clone())?;
    drain(&pipeline).await.map(|_| letters.json_rows())
}

#[track_caller]
fn assert_letters(letters: &[Value], expected: &[(i64, &str)]) {
    assert_eq!(letters.len(), expected.len(), "{letters:?}");
    for (letter, (offset, phrase)) in letters.iter().zip(expected) {
        assert!(letter["source_offset"] == *offset && letter["reason"].as_str().unwrap().contains(phrase), "{letter}");
    }
}

const COUNT: &str = r#"{"type":"record","name":"Count","fields":[{"name":"n","type":"int"}]}"#;

#[tokio::test]
async fn a_pipeline_file_finds_its_schemas_beside_it() {
    let (broker, folder) = (kafka().await, Folder::new("values"));
    let (input, avro, protobuf) = (topic_of(["1;x", "300;y"]).await, broker.topic(1).await, broker.topic(1).await);
    let common = format!("format = 'kafka'\nkafka.bootstrap.servers = '{}'", broker.brokers());
    std::fs::create_dir(folder.path().join("etc")).unwrap();
    folder.write("etc/count.avsc", format!("\u{feff}{COUNT}\r\n"));
    folder.write("etc/count.proto", "syntax = 'proto3'; message Count { int32 n = 1; }");
    let file = format!(
        "[sources.input]\n{common}\nsubscribe = '{input}'\nstartingOffsets = 'earliest'
        valueFormat = 'CSV'\nsep = ';'\nschema = 'n INT, s STRING'
        [sinks.avro]\n{common}\ntopic = '{avro}'\nvalueFormat = 'avro'\navroSchema = 'count.avsc'
        [sinks.protobuf]\n{common}\ntopic = '{protobuf}'\nvalueFormat = 'protobuf'\nprotobufSchema = 'count.proto'
        [flows.a]\ntarget = 'avro'\nsql = 'SELECT n FROM input'
        [flows.p]\ntarget = 'protobuf'\nsql = 'SELECT n FROM input'"
    );
    folder.write("etc/p.toml", file);
    Process::run(&mut swiftwater(&folder, &["run", "etc/p.toml", "--available-now"])).await;
    assert_eq!(values_in(&avro).await, [&[2][..], &[0xd8, 4]]);
    assert_eq!(values_in(&protobuf).await, [&[8, 1][..], &[8, 0xac, 2]]);
}

#[tokio::test]
async fn a_row_that_does_not_fit_the_sinks_schema_is_set_aside_and_the_others_are_written() -> Result<()> {
    let input = topic_of(["1", "", "2147483648", "2"]).await;
    for delivery in ["at_least_once", "exactly_once"] {
        let output = kafka().await.topic(1).await;
        let sink = connector().await.topic(&output).avro_schema(COUNT).option("delivery", delivery);
        let letters = set_aside(from_start(&input).await.csv("n BIGINT"), sink).await?;
        assert_letters(&letters, &[(1, "NULL"), (2, "does not fit the schema's int")]);
        assert_eq!(values_in(&output).await, [[2], [4]]);
    }
    Ok(())
}

#[tokio::test]
async fn debezium_deletes_are_rows_and_their_tombstones_are_not() -> Result<()> {
    let (created, deleted) = (json!({"op": "c", "after": {"id": 1}}), json!({"op": "d", "before": {"id": 1}}));
    let (input, output) =
        (topic_of([created.into(), deleted.into(), Record::default()]).await, kafka().await.topic(1).await);
    let (source, sink) = (from_start(&input).await.debezium("id INT"), connector().await.topic(&output).write_csv());
    drain(&Job::new().pipeline(source, ALL, sink)?).await?;
    assert_eq!(values_in(&output).await, [b"1,insert", b"1,delete"]);
    Ok(())
}
