//! The options of a source, checked.

use std::num::NonZero;
use std::sync::Arc;
use std::time::Duration;

use swiftwater_engine::{Error, FlowContext, ReadLimits, Result};

use super::bound::Bound;
use super::columns::Format;
use super::subscription::Subscription;
use crate::kafka::cluster::{Cluster, EARLIEST, LATEST, Retries};
use crate::kafka::settings::{BROKERS, Distance, Settings};
use crate::kafka::threads::off_thread;
use crate::{OptionReader, Options};

pub struct SourceOptions {
    pub settings: Settings,
    pub subscription: Subscription,
    pub format: Format,
    pub start: Bound,
    pub fail_on_data_loss: bool,
    pub max_readers: usize,
    pub max_batch_rows: usize,
    /// How long a read with an end may go without a message.
    pub poll_timeout: Option<Duration>,
    retries: Retries,
    pub limits: ReadLimits,
    pub discovery_interval: Duration,
    group: Option<String>,
    group_prefix: String,
}

impl SourceOptions {
    /// Reads what streams and tables have in common.
    pub fn read(options: &mut OptionReader) -> Self {
        let at_most = |limit: Option<NonZero<usize>>| limit.map_or(usize::MAX, NonZero::get);
        let standard = Retries::default();
        let mut settings = Settings::read(options);
        options.refuse("minPartitions", "is not supported: one reader keeps a partition in order; use `repartition`");
        let subscription = Subscription::read(options);
        Self {
            group: settings.remove("group.id"),
            settings,
            format: Format::read(options, subscription.only_topic()),
            subscription,
            start: Bound::starting(options, EARLIEST),
            fail_on_data_loss: options.flag("failOnDataLoss").unwrap_or(true),
            max_readers: at_most(options.number("maxPartitions")),
            max_batch_rows: at_most(options.number("maxRecordsPerPartition")),
            poll_timeout: options
                .number("kafkaConsumer.pollTimeoutMs")
                .map(|millis: NonZero<u32>| Duration::from_millis(millis.get().into())),
            retries: Retries {
                at_least: options.number("fetchOffset.numRetries").unwrap_or(standard.at_least),
                interval: options
                    .number("fetchOffset.retryIntervalMs")
                    .map_or(standard.interval, Duration::from_millis),
            },
            limits: ReadLimits::default(),
            discovery_interval: Duration::from_secs(5),
            group_prefix: options.text("groupIdPrefix").unwrap_or("swiftwater".into()),
        }
    }

    /// Reads what only a stream has.
    pub fn for_stream(mut self, options: &mut OptionReader) -> Self {
        self.start.default_to(LATEST);
        let max_offsets = options.number("maxOffsetsPerTrigger").map(NonZero::<u64>::get);
        let min_offsets = options.number("minOffsetsPerTrigger").map(NonZero::<u64>::get);
        let delay = options.duration("maxTriggerDelay");
        let mut refuse = |name: &str, problem: &str| {
            options.fail(Error::invalid(format!("option `{name}` {problem}")).for_option(name));
        };
        if min_offsets.zip(max_offsets).is_some_and(|(min, max)| min > max) {
            refuse("minOffsetsPerTrigger", "cannot be above `maxOffsetsPerTrigger`");
        }
        if delay.is_some() && min_offsets.is_none() {
            refuse("maxTriggerDelay", "needs `minOffsetsPerTrigger`");
        }
        let delay = delay.unwrap_or(Duration::from_secs(15 * 60));
        self.limits = ReadLimits { max_offsets, min_offsets: min_offsets.map(|offsets| (offsets, delay)) };
        self.discovery_interval = options.duration("partitionDiscoveryInterval").unwrap_or(self.discovery_interval);
        self
    }

    pub fn beside(&self, topic: &str) -> Result<Self> {
        let mut options = Options::from_iter([(BROKERS, self.settings.brokers()), ("subscribe", topic)]).reader();
        let raw = Self::read(&mut options);
        options.finish()?;
        let (group, group_prefix) = (self.group.clone(), self.group_prefix.clone());
        Ok(Self { settings: self.settings.for_connection(), group, group_prefix, ..raw })
    }

    pub fn describe(&self) -> String {
        format!("Kafka {} at {}", self.subscription, self.settings.brokers())
    }

    /// The tasks of a cluster have one between them.
    pub fn group_for(&self, flow: &FlowContext) -> String {
        let name = flow.task.as_ref().map_or(&flow.flow, |task| &task.flow);
        self.group.clone().unwrap_or_else(|| format!("{}-{}-{name}", self.group_prefix, flow.pipeline))
    }

    pub async fn require_topics(self: Arc<Self>) -> Result<()> {
        off_thread(move || self.subscription.require(&self.connect(None)?).map(drop)).await
    }

    /// Blocks.
    pub fn connect(&self, group: Option<&str>) -> Result<Cluster> {
        let settings =
            group.into_iter().fold(self.settings.clone(), |settings, group| settings.with("group.id", group));
        Ok(Cluster::new(settings.consumer(Distance::Near)?, &settings, self.retries))
    }
}
