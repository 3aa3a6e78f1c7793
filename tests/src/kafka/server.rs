//! One broker, which is its own controller unless a test asks for another.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::path::PathBuf;
use std::sync::Arc;

use futures::future::OptionFuture;

use super::broker::Broker;
use super::controller::Controller;
use super::node::Node;
use crate::{Certificates, Folder, Process, Proxy, free_port};

/// The one user of the SASL listeners, under every mechanism.
pub const SASL_USER: &str = "tester";
pub const SASL_PASSWORD: &str = "dummy-sasl-password";

/// A JVM that starts quickly and stays small, at the price of top speed.
pub(super) const SMALL_JVM: &[&str] = &["-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"];

const SETTINGS: &[(&str, &str)] = &[
    ("process.roles", "broker,controller"),
    ("node.id", "1"),
    ("controller.listener.names", "CONTROLLER"),
    ("inter.broker.listener.name", "PLAINTEXT"),
    ("auto.create.topics.enable", "false"),
    ("offsets.topic.replication.factor", "1"),
    ("offsets.topic.num.partitions", "1"),
    ("transaction.state.log.replication.factor", "1"),
    ("transaction.state.log.min.isr", "1"),
    ("transaction.state.log.num.partitions", "1"),
    ("transaction.abort.timed.out.transaction.cleanup.interval.ms", "500"),
    ("group.initial.rebalance.delay.ms", "0"),
    // A killed broker may register again only when its old session has run out.
    ("broker.heartbeat.interval.ms", "500"),
    ("broker.session.timeout.ms", "6000"),
    // Compaction happens while a test waits, and deleted topics free their space at once.
    ("log.cleaner.backoff.ms", "200"),
    ("log.cleaner.dedupe.buffer.size", "4194304"),
    ("log.initial.task.delay.ms", "0"),
    ("log.segment.delete.delay.ms", "0"),
];

/// Describes a [`KafkaServer`].
pub struct KafkaBuilder {
    settings: BTreeMap<String, String>,
    jvm: &'static [&'static str],
    secured: bool,
    proxies: usize,
    separate_controller: bool,
}

impl KafkaBuilder {
    /// A line of `server.properties`.
    pub fn setting(mut self, name: &str, value: impl ToString) -> Self {
        self.settings.insert(name.into(), value.to_string());
        self
    }

    /// Replaces the JVM's options.
    pub fn jvm(self, jvm: &'static [&'static str]) -> Self {
        Self { jvm, ..self }
    }

    /// Adds listeners for TLS, for SASL (`PLAIN`, SCRAM, and `OAUTHBEARER` with unsigned tokens), and for both at once.
    pub fn secured(self) -> Self {
        Self { secured: true, ..self }
    }

    /// Adds a listener behind a [`Proxy`]. The broker advertises the proxy, so clients cannot go round it.
    pub fn proxied(self) -> Self {
        self.proxies(1)
    }

    /// Adds several, so that each client can have faults of its own.
    pub fn proxies(self, proxies: usize) -> Self {
        Self { proxies, ..self }
    }

    /// Gives the controller a process of its own, which outlives the broker, as in a real cluster.
    pub fn separate_controller(self) -> Self {
        Self { separate_controller: true, ..self }
    }

    pub async fn start(mut self) -> KafkaServer {
        let folder = Folder::new("kafka");
        let mut names = vec!["PLAINTEXT", "CONTROLLER"];
        if self.secured {
            names.extend(["SSL", "SASL_PLAINTEXT", "SASL_SSL"]);
            self = self.with_credentials(&folder);
        }
        let ports: BTreeMap<_, _> = names.into_iter().map(|name| (name, free_port())).collect();
        let hidden_ports: Vec<_> = (0..self.proxies).map(|_| free_port()).collect();
        let proxies: Vec<_> = hidden_ports.iter().map(|&port| Arc::new(Proxy::start(port))).collect();
        let proxied = hidden_ports.into_iter().zip(proxies.iter().map(|proxy| proxy.port()));
        self = self.with_listeners(&ports, proxied);

        let users = [256, 512].into_iter().filter(|_| self.secured);
        let users = users.map(|bits| format!("SCRAM-SHA-{bits}=[name={SASL_USER},password={SASL_PASSWORD}]"));
        let users: Vec<_> = users.collect();
        let controller = self.separate_controller.then(|| Controller::split_off(&mut self.settings));
        let controller = controller.map(|settings| Controller::start(settings, &users));
        let (controller, node) = tokio::join!(OptionFuture::from(controller), Node::format(&self.settings, &users));

        let broker = Broker::at(&format!("127.0.0.1:{}", ports["PLAINTEXT"]));
        let mut server = KafkaServer { process: None, controller, broker, ports, proxies, jvm: self.jvm, node, folder };
        server.restart().await;
        server
    }

    /// Each of `proxied` is the port that is bound and the one that is advertised.
    fn with_listeners(self, ports: &BTreeMap<&str, u16>, proxied: impl Iterator<Item = (u16, u16)>) -> Self {
        let direct = ports.iter().map(|(&name, &port)| (name.to_owned(), (port, port)));
        let (mut bound, mut advertised, mut protocols) = (vec![], vec![], vec![]);
        for (name, (port, public)) in direct.chain((0..).map(|number| format!("PROXIED{number}")).zip(proxied)) {
            let protocol = if name == "CONTROLLER" || name.starts_with("PROXIED") { "PLAINTEXT" } else { &name };
            bound.push(format!("{name}://127.0.0.1:{port}"));
            advertised.push(format!("{name}://127.0.0.1:{public}"));
            protocols.push(format!("{name}:{protocol}"));
        }
        self.setting("listeners", bound.join(","))
            .setting("advertised.listeners", advertised.join(","))
            .setting("listener.security.protocol.map", protocols.join(","))
            .setting("controller.quorum.voters", format!("1@127.0.0.1:{}", ports["CONTROLLER"]))
    }

    fn with_credentials(mut self, folder: &Folder) -> Self {
        let Certificates { authority, certificate, key } = Certificates::new(Certificates::LOOPBACK);
        folder.write("ca.pem", authority);
        let plain = format!(r#"plain.PlainLoginModule required user_{SASL_USER}="{SASL_PASSWORD}""#);
        let scram = "scram.ScramLoginModule required";
        let oauth = r#"oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker""#;
        let modules = [("plain", &*plain), ("scram-sha-256", scram), ("scram-sha-512", scram), ("oauthbearer", oauth)];
        for listener in ["sasl_plaintext", "sasl_ssl"] {
            for (mechanism, module) in modules {
                let name = format!("listener.name.{listener}.{mechanism}.sasl.jaas.config");
                self = self.setting(&name, format!("org.apache.kafka.common.security.{module};"));
            }
            // With any limit, a session ends when its token does.
            self = self.setting(&format!("listener.name.{listener}.oauthbearer.connections.max.reauth.ms"), 3_600_000);
        }
        self.setting("sasl.enabled.mechanisms", "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER")
            .setting("ssl.keystore.type", "PEM")
            .setting("ssl.keystore.location", folder.write("server.pem", key + &certificate).display())
    }
}

/// A running Apache Kafka. It has every method of [`Broker`].
pub struct KafkaServer {
    process: Option<Process>,
    controller: Option<Controller>,
    broker: Broker,
    ports: BTreeMap<&'static str, u16>,
    proxies: Vec<Arc<Proxy>>,
    jvm: &'static [&'static str],
    node: Node,
    folder: Folder,
}

impl KafkaServer {
    pub fn builder() -> KafkaBuilder {
        let settings = SETTINGS.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        KafkaBuilder { settings, jvm: SMALL_JVM, secured: false, proxies: 0, separate_controller: false }
    }

    pub async fn start() -> Self {
        Self::builder().start().await
    }

    /// Kills the broker. Its data and ports are kept for [`restart`](Self::restart).
    pub fn stop(&mut self) {
        self.process = None;
    }

    /// Kills the broker if it is running, starts it, and waits until it serves.
    pub async fn restart(&mut self) {
        self.stop();
        OptionFuture::from(self.controller.as_mut().map(Controller::await_vacancy)).await;
        let mut process = self.node.spawn(self.jvm, "kafka.server.KafkaRaftServer").await;
        process.wait_for_output("Kafka Server started").await;
        self.process = Some(process);
    }

    /// The address for `security.protocol` `SSL`, `SASL_PLAINTEXT` or `SASL_SSL`.
    pub fn secure_brokers(&self, protocol: &str) -> String {
        format!("127.0.0.1:{}", self.ports.get(protocol).expect("a protocol of a `secured` broker"))
    }

    /// The PEM file of the authority that signed a secured broker's certificate.
    pub fn ca_file(&self) -> PathBuf {
        self.folder.path().join("ca.pem")
    }

    /// The proxy of a [proxied](KafkaBuilder::proxied) broker. Give its address to the client under test.
    pub fn proxy(&self) -> &Proxy {
        self.proxies.first().expect("a `proxied` broker")
    }

    /// All of its [proxies](KafkaBuilder::proxies).
    pub fn proxies(&self) -> &[Arc<Proxy>] {
        &self.proxies
    }
}

impl Deref for KafkaServer {
    type Target = Broker;

    fn deref(&self) -> &Broker {
        &self.broker
    }
}
