//! Reads the oldest and the newest messages of every partition, since a topic's shape may have changed.

use std::future::poll_fn;

use arrow::array::AsArray;
use swiftwater_connectors::IntoSource;
use swiftwater_connectors::kafka::Kafka;
use swiftwater_engine::{FlowContext, OpenSource, Output, Positions, Read, ReadRequest, Result};

/// From each end of the topic, shared among its partitions.
const MESSAGES: i64 = 1000;
const LEAST_OF_A_PARTITION: i64 = 10;
const BATCH_ROWS: usize = 256;

/// Calls `visit` with each value, which is `None` for a tombstone. Commits nothing.
pub(super) async fn sample(topic: Kafka, mut visit: impl FnMut(Option<&[u8]>)) -> Result<()> {
    let source = topic.starting_offsets("earliest").option("kafkaConsumer.pollTimeoutMs", 30_000).into_source()?;
    let (context, value) = (FlowContext::new("init", "sample"), source.schema().index_of("value")?);
    let open = |resume| {
        source.open(&context, ReadRequest { name: "sample".into(), columns: vec![value], parallelism: 1, resume })
    };

    let oldest = open(None).await?;
    let (first, end) = (oldest.readers[0].positions(), oldest.tracker.latest().await?);
    let share = (MESSAGES / end.iter().count().max(1) as i64).max(LEAST_OF_A_PARTITION);
    let (mut oldest_end, mut newest_start) = (Positions::default(), Positions::default());
    for (topic, partition, end) in end.iter() {
        let stop = end.min(first.get(topic, partition).unwrap_or(0) + share);
        oldest_end.set(topic, partition, stop);
        newest_start.set(topic, partition, stop.max(end - share));
    }
    read(oldest, oldest_end, &mut visit).await?;
    if newest_start != end {
        read(open(Some(newest_start)).await?, end, &mut visit).await?;
    }
    Ok(())
}

async fn read(mut source: OpenSource, end: Positions, visit: &mut impl FnMut(Option<&[u8]>)) -> Result<()> {
    let reader = &mut source.readers[0];
    reader.read_until(Some(end))?;
    loop {
        let mut output = Output::default();
        let read = poll_fn(|cx| reader.poll_read(cx, BATCH_ROWS, &mut output)).await?;
        output.batches.iter().flat_map(|batch| batch.rows.column(0).as_binary::<i32>()).for_each(&mut *visit);
        if read == Read::ReachedEnd {
            return Ok(());
        }
    }
}
