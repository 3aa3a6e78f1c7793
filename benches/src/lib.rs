//! Swiftwater beside Spark, Flink and Kafka Streams
