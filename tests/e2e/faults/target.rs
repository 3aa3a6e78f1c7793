//! Where a lane's rows and dead letters go, and how plain clients read them back.

use serde_json::Value;
use swiftwater_tests::{Broker, Database, PostgresServer, Proxy, Record, eventually};

use super::checker::{Position, Row};
use super::setup::{Delivery, Setup, Sink};

pub const TRANSACTION_TIMEOUT_MS: u64 = 4000;
const PARTITIONS: i32 = 2;

pub enum Target {
    Topics { broker: Broker, rows: String, dead_letters: String },
    Tables { database: Box<Database>, proxy: Proxy },
}

impl Target {
    /// Either refuses the rows that have padding.
    pub async fn create(sink: Sink, broker: &Broker, postgres: &PostgresServer) -> Self {
        if sink == Sink::Topic {
            let rows = broker.topic_with(PARTITIONS, &[("max.message.bytes", "50000")]).await;
            return Self::Topics { broker: broker.clone(), rows, dead_letters: broker.topic(PARTITIONS).await };
        }
        let (database, key) = (postgres.database().await, if sink == Sink::Upserts { "PRIMARY KEY" } else { "" });
        let columns =
            format!("k bigint {key}, n bigint, total bigint, newest bigint, padding text CHECK (padding = '')");
        database.execute(&format!("CREATE TABLE totals ({columns})")).await;
        Self::Tables { database: database.into(), proxy: Proxy::start(postgres.port()) }
    }

    /// The sinks `rows` and `dead_letters` of a pipeline file.
    pub fn sinks(&self, Setup(_, delivery, _): Setup, brokers: &str) -> String {
        let (server, rows, dead_letters) = match self {
            Self::Topics { rows, dead_letters, .. } => (
                format!("format = 'kafka', kafka.bootstrap.servers = '{brokers}'"),
                format!(
                    "topic = '{rows}', valueFormat = 'json', keyColumn = 'k', \
                     kafka.transaction.timeout.ms = {TRANSACTION_TIMEOUT_MS}"
                ),
                format!("topic = '{dead_letters}'"),
            ),
            Self::Tables { database, proxy } => (
                format!("format = 'postgresql', url = '{}?sslmode=disable'", database.url_at(proxy.port())),
                "dbtable = 'totals', timeout = '3 s'".to_owned(),
                "dbtable = 'dead_letters', timeout = '3 s'".to_owned(),
            ),
        };
        let delivery = if delivery == Delivery::ExactlyOnce { "exactly_once" } else { "at_least_once" };
        format!(
            "sinks.rows = {{ {server}, {rows}, delivery = '{delivery}' }}\n\
             sinks.dead_letters = {{ {server}, {dead_letters} }}"
        )
    }

    pub async fn read(&self) -> (Vec<Row>, Vec<Position>) {
        let (row, position) = (["k", "n", "total", "newest"], ["source_partition", "source_offset"]);
        match self {
            Self::Topics { broker, rows, dead_letters } => {
                (read_topic(broker, rows, row).await, read_topic(broker, dead_letters, position).await)
            }
            Self::Tables { database, .. } => {
                (read_table(database, "totals", row).await, read_table(database, "dead_letters", position).await)
            }
        }
    }
}

pub fn numbers<const N: usize>(object: &Value, fields: [&str; N]) -> [i64; N] {
    fields.map(|field| object[field].as_i64().unwrap_or_else(|| panic!("no number `{field}` in {object}")))
}

/// A reader of committed messages cannot pass an open transaction. So once it sees our end marks, it has seen all.
async fn read_topic<const N: usize>(broker: &Broker, topic: &str, fields: [&str; N]) -> Vec<[i64; N]> {
    broker.produce(topic, (0..PARTITIONS).map(|partition| Record::default().partition(partition))).await;
    let mut records = Vec::new();
    eventually("every transaction to end", async || {
        records = broker.records(topic).await;
        records.extract_if(.., |record| record.value.is_none()).count() == PARTITIONS as usize
    })
    .await;
    records.iter().map(|record| numbers(&record.json(), fields)).collect()
}

async fn read_table<const N: usize>(database: &Database, table: &str, fields: [&str; N]) -> Vec<[i64; N]> {
    let rows = database.rows(&format!("SELECT to_json(t) FROM (SELECT {} FROM {table}) t", fields.join(", "))).await;
    rows.iter().map(|row| numbers(&serde_json::from_str(row).unwrap(), fields)).collect()
}
