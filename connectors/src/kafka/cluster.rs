//! Questions to a cluster about its topics and offsets. Every method blocks, and gives up within seconds.

use std::collections::BTreeMap;
use std::num::NonZero;
use std::thread::sleep;
use std::time::{Duration, Instant};

use rdkafka::metadata::Metadata;
use rdkafka::{Offset, TopicPartitionList};
use swiftwater_engine::cluster::{START_ANEW, TOPIC_PREFIX};
use swiftwater_engine::{Error, Positions, Result};

use super::ffi::{Client, Code, Events, Fault};
use super::settings::{BROKERS, Distance, Settings};

/// How long to go on trying when connections fail, and when the cluster is merely slow.
const PATIENCE_WHEN_DOWN: Duration = Duration::from_secs(3);
const PATIENCE_WHEN_SLOW: Duration = Duration::from_secs(10);
/// A new topic takes a moment to reach every broker.
const PATIENCE_WHEN_MISSING: Duration = Duration::from_millis(1500);
const NEAR_ROUND_TRIP: Duration = Duration::from_millis(5);

/// Stand for a time in [`Cluster::offsets`], as they do in Kafka's protocol and in Spark's options.
pub const EARLIEST: i64 = -2;
pub const LATEST: i64 = -1;

/// Each topic's number of partitions.
pub type Topics = BTreeMap<String, NonZero<u32>>;

#[derive(Clone, Copy, Debug)]
pub struct Retries {
    pub at_least: u32,
    pub interval: Duration,
}

impl Default for Retries {
    fn default() -> Self {
        Self { at_least: 3, interval: Duration::from_millis(10) }
    }
}

pub struct Cluster {
    client: Client,
    events: Events,
    brokers: String,
    retries: Retries,
}

impl Cluster {
    pub fn new(client: Client, settings: &Settings, retries: Retries) -> Self {
        Self { events: Events::of(&client), client, brokers: settings.brokers().to_owned(), retries }
    }

    /// Those of `names` that exist; every topic if there are no names.
    pub fn topics(&self, names: Option<&[String]>) -> Result<Topics> {
        let mut topics = Topics::new();
        for name in names.map_or(vec![None], |names| names.iter().map(|name| Some(&**name)).collect()) {
            let what = name.map_or("list the topics".to_owned(), |name| format!("look up topic `{name}`"));
            topics.extend(self.ask(&what, |timeout| partition_counts(&self.client.metadata(name, timeout)?))?);
        }
        Ok(topics)
    }

    /// Like [`Cluster::topics`], but looks again for a short while unless the answer is `complete`.
    pub fn topics_once_settled(&self, names: Option<&[String]>, complete: impl Fn(&Topics) -> bool) -> Result<Topics> {
        let started = Instant::now();
        loop {
            let topics = self.topics(names)?;
            if complete(&topics) || started.elapsed() > PATIENCE_WHEN_MISSING {
                return Ok(topics);
            }
            sleep(Duration::from_millis(50));
        }
    }

    pub fn partition_count(&self, topic: &str) -> Result<Option<NonZero<u32>>> {
        Ok(self.topics_once_settled(Some(&[topic.to_owned()]), |topics| !topics.is_empty())?.remove(topic))
    }

    pub fn missing_topic(&self, topic: &str) -> Error {
        let missing = Error::external(format!("topic `{topic}` does not exist at {}", self.brokers));
        if topic.starts_with(TOPIC_PREFIX) {
            return missing.with_help(START_ANEW);
        }
        let topics = self.topics(None).unwrap_or_default();
        let near = topics.keys().find(|known| strsim::damerau_levenshtein(known, topic) <= 2);
        let help =
            near.map_or("create it first".to_owned(), |near| format!("create it first, or did you mean `{near}`?"));
        missing.with_help(help)
    }

    /// For each partition, the first offset at the given time or later, or [`LATEST`] if there is none.
    pub fn offsets(&self, times: &Positions) -> Result<Positions> {
        if times.iter().next().is_none() {
            return Ok(Positions::default());
        }
        self.ask("look up offsets", |timeout| {
            let mut list = partition_list(times)?;
            self.client.list_offsets(&mut list, timeout)?;
            let found = list.elements();
            // librdkafka passes over a partition that has no leader, and leaves the time in place of its offset.
            let mut codes = found.iter().filter_map(|at| at.error().err()?.rdkafka_error_code());
            if let Some(code) = codes.find(|code| matches!(code, Code::LeaderNotAvailable | Code::InProgress)) {
                return Err(code.into());
            }
            Ok(found.iter().map(|at| (at.topic(), at.partition(), at.offset().to_raw().unwrap_or(LATEST))).collect())
        })
    }

    /// The [`EARLIEST`] or [`LATEST`] offset of each of the partitions.
    pub fn edge(&self, partitions: &Positions, edge: i64) -> Result<Positions> {
        self.offsets(&partitions.iter().map(|(topic, partition, _)| (topic, partition, edge)).collect())
    }

    /// Stores positions in the client's consumer group. Waits up to `session.timeout.ms` for its coordinator.
    pub fn commit(&self, positions: &Positions) -> Result<(), Fault> {
        match partition_list(positions)? {
            list if list.count() == 0 => Ok(()),
            list => self.client.commit_offsets(&list),
        }
    }

    /// The text that the client's consumer group has stored beside a partition's offset.
    pub fn committed_note(&self, topic: &str, partition: i32) -> Result<String> {
        self.ask("read a consumer group's offsets", |_| {
            let mut list = TopicPartitionList::new();
            list.add_partition(topic, partition);
            self.client.committed_offsets(&mut list, PATIENCE_WHEN_DOWN)?;
            let stored = list.find_partition(topic, partition).ok_or(Code::UnknownPartition)?;
            stored.error().map_err(|error| error.rdkafka_error_code().unwrap_or(Code::Fail))?;
            Ok(if matches!(stored.offset(), Offset::Offset(_)) { stored.metadata().to_owned() } else { String::new() })
        })
    }

    /// One quick answer shows that the brokers are near. A slow one may have included connecting, or a busy moment.
    pub fn distance(&self) -> Distance {
        let is_quick = |_| {
            let started = Instant::now();
            self.client.refresh_metadata(Duration::from_millis(500)).is_ok() && started.elapsed() < NEAR_ROUND_TRIP
        };
        if (0..4).any(is_quick) { Distance::Near } else { Distance::Far }
    }

    /// For a client that goes long without a question. Its errors would pile up, and be blamed for the next.
    pub fn forget_faults(&self) {
        self.events.take_faults();
    }

    /// Starts with short timeouts, so that a refused password is told at once.
    fn ask<T>(&self, what: &str, question: impl Fn(Duration) -> Result<T, Fault>) -> Result<T> {
        let (started, mut connection_fault, mut retries) = (Instant::now(), None, 0);
        loop {
            let answer = question(Duration::from_millis(250 << retries.min(4)));
            let faults = self.events.take_faults();
            let fault = match answer {
                Ok(answer) => return Ok(answer),
                Err(fault) => fault,
            };
            let told = faults.into_iter().filter(|fault| fault.code != Code::AllBrokersDown);
            connection_fault = connection_fault.into_iter().chain(told).max_by_key(is_refusal);
            let patience = if connection_fault.is_some() { PATIENCE_WHEN_DOWN } else { PATIENCE_WHEN_SLOW };
            let cause = connection_fault.as_ref().filter(|_| !is_refusal(&fault)).unwrap_or(&fault);
            if is_refusal(cause) {
                return Err(Error::external(format!("cannot {what} at {}: {cause}", self.brokers))
                    .with_help("check the `kafka.ssl.*` and `kafka.sasl.*` options, and what this user is allowed"));
            }
            if retries >= self.retries.at_least && started.elapsed() > patience {
                return Err(Error::unavailable(format!("cannot reach Kafka at {} to {what}: {cause}", self.brokers))
                    .with_help(format!(
                        "check that it runs, and that `{BROKERS}` and `kafka.security.protocol` fit it"
                    )));
            }
            retries += 1;
            sleep(self.retries.interval.saturating_mul(retries.min(10)));
        }
    }
}

/// Whether trying again is of no use.
pub fn is_refusal(fault: &Fault) -> bool {
    match fault.code {
        Code::Authentication
        | Code::SaslAuthenticationFailed
        | Code::TopicAuthorizationFailed
        | Code::GroupAuthorizationFailed
        | Code::ClusterAuthorizationFailed => true,
        // A broker that stops in the middle of a handshake has this code too.
        Code::SSL => fault.text.contains("certificate"),
        _ => false,
    }
}

fn partition_counts(metadata: &Metadata) -> Result<Topics, Fault> {
    let mut topics = Topics::new();
    for topic in metadata.topics() {
        match (topic.error().map(Code::from), NonZero::new(topic.partitions().len() as u32)) {
            (_, Some(count)) => drop(topics.insert(topic.name().to_owned(), count)),
            (Some(Code::UnknownTopicOrPartition | Code::UnknownTopic | Code::InvalidTopic), _) => {}
            (error, None) => return Err(error.unwrap_or(Code::LeaderNotAvailable).into()),
        }
    }
    Ok(topics)
}

pub fn partition_list(offsets: &Positions) -> Result<TopicPartitionList, Fault> {
    let mut list = TopicPartitionList::new();
    for (topic, partition, offset) in offsets.iter() {
        list.add_partition(topic, partition).set_offset(Offset::from_raw(offset)).map_err(|_| Code::InvalidArgument)?;
    }
    Ok(list)
}

/// Kafka's own rule for names.
pub fn topic_name(name: &str) -> Result<String> {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    if (1..=249).contains(&name.len()) && name.bytes().all(is_allowed) {
        return Ok(name.to_owned());
    }
    Err(Error::invalid(format!("`{}` cannot be a topic's name", crate::formats::scalars::excerpt(name).escape_debug()))
        .with_help("a name has 1 to 249 letters, digits, dots, underscores and hyphens"))
}
