//! Real servers for the end-to-end tests and the benchmark, and the means to break them.
//!
//! Most tests share one broker, [`kafka()`], and one database server, [`postgres()`], and keep apart by taking a topic
//! or a database of their own. A test that stops or configures a server starts a private [`KafkaServer`] or
//! [`PostgresServer`].
//!
//! Whatever waits is `async` and works from any Tokio runtime. Whatever fails panics, which fails the test. Servers
//! listen on loopback only, and they and their folders go away with the process that started them, even a killed one.

mod conda;
mod disk;
mod folder;
mod guard;
mod kafka;
mod kinesis;
mod ports;
mod postgres;
mod process;
mod proxy;
mod python;
mod s3;
#[cfg(test)]
mod self_test;
mod tls;
mod wait;

pub use disk::SmallDisk;
pub use folder::{Folder, unprivileged};
pub use kafka::{Broker, KafkaBuilder, KafkaServer, Record, SASL_PASSWORD, SASL_USER, kafka, kafka_class_path};
pub use kinesis::KinesisServer;
pub use ports::free_port;
pub use postgres::{Database, PostgresBuilder, PostgresServer, connect, postgres};
pub use process::{Process, Signal, find_program};
pub use proxy::Proxy;
pub use python::{adbc_driver, delta_peer, python};
pub use s3::{S3_BUCKET, S3Server, s3, s3_environment};
pub use tls::Certificates;
pub use wait::{PATIENCE, eventually, eventually_eq};

/// A name that no other test has, valid for a topic, a consumer group or a table.
pub fn unique(prefix: &str) -> String {
    format!("{prefix}_{:08x}", rand::random::<u32>())
}
