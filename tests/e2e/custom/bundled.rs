//! Bundled connectors under the conformance suite.

use rdkafka::consumer::{BaseConsumer, Consumer};
use swiftwater_tests::{Folder, PATIENCE, Record, eventually, kafka, postgres};

use super::*;

async fn read(table: impl IntoTable) -> Result<Vec<RecordBatch>> {
    Pipeline::new("read").read(table).await?.collect().await
}

#[tokio::test]
async fn kafka_conforms_as_a_source() -> Result<()> {
    let kafka = kafka().await;
    let topic = kafka.topic(3).await;
    let store = async |rows: RecordBatch| {
        let encoder = JsonEncoder::new(rows.schema_ref().fields(), false)?;
        let objects = encoder.bind(rows.columns())?;
        let record = |row| {
            let mut object = Vec::new();
            objects.write(row, &mut object);
            Record::new(object).partition(row as i32 % 3)
        };
        kafka.produce(&topic, (0..rows.num_rows()).map(record)).await;
        Ok(())
    };
    suite().check_source(Kafka::new(kafka.brokers()).subscribe(&topic).json(COLUMNS), store).await
}

#[tokio::test]
async fn kafka_conforms_as_an_exactly_once_sink() -> Result<()> {
    let kafka = kafka().await;
    let (client, topic) = (Kafka::new(kafka.brokers()), kafka.topic(2).await);
    let sink = client.clone().topic(&topic).write_json().exactly_once();
    let ends = |isolation| {
        let consumer: BaseConsumer = kafka.config().set("isolation.level", isolation).create().unwrap();
        [0, 1].map(|partition| consumer.fetch_watermarks(&topic, partition, PATIENCE).unwrap().1)
    };
    let read_back = async || {
        // The broker writes a transaction's end a moment after it has answered.
        eventually("the transaction's end", async || ends("read_committed") == ends("read_uncommitted")).await;
        read(client.clone().subscribe(&topic).json(COLUMNS)).await
    };
    suite().check_sink(sink, read_back).await
}

#[tokio::test]
async fn postgres_conforms_as_a_sink_a_destination_and_a_table() -> Result<()> {
    let database = postgres().await.database().await;
    let table = |name| Pipeline::new("p").format("postgresql").option("url", database.url()).option("dbtable", name);
    suite().check_sink(table("streamed"), async || read(table("streamed")).await).await?;
    suite().check_destination(table("copied"), async || read(table("copied")).await).await?;
    let cuts = [("partitionColumn", "id"), ("lowerBound", "5"), ("upperBound", "25"), ("numPartitions", "3")];
    suite().check_table(cuts.into_iter().fold(table("copied"), |table, (name, value)| table.option(name, value))).await
}

#[tokio::test]
async fn delta_and_parquet_conform_as_sinks_and_tables_and_delta_as_a_destination() -> Result<()> {
    for format in ["delta", "parquet"] {
        let folder = Folder::new(format);
        let table = |name| Pipeline::new("p").format(format).option("path", folder.path().join(name).display());
        let rows = async |name| read(table(name)).await;
        suite().check_sink(table("streamed"), async || rows("streamed").await).await?;
        suite().check_table(table("streamed")).await?;
        // A file cannot be appended to.
        if format == "delta" {
            suite().check_destination(table("copied"), async || rows("copied").await).await?;
        }
    }
    Ok(())
}
