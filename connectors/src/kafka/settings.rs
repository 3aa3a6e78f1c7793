//! librdkafka's settings: what we tune, what users may change, and what the guarantees rest on.

use std::collections::BTreeMap;
use std::sync::Arc;

use rdkafka::ClientConfig;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::KafkaError;
use swiftwater_engine::{Error, Result};

use super::ffi::Client;
use super::login::{self, Tokens};
use crate::OptionReader;

pub const BROKERS: &str = "kafka.bootstrap.servers";

type Table = &'static [(&'static str, &'static str)];

const EVERY_CLIENT: Table = &[
    ("client.id", "swiftwater"),
    // Half of this is also the pause between the bootstrap connection and the first real one.
    ("reconnect.backoff.ms", "20"),
    ("reconnect.backoff.max.ms", "1000"),
    ("retry.backoff.ms", "10"),
    ("socket.keepalive.enable", "true"),
    ("enable.metrics.push", "false"),
];

const CONSUMER: Table = &[
    ("isolation.level", "read_committed"),
    ("check.crcs", "true"),
    // A full queue is soon empty again. librdkafka would rest for a second.
    ("fetch.queue.backoff.ms", "1"),
    // A quiet partition's fetch holds up a busy one that joins it late, for this long.
    ("fetch.wait.max.ms", "200"),
    ("fetch.error.backoff.ms", "50"),
];

/// Queues that stay in the processor's cache.
const NEAR_CONSUMER: Table = &[
    ("queued.min.messages", "8000"),
    ("queued.max.messages.kbytes", "4096"),
    ("max.partition.fetch.bytes", "1048576"),
];

/// Enough in each fetch to fill a long round trip.
const FAR_CONSUMER: Table = &[
    ("queued.min.messages", "50000"),
    ("queued.max.messages.kbytes", "16384"),
    ("max.partition.fetch.bytes", "8388608"),
];

/// No row waits out the linger: the writer cuts it short once it has handed a round over.
/// The topic's limit decides which messages are too large, short of ours.
const PRODUCER: Table =
    &[("linger.ms", "5"), ("max.in.flight", "5"), ("batch.num.messages", "1000000"), ("message.max.bytes", "67108864")];

const FIXED_CONSUMER: Table = &[
    ("enable.auto.commit", "false"),
    ("enable.auto.offset.store", "false"),
    ("auto.offset.reset", "error"),
    ("enable.partition.eof", "true"),
];

const FIXED_PRODUCER: Table = &[
    ("enable.idempotence", "true"),
    ("acks", "all"),
    ("message.timeout.ms", "0"),
    ("allow.auto.create.topics", "false"),
    // The writer bounds the queue itself.
    ("queue.buffering.max.messages", "0"),
    ("queue.buffering.max.kbytes", "2147483647"),
];

/// librdkafka's second names for a setting, and the one that we use.
const ALIASES: Table = &[
    ("max.in.flight.requests.per.connection", "max.in.flight"),
    ("fetch.message.max.bytes", "max.partition.fetch.bytes"),
    ("queue.buffering.max.ms", "linger.ms"),
    ("message.send.max.retries", "retries"),
    ("compression.codec", "compression.type"),
    ("request.required.acks", "acks"),
    ("delivery.timeout.ms", "message.timeout.ms"),
    ("auto.commit.enable", "enable.auto.commit"),
];

const MECHANISMS: &str = "`PLAIN`, `SCRAM-SHA-256`, `SCRAM-SHA-512`, `OAUTHBEARER` or `AWS_MSK_IAM`";

/// Why a setting is not the user's to choose, and the values that say what we do anyway.
fn reserved(name: &str) -> Option<(&'static str, &'static [&'static str])> {
    Some(match name {
        "auto.offset.reset" => ("use `startingOffsets` and `failOnDataLoss`", &[]),
        "enable.auto.commit" | "enable.auto.offset.store" | "offset.store.method" => {
            ("positions are committed by checkpoints only", &["false"])
        }
        "enable.partition.eof" => ("readers need to see where a partition ends", &["true"]),
        "enable.idempotence" => ("without idempotence, retries repeat and reorder rows", &["true"]),
        "acks" => ("a row counts as written only when all replicas have it", &["all", "-1"]),
        "retries" | "message.timeout.ms" => ("a row is sent until the broker has it", &[]),
        "enable.gapless.guarantee" | "queuing.strategy" => ("the sink keeps each partition's rows in order", &[]),
        "delivery.report.only.error" => ("checkpoints wait for every row's acknowledgement", &["false"]),
        "queue.buffering.max.messages" | "queue.buffering.max.kbytes" => ("the sink bounds its own queue", &[]),
        "transactional.id" => ("set `delivery = \"exactly_once\"`, which names its own transactions", &[]),
        "partitioner" => ("keys are hashed as Java does; a `partition` column overrides that", &["murmur2_random"]),
        "allow.auto.create.topics" => ("create topics beforehand, so that a misspelled name is noticed", &["false"]),
        "metadata.broker.list" => ("use `kafka.bootstrap.servers`", &[]),
        "topic.blacklist" => ("choose topics with `subscribe` or `subscribePattern`", &[]),
        "key.serializer" | "value.serializer" | "key.deserializer" | "value.deserializer" => {
            ("keys and values are bytes; use `valueFormat`, or convert them in SQL", &[])
        }
        "interceptor.classes" => ("Java classes cannot be loaded", &[]),
        _ => return None,
    })
}

/// How long a round trip to the brokers takes, which decides how much to keep on the way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Distance {
    Near,
    Far,
}

/// The user's `kafka.*` options. It has no `Debug`, since they hold secrets.
#[derive(Clone)]
pub struct Settings {
    brokers: String,
    chosen: BTreeMap<String, String>,
    tokens: Option<Arc<Tokens>>,
}

impl Settings {
    pub fn read(options: &mut OptionReader) -> Self {
        let brokers = options.text(BROKERS).unwrap_or_default();
        if let Err(error) = check_brokers(&brokers) {
            options.fail(error.for_option(BROKERS));
        }
        let mut given = BTreeMap::from_iter(options.prefixed("kafka."));
        check_protocol(&given).unwrap_or_else(|error| options.fail(error));
        if let Some(mechanism) = given.remove("sasl.mechanisms") {
            given.insert("sasl.mechanism".to_owned(), mechanism);
        }
        let has_jaas = given.contains_key(login::JAAS);
        let tokens = login::translate(&mut given, options, &brokers).map(Arc::new);
        let mut chosen = BTreeMap::new();
        for (written, value) in given {
            let name = ALIASES.iter().find(|(alias, _)| *alias == written).map_or(&*written, |(_, name)| name);
            match check_setting(name, &value) {
                Ok(()) if reserved(name).is_some() => {}
                Ok(()) => drop(chosen.insert(name.to_owned(), value)),
                Err(error) => options.fail(login::blame(&written, error)),
            }
        }
        // A login module implies a mechanism, unless it has been refused.
        if !has_jaas || chosen.contains_key("sasl.mechanism") {
            check_mechanism(&chosen).unwrap_or_else(|error| options.fail(error));
        }
        Self { brokers, chosen, tokens }
    }

    pub fn brokers(&self) -> &str {
        &self.brokers
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.chosen.get(name).map(String::as_str)
    }

    pub fn remove(&mut self, name: &str) -> Option<String> {
        self.chosen.remove(name)
    }

    pub fn with(mut self, name: &str, value: impl ToString) -> Self {
        self.chosen.insert(name.to_owned(), value.to_string());
        self
    }

    /// Only what it takes to connect and sign in, which suits a consumer and a producer alike.
    pub fn for_connection(&self) -> Self {
        let families = ["security.", "ssl.", "enable.ssl.", "sasl.", "socket.", "broker.", "client.", "debug"];
        let mut settings = self.clone();
        settings.chosen.retain(|name, _| families.iter().any(|family| name.starts_with(family)));
        settings
    }

    /// May read files, so it is not for an arbiter.
    pub fn consumer(&self, distance: Distance) -> Result<Client> {
        let sizes = if distance == Distance::Near { NEAR_CONSUMER } else { FAR_CONSUMER };
        Client::consumer(&self.config(&[CONSUMER, sizes, FIXED_CONSUMER]), self.tokens.clone()).map_err(refusal)
    }

    /// Likewise.
    pub fn producer(&self) -> Result<Client> {
        Client::producer(&self.config(&[PRODUCER, FIXED_PRODUCER]), self.tokens.clone()).map_err(refusal)
    }

    fn config(&self, tables: &[Table]) -> ClientConfig {
        let ours = EVERY_CLIENT.iter().chain(tables.iter().copied().flatten()).copied();
        let chosen = self.chosen.iter().map(|(name, value)| (&**name, &**value));
        let all = ours.chain(chosen).chain([("bootstrap.servers", &*self.brokers)]);
        let mut config: ClientConfig = all.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
        config.set_log_level(if self.get("debug").is_some() {
            RDKafkaLogLevel::Debug
        } else {
            RDKafkaLogLevel::Warning
        });
        config
    }
}

fn check_brokers(brokers: &str) -> Result<()> {
    let example = "write `host:port`, or several with commas between them";
    if brokers.trim_matches([',', ' ']).is_empty() {
        return Err(Error::invalid(format!("option `{BROKERS}` is required")).with_help(example));
    }
    if brokers.contains('@') {
        return Err(Error::invalid(format!("option `{BROKERS}` cannot hold a user or a password"))
            .with_help("set `kafka.sasl.username` and `kafka.sasl.password`"));
    }
    let has_bad_port = |broker: &&str| {
        let address = broker.rsplit([']', '/']).next().unwrap_or_default();
        address.split_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_err())
    };
    match brokers.split([',', ' ']).find(has_bad_port) {
        Some(broker) => {
            Err(Error::invalid(format!("option `{BROKERS}`: `{broker}` has no valid port")).with_help(example))
        }
        None => Ok(()),
    }
}

/// With no protocol, librdkafka would ignore certificates and passwords, and send every row in the clear.
fn check_protocol(given: &BTreeMap<String, String>) -> Result<()> {
    let unused = given.keys().find(|name| name.starts_with("ssl.") || name.starts_with("sasl."));
    match unused.filter(|_| !given.contains_key("security.protocol")) {
        Some(name) => Err(needs(name, "security.protocol", "`SSL`, `SASL_SSL` or `SASL_PLAINTEXT`")),
        None => Ok(()),
    }
}

fn check_mechanism(chosen: &BTreeMap<String, String>) -> Result<()> {
    let is_sasl = chosen.get("security.protocol").map(|protocol| protocol.to_ascii_uppercase().starts_with("SASL"));
    match (is_sasl, chosen.get("sasl.mechanism").map(String::as_str)) {
        (Some(true), None) => Err(needs("security.protocol", "sasl.mechanism", MECHANISMS)),
        (Some(false), Some("OAUTHBEARER")) => Err(needs("sasl.mechanism", "security.protocol", "`SASL_SSL`")),
        _ => Ok(()),
    }
}

fn needs(given: &str, missing: &str, choices: &str) -> Error {
    let error = Error::invalid(format!("option `kafka.{given}` needs `kafka.{missing}`"));
    error.with_help(format!("set that to {choices}")).for_option(format!("kafka.{given}"))
}

fn check_setting(name: &str, value: &str) -> Result<()> {
    if let Some((reason, harmless)) = reserved(name) {
        let is_harmless = harmless.iter().any(|harmless| harmless.eq_ignore_ascii_case(value));
        return if is_harmless {
            Ok(())
        } else {
            Err(Error::invalid("this setting cannot be changed").with_help(reason))
        };
    }
    if name == "sasl.mechanism" && !["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"].contains(&value) {
        return Err(Error::invalid(format!("`{value}` is not one of {MECHANISMS}")));
    }
    ClientConfig::new().set(name, value).create_native_config().map(drop).map_err(|error| {
        refusal(error)
            .with_help("`kafka.*` options take librdkafka's names and values, some of which differ from Java's")
    })
}

/// `KafkaError` itself would print the value, which may be a secret. librdkafka's description quotes none.
fn refusal(error: KafkaError) -> Error {
    match error {
        KafkaError::ClientConfig(_, description, ..) => Error::invalid(description),
        KafkaError::ClientCreation(description) => {
            Error::invalid(format!("cannot set up a Kafka client: {description}"))
        }
        _ => Error::invalid("a Kafka setting holds a NUL character"),
    }
}
