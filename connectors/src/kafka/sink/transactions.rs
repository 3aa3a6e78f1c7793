//! Exactly-once: one transaction an epoch, which also commits the epoch's marker.
//!
//! The marker is the note beside an offset of the topic's first partition, in a consumer group of its own. So it is
//! visible exactly when the epoch's rows are, and recovery learns from it whether the last commit went through.

use std::sync::Arc;
use std::time::Duration;

use rdkafka::{Offset, TopicPartitionList};
use swiftwater_engine::{AcceptMarker, Error, FlowContext, Marker, Result};

use super::Target;
use crate::kafka::cluster::{Cluster, Retries};
use crate::kafka::ffi::{Client, Code, Producer, TransactionFault};
use crate::kafka::settings::{Distance, Settings};
use crate::kafka::threads::off_thread;

const FENCING_TIMEOUT: Duration = Duration::from_secs(30);

/// How long the broker lets a transaction stay open. The default is librdkafka's.
pub fn timeout(settings: &Settings) -> Duration {
    let millis = settings.get("transaction.timeout.ms").and_then(|millis| millis.parse().ok());
    Duration::from_millis(millis.unwrap_or(60_000))
}

#[derive(Clone)]
pub struct Transactions {
    target: Arc<Target>,
    topic: String,
    /// The transactional id, and the marker's group.
    name: String,
}

impl Transactions {
    pub fn new(target: Arc<Target>, flow: &FlowContext) -> Self {
        let topic = target.sink.topic.clone().unwrap_or_default();
        Self { name: format!("swiftwater-{}-{}-to-{topic}", flow.pipeline, flow.flow), topic, target }
    }

    /// Looks before it fences, so that a run which is refused leaves the rightful writer alone.
    pub async fn take_over(&self, accept: AcceptMarker<'_>) -> Result<(Producer, Option<Marker>)> {
        // A marker whose commit is still under way shows only to a reader that waits for it.
        if accept(self.read_marker("read_uncommitted").await?).await.is_err() {
            accept(self.read_marker("read_committed").await?).await?;
        }
        let producer = self.fence(self.target.sink.settings.clone()).await?;
        let marker = self.read_marker("read_committed").await?;
        accept(marker).await?;
        Ok((producer, marker))
    }

    async fn read_marker(&self, isolation: &'static str) -> Result<Option<Marker>> {
        let Self { target, topic, name } = self.clone();
        let read = move || {
            let settings =
                target.sink.settings.for_connection().with("group.id", &name).with("isolation.level", isolation);
            let cluster = Cluster::new(settings.consumer(Distance::Near)?, &settings, Retries::default());
            let note = cluster.committed_note(&topic, 0)?;
            let foreign =
                |_| Error::external(format!("consumer group `{name}` holds an offset that is no marker of ours"));
            (!note.is_empty()).then(|| serde_json::from_str(&note).map_err(foreign)).transpose()
        };
        off_thread(read).await
    }

    /// A producer with a transaction begun, which no earlier one can follow.
    pub async fn fence(&self, settings: Settings) -> Result<Producer> {
        let this = self.clone();
        let fence = move || {
            let producer = this.target.producer(&settings.with("transactional.id", &this.name))?;
            producer.client.init_transactions(FENCING_TIMEOUT).map_err(|fault| this.failure("start", fault))?;
            producer.client.begin_transaction().map_err(|fault| this.failure("start", fault))?;
            Ok(producer)
        };
        off_thread(fence).await
    }

    /// Commits, and begins the next transaction. The broker hears of that one only with its first row.
    pub async fn commit(&self, client: Client, marker: Marker) -> Result<()> {
        let this = self.clone();
        let commit = move || {
            let mut offsets = TopicPartitionList::new();
            let mut offset = offsets.add_partition(&this.topic, 0);
            offset.set_offset(Offset::Offset(0)).map_err(Error::internal)?;
            offset.set_metadata(serde_json::to_string(&marker).map_err(Error::internal)?);
            this.until_settled("commit", || client.send_offsets(&this.name, &offsets))?;
            this.until_settled("commit", || client.commit_transaction())?;
            this.until_settled("start", || client.begin_transaction())
        };
        off_thread(commit).await
    }

    /// Fails if another writer has taken over.
    pub async fn abort(&self, client: Client) -> Result<()> {
        let this = self.clone();
        off_thread(move || this.until_settled("abort", || client.abort_transaction())).await
    }

    /// A commit of unknown outcome is tried again, never aborted. If it stays unknown, the next run finds out.
    fn until_settled(&self, verb: &str, call: impl Fn() -> Result<(), TransactionFault>) -> Result<()> {
        let mut outcome = call();
        for _ in 0..3 {
            if let Err(TransactionFault::Retriable(_)) = outcome {
                outcome = call();
            }
        }
        outcome.map_err(|fault| self.failure(verb, fault))
    }

    fn failure(&self, verb: &str, fault: TransactionFault) -> Error {
        let (TransactionFault::Retriable(cause) | TransactionFault::Final(cause)) = &fault;
        let message = format!("cannot {verb} Kafka transaction `{}`: {cause}", self.name);
        match cause.code {
            Code::Fenced | Code::ProducerFenced | Code::InvalidProducerEpoch => {
                Error::external(message).with_help(FENCED)
            }
            _ if cause.fatal => Error::external(message),
            _ => Error::unavailable(message),
        }
    }
}

pub const FENCED: &str =
    "another run of this flow has taken over, or an epoch outlasted `kafka.transaction.timeout.ms`";
