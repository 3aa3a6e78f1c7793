//! Apache Kafka: [`KafkaServer`] runs it, and [`Broker`] reads and writes it.

mod broker;
mod controller;
mod java;
mod node;
mod record;
mod server;

pub use broker::Broker;
pub use java::kafka_class_path;
pub use record::Record;
pub use server::{KafkaBuilder, KafkaServer, SASL_PASSWORD, SASL_USER};
use tokio::sync::OnceCell;

/// The broker that all tests share. It is [secured](KafkaBuilder::secured), and creates no topic by itself.
pub async fn kafka() -> &'static KafkaServer {
    static SHARED: OnceCell<KafkaServer> = OnceCell::const_new();
    SHARED.get_or_init(|| KafkaServer::builder().secured().start()).await
}
