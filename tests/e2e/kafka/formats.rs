//! JSON in and out, bad messages, and compression.

use super::*;

fn keyed(values: &[&str]) -> Vec<Record> {
    values.iter().enumerate().map(|(index, value)| Record::new(*value).key(format!("k{index}"))).collect()
}

#[tokio::test]
async fn fields_are_the_columns_and_kafkas_own_are_hidden() -> Result<()> {
    let topic = topic_of([Record::new(r#"{"n":1,"note":"x"}"#).key("k").timestamp(5000).header("h", "v")]).await;
    let source = from_start(&topic).await.json("n BIGINT, note STRING");
    assert_eq!(Job::new().rows(source.clone(), "SELECT * FROM input").await?, [json!({"n": 1, "note": "x"})]);

    let sql = "SELECT CAST(_key AS STRING) AS k, _topic, _partition, _offset, to_unixtime(_timestamp) AS t, _headers, n FROM input";
    let headers = json!([{"key": "h", "value": "dg=="}]);
    let expected =
        json!({"k": "k", "_topic": topic, "_partition": 0, "_offset": 0, "t": 5, "_headers": headers, "n": 1});
    assert_eq!(Job::new().rows(source, sql).await?, [expected]);

    // A field that the query does not use is not decoded, so its type does not matter.
    let mistyped = from_start(&topic).await.json("n BIGINT, note BIGINT");
    assert_eq!(Job::new().rows(mistyped, "SELECT count(*) AS c FROM input").await?, [json!({"c": 1})]);
    Ok(())
}

#[tokio::test]
async fn large_integers_keep_every_digit() -> Result<()> {
    let numbers = [9007199254740993, 9007199254740992, i64::MAX, i64::MIN];
    let (input, output) = (topic_of(numbers.map(|n| json!({"n": n}))).await, kafka().await.topic(1).await);
    let (job, sink) = (Job::new(), connector().await.topic(&output).write_json().key_column("n"));
    let sql = "SELECT n, count(*) AS c FROM input GROUP BY n";
    drain(&job.pipeline(from_start(&input).await.json("n BIGINT"), sql, sink)?).await?;

    let written = kafka().await.records(&output).await;
    let mut written: Vec<_> = written.iter().map(|record| format!("{} {}", record.key_text(), record.text())).collect();
    let mut expected = numbers.map(|n| format!(r#"{n} {{"n":{n},"c":1}}"#));
    written.sort();
    expected.sort();
    assert_eq!(written, expected);
    Ok(())
}

#[tokio::test]
async fn a_bad_message_stops_the_flow_with_its_place_or_is_skipped() -> Result<()> {
    let topic = topic_of([r#"{"n":1}"#, r#"{"n":2x}"#, r#"{"n":3}"#, r#"{"n":4}"#]).await;
    let (job, source, sink) = (Job::new(), from_start(&topic).await.json("n BIGINT"), MemorySink::new());
    let place = format!("topic {topic}, partition 0, offset 1");
    assert_refused(job.rows(source.clone(), "SELECT n FROM input").await, &[&place, "invalid JSON"]);

    let skip = |flow: &mut Flow| _ = flow.on_bad_row(OnBadRow::Skip);
    let flow = drain(&job.pipeline_with(source, "SELECT n FROM input", sink.clone(), skip)?).await?;
    assert_eq!(sink.json_rows(), [1, 3, 4].map(|n| json!({"n": n})));
    assert_eq!(flow.recent_progress().iter().map(|report| report.num_bad_rows).sum::<u64>(), 1);
    Ok(())
}

#[tokio::test]
async fn messages_never_merge_or_split_and_bad_ones_reach_a_topic_with_their_bytes() -> Result<()> {
    let mut records = keyed(&["", r#"{"n":"#, "5}", r#"{"n":6}{"n":7}"#, r#"{"n":8}"#]);
    records.push(Record::default().key("k5"));
    let (input, letters) = (topic_of(records).await, kafka().await.topic(1).await);
    let (job, sink, source) = (Job::new(), MemorySink::new(), from_start(&input).await.json("n BIGINT"));
    let sql = "SELECT n, CAST(_key AS STRING) AS k, _offset FROM input";
    let mut pipeline = job.pipeline_with(source, sql, sink.clone(), |flow| _ = flow.dead_letter("letters"))?;
    pipeline.create_sink("letters", connector().await.topic(&letters))?;
    drain(&pipeline).await?;

    assert_eq!(sink.json_rows(), [json!({"n": 8, "k": "k4", "_offset": 4})]);
    let letters: Vec<_> = kafka().await.records(&letters).await.iter().map(Record::json).collect();
    let column = |name: &str| letters.iter().map(|letter| letter[name].clone()).collect::<Value>();
    assert_eq!(column("source_offset"), json!([0, 1, 2, 3, 5]));
    assert_eq!(column("source_value"), json!(["", "eyJuIjo=", "NX0=", "eyJuIjo2fXsibiI6N30=", null]));
    assert_eq!(json!([letters[4]["source_key"], letters[4]["source_topic"]]), json!(["azU=", input]));
    assert!(letters[4]["reason"].as_str().unwrap().contains("tombstone"));
    Ok(())
}

#[tokio::test]
async fn nulls_are_left_out_of_json_unless_asked_for() -> Result<()> {
    let (input, output) = (topic_of([r#"{"n":1}"#]).await, kafka().await.topic(1).await);
    let (source, sink) =
        (from_start(&input).await.json("n INT, s STRING"), connector().await.topic(&output).write_json());
    for sink in [sink.clone(), sink.key_column("s").option("ignoreNullFields", false)] {
        drain(&Job::new().pipeline(source.clone(), "SELECT * FROM input", sink)?).await?;
    }
    let written = kafka().await.records(&output).await;
    assert_eq!(written.iter().map(Record::text).collect::<Vec<_>>(), [r#"{"n":1}"#, r#"{"n":1,"s":null}"#]);
    assert_eq!(written[1].key, None);
    Ok(())
}

#[tokio::test]
async fn every_codec_is_read_and_written() -> Result<()> {
    let broker = kafka().await;
    let value = "compressible ".repeat(2000);
    for codec in ["gzip", "snappy", "lz4", "zstd"] {
        // The value fits these topics only when it is compressed.
        let input = broker.topic_with(1, &[("max.message.bytes", "5000")]).await;
        let output = broker.topic_with(1, &[("max.message.bytes", "5000")]).await;
        broker.produce_with(&[("compression.type", codec)], &input, [value.as_str()]).await;
        let sink = connector().await.topic(&output).option("kafka.compression.type", codec);
        drain(&Job::new().pipeline(from_start(&input).await, COPY, sink)?).await?;
        assert!(broker.records(&output).await.iter().map(Record::text).eq([&value]), "{codec}");
    }
    Ok(())
}
