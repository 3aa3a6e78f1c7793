//! Kafka as what holds a cluster together: the brokers of one source, reached with that source's login.

mod holders;
mod membership;

use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use swiftwater_engine::cluster::{Bus, Membership};
use swiftwater_engine::{Delivery, Error, Positions, Result, Sink, Source};

use self::holders::Holders;
use super::cluster::{Cluster, Retries, is_refusal, partition_list};
use super::ffi::{Client, Code, Fault};
use super::settings::{Distance, Settings};
use super::sink::KafkaSink;
use super::source::KafkaSource;
use super::threads::off_thread;

/// Only a trim deletes a message, and small segments give its space back soon.
const TOPIC_SETTINGS: &[(&str, &str)] = &[
    ("cleanup.policy", "delete"),
    ("retention.ms", "-1"),
    ("retention.bytes", "-1"),
    ("segment.bytes", "67108864"),
    ("max.message.bytes", "8388608"),
];

pub struct KafkaBus {
    source: KafkaSource,
    /// Made when first needed.
    admin: Arc<Mutex<Option<Arc<Admin>>>>,
}

struct Admin {
    client: Client,
    cluster: Cluster,
}

impl KafkaBus {
    pub fn new(source: KafkaSource) -> Self {
        Self { source, admin: Arc::default() }
    }

    fn settings(&self) -> Settings {
        self.source.settings().for_connection()
    }

    async fn ask<T: Send + 'static>(&self, question: impl FnOnce(&Admin) -> Result<T> + Send + 'static) -> Result<T> {
        let (admin, settings) = (self.admin.clone(), self.settings());
        let connect = move || match &mut *admin.lock() {
            Some(admin) => Ok(Arc::clone(admin)),
            none => settings.consumer(Distance::Near).map(|client| {
                let cluster = Cluster::new(client.clone(), &settings, Retries::default());
                none.insert(Arc::new(Admin { client, cluster })).clone()
            }),
        };
        off_thread(move || question(&*connect()?)).await
    }

    async fn partition_count(&self, topic: &str) -> Result<Option<usize>> {
        let topic = topic.to_owned();
        self.ask(move |admin| Ok(admin.cluster.partition_count(&topic)?.map(|count| count.get() as usize))).await
    }
}

#[async_trait]
impl Bus for KafkaBus {
    fn subscription(&self) -> String {
        self.source.subscription()
    }

    async fn width(&self) -> Result<usize> {
        let source = self.source.clone();
        let partitions = self.ask(move |admin| source.partitions(&admin.cluster)).await?;
        Ok(partitions.iter().map(|(_, number, _)| number as usize + 1).max().unwrap_or(0))
    }

    async fn topics(&self) -> Result<Vec<String>> {
        self.ask(|admin| Ok(admin.cluster.topics(None)?.into_keys().collect())).await
    }

    async fn create(&self, topic: &str, partitions: usize) -> Result<()> {
        let name = topic.to_owned();
        let created =
            self.ask(move |admin| match admin.client.create_topic(&name, partitions as i32, TOPIC_SETTINGS) {
                Err(fault) if fault.code != Code::TopicAlreadyExists => Err(failure("create", &name, &fault)),
                _ => Ok(()),
            });
        created.await?;
        match self.partition_count(topic).await? {
            None => Err(Error::unavailable(format!("the brokers have yet to hear of the new topic `{topic}`"))),
            Some(found) if found == partitions => Ok(()),
            Some(found) => Err(Error::external(format!("topic `{topic}` has {found} partitions, not {partitions}"))
                .with_help("give every copy the same number of shares")),
        }
    }

    async fn id_of(&self, topic: &str) -> Result<Option<String>> {
        let topic = topic.to_owned();
        let ask = move |admin: &Admin| {
            let id = admin.cluster.partition_count(&topic)?.map(|_| admin.client.topic_id(&topic));
            id.transpose().map_err(|fault| failure("look up", &topic, &fault))
        };
        self.ask(ask).await
    }

    async fn delete(&self, topic: &str) -> Result<()> {
        let topic = topic.to_owned();
        self.ask(move |admin| admin.client.delete_topic(&topic).map_err(|fault| failure("delete", &topic, &fault)))
            .await
    }

    async fn trim(&self, positions: &Positions) -> Result<()> {
        let positions = positions.clone();
        let trim = move |admin: &Admin| {
            admin.cluster.forget_faults();
            let topic = positions.iter().next().map_or("", |(topic, ..)| topic);
            let trimmed = partition_list(&positions).and_then(|list| admin.client.delete_records(&list));
            trimmed.map_err(|fault| failure("trim", topic, &fault))
        };
        self.ask(trim).await
    }

    fn reader(&self, topic: &str) -> Result<Arc<dyn Source>> {
        Ok(Arc::new(self.source.beside(topic)?))
    }

    fn writer(&self, topic: &str, delivery: Delivery) -> Result<Arc<dyn Sink>> {
        Ok(Arc::new(KafkaSink::raw(self.settings(), topic, delivery)))
    }

    async fn join(&self, topic: &str, shares: usize) -> Result<Membership> {
        // It is always empty, so nothing was lost with it.
        if self.partition_count(topic).await?.is_none() {
            self.create(topic, shares).await?;
        }
        let (settings, topic) = (self.source.settings().clone(), topic.to_owned());
        off_thread(move || membership::join(&settings, &topic, shares)).await
    }

    async fn is_in_use(&self, topic: &str) -> Result<bool> {
        let (settings, topic) = (self.source.settings().clone(), topic.to_owned());
        let ask = move |admin: &Admin| {
            // One that has just been deleted may still have been listed.
            let Some(shares) = admin.cluster.partition_count(&topic)? else { return Ok(false) };
            Ok(!Holders::connect(&settings, &topic, shares.get() as usize)?.held()?.is_empty())
        };
        self.ask(ask).await
    }
}

fn failure(verb: &str, topic: &str, fault: &Fault) -> Error {
    let message = format!("cannot {verb} the cluster's topic `{topic}`: {fault}");
    match fault.code {
        _ if is_refusal(fault) => {
            let prefix = swiftwater_engine::cluster::TOPIC_PREFIX;
            Error::external(message).with_help(format!("allow this user all on the topics and groups `{prefix}*`"))
        }
        Code::PolicyViolation | Code::InvalidConfig | Code::InvalidReplicationFactor => Error::external(message),
        _ => Error::unavailable(message),
    }
}
