//! One flow, with its own target, checkpoint and network, across all of its processes.

use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use swiftwater_tests::{
    Folder, PostgresServer, Process, Proxy, S3_BUCKET, Signal, SmallDisk, s3, s3_environment, unique,
};

use super::checker::{self, Found, QUERY, Verdict};
use super::input::{Feed, Message};
use super::run::{GO_ON, Run};
use super::setup::{Needs, Setup};
use super::steps::{COMMITTED, STARTED, Step};
use super::target::{Target, numbers};
use crate::cli::{json_lines, swiftwater};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Link {
    Kafka,
    Postgres,
    Store,
}

enum Store {
    Disk(Box<SmallDisk>),
    Bucket(Proxy),
}

pub struct Lane {
    pub setup: Setup,
    pub target: Target,
    /// Variables for the processes to come. The last value of a name wins.
    pub variables: Vec<(&'static str, String)>,
    /// The process that owns the checkpoint, if one is alive.
    pub owner: Option<Run>,
    /// How often a kill was needed to make way for another fault.
    pub extra_kills: usize,
    store: Store,
    kafka_proxy: Option<Arc<Proxy>>,
    folder: Folder,
    random: StdRng,
}

impl Lane {
    pub async fn new(
        setup: Setup,
        seed: u64,
        feed: &Feed,
        kafka_proxy: Option<Arc<Proxy>>,
        postgres: &PostgresServer,
    ) -> Self {
        let (name, mut variables) = (unique("lane"), Vec::new());
        let (storage, store) = if setup.has(Needs::Disk) {
            let disk = SmallDisk::new().await;
            (disk.path().display().to_string(), Store::Disk(disk.into()))
        } else {
            let proxy = Proxy::start(s3().await.port());
            variables.extend(s3_environment(proxy.port()));
            (format!("s3://{S3_BUCKET}/{name}"), Store::Bucket(proxy))
        };
        let brokers = kafka_proxy.as_ref().map_or(feed.broker.brokers().to_owned(), |proxy| proxy.address());
        let target = Target::create(setup.0, &feed.broker, postgres).await;
        let (sinks, topic, folder) = (target.sinks(setup, &brokers), &feed.topic, Folder::new("lane"));
        let file = format!(
            r#"
            name = "{name}"
            storage = "{storage}"
            {sinks}

            [sources.payments]
            format = "kafka"
            kafka.bootstrap.servers = "{brokers}"
            subscribe = "{topic}"
            startingOffsets = "earliest"
            valueFormat = "json"
            schema = "id BIGINT, k BIGINT, amount BIGINT"

            [flows.totals]
            target = "rows"
            deadLetter = "dead_letters"
            interval = "${{INTERVAL}}"
            parallelism = "${{PARALLELISM}}"
            sql = """{QUERY}"""
            "#
        );
        folder.write("lane.toml", file);
        let random = StdRng::seed_from_u64(seed);
        Self { setup, target, variables, owner: None, extra_kills: 0, store, kafka_proxy, folder, random }
    }

    /// Each process gets a parallelism and an interval by chance. At the shortest, transactions follow back to back.
    fn command(&mut self, verb: &str, arguments: &[&str]) -> Command {
        let mut command = swiftwater(&self.folder, &[verb]);
        command.arg(self.folder.path().join("lane.toml")).args(arguments);
        if let Store::Disk(disk) = &self.store {
            command = disk.inside(&command);
        }
        command.env("PARALLELISM", self.random.random_range(1..=3).to_string());
        command.env("INTERVAL", if self.random.random_ratio(1, 6) { "20 ms" } else { "150 ms" });
        command.envs(self.variables.iter().cloned());
        command
    }

    /// Starts another process, and returns when it has sent itself `signal` at `step`.
    pub async fn start(&mut self, step: Step, signal: Signal) -> Run {
        Run::start(self.command("run", &[]), self.folder.path().join(unique("orders")), step, signal).await
    }

    /// The owner, which is started if there is none.
    pub async fn running(&mut self) -> &mut Run {
        let owner = match self.owner.take() {
            Some(owner) => owner,
            None => self.start(STARTED, GO_ON).await,
        };
        self.owner.insert(owner)
    }

    pub async fn await_checkpoint(&mut self) {
        self.running().await.order(COMMITTED, GO_ON).await;
    }

    /// Whether there was an owner to kill.
    pub async fn kill(&mut self) -> bool {
        let Some(owner) = self.owner.take() else { return false };
        owner.process.signal(Signal::SIGKILL);
        owner.await_death().await;
        true
    }

    /// Returns a process that has just sent itself `signal` at `step`. The lane is left with no owner.
    pub async fn interrupt_at(&mut self, step: Step, signal: Signal) -> Run {
        if step.is_at_start {
            self.extra_kills += usize::from(self.kill().await);
            return self.start(step, signal).await;
        }
        self.running().await;
        self.dawdle(150).await;
        self.running().await.order(step, signal).await;
        self.owner.take().expect("it was running")
    }

    /// Waits for a random time of up to so many milliseconds.
    pub async fn dawdle(&mut self, most: u64) {
        tokio::time::sleep(Duration::from_millis(self.random.random_range(0..=most))).await;
    }

    pub fn proxy(&self, link: Link) -> &Proxy {
        match (link, &self.kafka_proxy, &self.target, &self.store) {
            (Link::Kafka, Some(proxy), ..) => proxy,
            (Link::Postgres, _, Target::Tables { proxy, .. }, _) | (Link::Store, .., Store::Bucket(proxy)) => proxy,
            _ => panic!("{:?} has no proxy to {link:?}", self.setup),
        }
    }

    pub fn disk(&self) -> &SmallDisk {
        let Store::Disk(disk) = &self.store else { panic!("{:?} has no disk", self.setup) };
        disk
    }

    /// Lets one last process read the rest of the input, and judges all that the lane has done.
    pub async fn judge(mut self, input: &[Message]) -> Verdict {
        self.kill().await;
        Process::run(&mut self.command("run", &["--available-now"])).await;
        let state = Process::run(&mut self.command("state", &["SELECT * FROM aggregate_1", "--json"])).await;
        let state = json_lines(&state).iter().map(|key| numbers(key, ["k", "count", "sum_amount", "max_id"])).collect();
        let (rows, dead_letters) = self.target.read().await;
        checker::judge(self.setup, input, Found { rows, dead_letters, state })
    }
}
