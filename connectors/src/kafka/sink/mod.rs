//! Writes topics. Each writer has a producer of its own, and waits for nothing but the broker's acknowledgements.

mod layout;
mod notes;
mod outcomes;
mod partitions;
mod relay;
mod rounds;
mod sharing;
mod shipments;
mod transactional_id;
mod transactions;
mod writer;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use swiftwater_engine::time::format_duration;
use swiftwater_engine::{
    AcceptMarker, Delivery, Error, FlowContext, Marker, Result, RowKind, Sink, SinkInput, SinkPlan, SinkTerms, Writer,
};

use self::layout::Layout;
use self::partitions::PartitionCounts;
use self::relay::Relay;
use self::sharing::Sharing;
use self::transactions::Transactions;
use self::writer::{KafkaWriter, Mode};
use super::cluster::{Cluster, Retries, topic_name};
use super::ffi::Producer;
use super::settings::{Distance, Settings};
use super::threads::{detach, off_thread};
use crate::Options;
use crate::formats::WriteFormat;

#[derive(Clone)]
pub struct KafkaSink {
    settings: Settings,
    topic: Option<String>,
    format: Option<WriteFormat>,
    key_column: Option<String>,
    delivery: Delivery,
    /// Whether a cluster's tasks write in transactions even at least once, so that the broker fences a replaced one.
    fencing: bool,
}

impl KafkaSink {
    pub fn new(options: &Options) -> Result<Self> {
        let mut options = options.reader();
        let deliveries = [("at_least_once", Delivery::AtLeastOnce), ("exactly_once", Delivery::ExactlyOnce)];
        let topic = options.parsed("topic", |name| topic_name(name.trim()));
        let sink = Self {
            settings: Settings::read(&mut options),
            format: WriteFormat::read(&mut options, topic.as_deref()),
            topic,
            key_column: options.text("keyColumn"),
            delivery: options.choice("delivery", &deliveries).unwrap_or_default(),
            fencing: options.flag("fencing").unwrap_or(true),
        };
        options.finish()?;
        if sink.delivery == Delivery::ExactlyOnce && sink.topic.is_none() {
            return Err(Error::invalid("`delivery = \"exactly_once\"` needs the `topic` option").for_option("delivery"));
        }
        Ok(sink)
    }

    /// Writes the columns `partition` and `value` as they are.
    pub fn raw(settings: Settings, topic: &str, delivery: Delivery) -> Self {
        Self { settings, topic: Some(topic.to_owned()), format: None, key_column: None, delivery, fencing: false }
    }
}

#[async_trait]
impl Sink for KafkaSink {
    async fn plan(&self, input: &SinkInput) -> Result<Box<dyn SinkPlan>> {
        let (mut sink, layout) = (self.clone(), Layout::new(self, input)?);
        match input.kind {
            RowKind::DeadLetters => (sink.delivery, sink.fencing) = (Delivery::AtLeastOnce, false),
            // A late message with no key replaces nothing, and is a repeat like any other.
            RowKind::Appends => sink.fencing &= layout.has_key(),
            RowKind::Updates { .. } => {}
        }
        if let Some(encoder) = layout.encoder() {
            encoder.check().await?;
        }
        let connect = move || {
            // A producer, so that settings which do not go together are refused here.
            let cluster = Cluster::new(sink.settings.producer()?, &sink.settings, Retries::default());
            let counts = PartitionCounts::new(cluster);
            if let Some(topic) = &sink.topic {
                counts.look_up(topic)?.ok_or_else(|| counts.cluster.missing_topic(topic).for_option("topic"))?;
            }
            let distance = counts.cluster.distance();
            Ok(Target { sink, layout, counts, distance })
        };
        Ok(Box::new(KafkaPlan { target: Arc::new(off_thread(connect).await?), fenced: Mutex::default() }))
    }
}

/// What a sink's writers share.
struct Target {
    sink: KafkaSink,
    layout: Layout,
    counts: PartitionCounts,
    distance: Distance,
}

impl Target {
    /// A producer that is connecting. Blocks.
    fn producer(&self, settings: &Settings) -> Result<Producer> {
        let mut producer = Producer::new(settings.producer()?);
        if let Some(topic) = &self.sink.topic {
            producer.open_topic(topic).map_err(Error::external)?;
        }
        // librdkafka asks for its producer id when metadata comes from a broker that it will keep, or else after
        // half a second. The first answer is from the bootstrap connection, which it closes.
        let client = producer.client.clone();
        detach(move || drop((0..2).try_for_each(|_| client.refresh_metadata(Duration::from_secs(1)))));
        Ok(producer)
    }
}

struct KafkaPlan {
    target: Arc<Target>,
    /// The producer that has fenced the last run's, from `take_over` until `open`.
    fenced: Mutex<Option<Producer>>,
}

#[async_trait]
impl SinkPlan for KafkaPlan {
    fn describe(&self) -> String {
        let KafkaSink { topic, settings, .. } = &self.target.sink;
        let topic = topic.as_ref().map_or("topics named by the rows".to_owned(), |topic| format!("topic {topic}"));
        format!("Kafka {topic} at {}", settings.brokers())
    }

    fn terms(&self) -> SinkTerms {
        match self.target.sink.delivery {
            Delivery::AtLeastOnce => SinkTerms::default(),
            Delivery::ExactlyOnce => SinkTerms {
                delivery: Delivery::ExactlyOnce,
                max_writers: Some(1),
                default_interval: Some(Duration::from_millis(100)),
                markers_expire: true,
                ..SinkTerms::default()
            },
        }
    }

    fn is_shareable(&self) -> bool {
        true
    }

    fn check_interval(&self, interval: Duration) -> Result<()> {
        let timeout = transactional_id::timeout(&self.target.sink.settings);
        if self.target.sink.delivery == Delivery::AtLeastOnce || interval < timeout {
            return Ok(());
        }
        let (interval, timeout) = (format_duration(interval), format_duration(timeout));
        Err(Error::invalid(format!("each transaction would last {interval}, but Kafka aborts one after {timeout}"))
            .with_help("shorten `interval`, or raise the sink's `kafka.transaction.timeout.ms`")
            .for_option("interval"))
    }

    async fn take_over(&self, flow: &FlowContext, accept: AcceptMarker<'_>) -> Result<Option<Marker>> {
        let (producer, marker) = Transactions::new(self.target.clone(), flow).take_over(accept).await?;
        *self.fenced.lock() = Some(producer);
        Ok(marker)
    }

    async fn open(&self, flow: &FlowContext, count: usize) -> Result<Vec<Box<dyn Writer>>> {
        let (target, flow) = (self.target.clone(), flow.clone());
        if let Some(encoder) = target.layout.encoder() {
            encoder.open().await?;
        }
        if target.sink.delivery == Delivery::ExactlyOnce {
            let producer = self.fenced.lock().take().ok_or_else(|| Error::internal("opened before taking over"))?;
            let transactions = Transactions::new(target.clone(), &flow);
            return Ok(vec![Box::new(KafkaWriter::new(target, flow, producer, Mode::ExactlyOnce(transactions)))]);
        }
        // A task has one writer.
        if target.sink.fencing && flow.task.is_some() {
            let (relay, producer) = Relay::take_over(target.clone(), &flow, target.sink.settings.clone()).await?;
            return Ok(vec![Box::new(KafkaWriter::new(target, flow, producer, Mode::Fenced(relay.into())))]);
        }
        let open = move |sharing| -> Result<Box<dyn Writer>> {
            let producer = target.producer(&writer::in_order(target.sink.settings.clone()))?;
            let sharing = if target.distance == Distance::Near { sharing } else { Sharing::Alone };
            Ok(Box::new(KafkaWriter::new(target.clone(), flow.clone(), producer, Mode::Plain).sharing(sharing)))
        };
        off_thread(move || Sharing::among_writers().take(count).map(open).collect()).await
    }
}
