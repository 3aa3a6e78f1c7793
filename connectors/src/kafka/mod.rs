//! Apache Kafka as a source, a sink and a static table.
//!
//! Rows pass through librdkafka a batch at a time (`ffi`), on the arbiter of the actor that reads or writes them.
//! Whatever has to wait for a broker's answer, such as a look-up of offsets, runs on a thread of its own (`cluster`).

mod bus;
mod cluster;
mod ffi;
mod login;
mod settings;
mod sink;
mod source;
mod threads;

use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use swiftwater_engine::{Result, Sink, Source, Table};

use crate::{IntoSink, IntoSource, IntoTable, Options};

/// The options of a Kafka source or sink. `docs/kafka.md` lists them all.
///
/// ```
/// use swiftwater_connectors::kafka::Kafka;
///
/// let source = Kafka::new("localhost:9092").subscribe("payments").json("user_id STRING, amount BIGINT");
/// let sink = Kafka::new("localhost:9092").topic("totals").write_json().key_column("user_id");
/// ```
#[derive(Clone, Debug)]
pub struct Kafka(Options);

impl Kafka {
    /// `brokers` is a comma-separated list of `host:port`.
    pub fn new(brokers: impl ToString) -> Self {
        Self(Options::default()).option(settings::BROKERS, brokers)
    }

    /// Reads these comma-separated topics.
    pub fn subscribe(self, topics: impl ToString) -> Self {
        self.option("subscribe", topics)
    }

    /// Reads every topic whose whole name matches the regular expression.
    pub fn subscribe_pattern(self, pattern: impl ToString) -> Self {
        self.option("subscribePattern", pattern)
    }

    /// Reads exactly these partitions, given as `{"orders":[0,1]}`.
    pub fn assign(self, partitions: impl ToString) -> Self {
        self.option("assign", partitions)
    }

    /// Where a first run starts: `earliest`, `latest` or `{"orders":{"0":120}}`.
    pub fn starting_offsets(self, offsets: impl ToString) -> Self {
        self.option("startingOffsets", offsets)
    }

    /// Starts a first run at the first message of this time or later, in milliseconds since 1970.
    pub fn starting_timestamp(self, millis: i64) -> Self {
        self.option("startingTimestamp", millis)
    }

    /// With `false`, messages that were deleted before they were read cause a warning and not a stop.
    pub fn fail_on_data_loss(self, fail: bool) -> Self {
        self.option("failOnDataLoss", fail)
    }

    /// The most readers among which the partitions are shared.
    pub fn max_partitions(self, readers: usize) -> Self {
        self.option("maxPartitions", readers)
    }

    pub fn max_offsets_per_trigger(self, offsets: u64) -> Self {
        self.option("maxOffsetsPerTrigger", offsets)
    }

    pub fn include_headers(self) -> Self {
        self.option("includeHeaders", true)
    }

    /// The consumer group in which lag monitors find the flow's positions.
    pub fn group_id(self, group: impl ToString) -> Self {
        self.option("kafka.group.id", group)
    }

    /// Reads each value as a JSON object with these fields, such as `user_id STRING, amount BIGINT`.
    pub fn json(self, schema: impl ToString) -> Self {
        self.option("valueFormat", "json").option("schema", schema)
    }

    /// Reads each value as one CSV record with these columns.
    pub fn csv(self, schema: impl ToString) -> Self {
        self.option("valueFormat", "csv").option("schema", schema)
    }

    /// Reads each value as a Debezium change event in JSON, from a table with these columns.
    pub fn debezium(self, schema: impl ToString) -> Self {
        self.option("valueFormat", "debezium").option("schema", schema)
    }

    /// Reads or writes Avro. It needs [`avro_schema`](Self::avro_schema) or a [registry](Self::schema_registry).
    pub fn avro(self) -> Self {
        self.option("valueFormat", "avro")
    }

    /// Reads or writes Avro with this schema: its JSON, or the path of an `.avsc` file.
    pub fn avro_schema(self, schema: impl ToString) -> Self {
        self.avro().option("avroSchema", schema)
    }

    /// Reads or writes Protobuf. It needs [`protobuf_schema`](Self::protobuf_schema), or to read, a registry.
    pub fn protobuf(self) -> Self {
        self.option("valueFormat", "protobuf")
    }

    /// Reads or writes Protobuf as one message of a `.proto` file.
    pub fn protobuf_schema(self, file: impl AsRef<Path>, message: impl ToString) -> Self {
        self.protobuf().option("protobufSchema", file.as_ref().display()).option("protobufMessage", message)
    }

    /// The URL of a Confluent-compatible schema registry, whose wire format the values then have.
    pub fn schema_registry(self, address: impl ToString) -> Self {
        self.option("schemaRegistryAddress", address)
    }

    pub fn schema_registry_login(self, user: impl ToString, password: impl ToString) -> Self {
        self.option("schemaRegistryUser", user).option("schemaRegistryPassword", password)
    }

    /// Writes to this topic.
    pub fn topic(self, topic: impl ToString) -> Self {
        self.option("topic", topic)
    }

    /// Writes each whole row as a JSON value.
    pub fn write_json(self) -> Self {
        self.option("valueFormat", "json")
    }

    /// Writes each whole row as one CSV record.
    pub fn write_csv(self) -> Self {
        self.option("valueFormat", "csv")
    }

    /// The column that is also each message's key, when whole rows are written.
    pub fn key_column(self, column: impl ToString) -> Self {
        self.option("keyColumn", column)
    }

    /// Writes each epoch in one transaction, so that readers of committed messages see each row once.
    pub fn exactly_once(self) -> Self {
        self.option("delivery", "exactly_once")
    }
}

crate::with_options!(Kafka);

impl IntoSource for Kafka {
    fn into_source(self) -> Result<Arc<dyn Source>> {
        Ok(Arc::new(source::KafkaSource::new(&self.0)?))
    }
}

impl IntoSink for Kafka {
    fn into_sink(self) -> Result<Arc<dyn Sink>> {
        Ok(Arc::new(sink::KafkaSink::new(&self.0)?))
    }
}

#[async_trait]
impl IntoTable for Kafka {
    async fn into_table(self) -> Result<Arc<dyn Table>> {
        Ok(Arc::new(source::KafkaTable::find(&self.0).await?))
    }
}
