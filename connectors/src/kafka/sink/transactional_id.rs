//! The name under which Kafka lets one producer write at a time, and the calls that begin and end its transactions.

use std::sync::Arc;
use std::time::{Duration, Instant};

use swiftwater_engine::{Error, FlowContext, Result};

use super::Target;
use super::outcomes::producer_failure;
use crate::kafka::ffi::{Client, Producer, TransactionFault};
use crate::kafka::settings::Settings;
use crate::kafka::threads::off_thread;

const FENCING_TIMEOUT: Duration = Duration::from_secs(30);

/// How long the broker lets a transaction stay open. The default is librdkafka's.
pub fn timeout(settings: &Settings) -> Duration {
    let millis = settings.get("transaction.timeout.ms").and_then(|millis| millis.parse().ok());
    Duration::from_millis(millis.unwrap_or(60_000))
}

#[derive(Clone)]
pub struct TransactionalId {
    pub target: Arc<Target>,
    pub name: String,
}

impl TransactionalId {
    pub fn new(target: Arc<Target>, flow: &FlowContext) -> Self {
        let topic = target.sink.topic.as_deref().unwrap_or("topics");
        let name = format!("swiftwater-{}-{}-to-{topic}", flow.pipeline, flow.flow);
        Self { target, name }
    }

    /// A producer with a transaction begun, which no earlier one can follow.
    pub async fn start_producer(&self, settings: Settings) -> Result<Producer> {
        // Kafka turns a transaction away until it has finished the last. The pause doubles at each try.
        let backoff = settings.get("retry.backoff.ms").unwrap_or("1").to_owned();
        let (this, settings) = (self.clone(), settings.with("retry.backoff.ms", backoff));
        let start = move || {
            let producer = this.target.producer(&settings.with("transactional.id", &this.name))?;
            init_promptly(&producer.client).map_err(|fault| this.failure("start", fault))?;
            producer.client.begin_transaction().map_err(|fault| this.failure("start", fault))?;
            Ok(producer)
        };
        off_thread(start).await
    }

    /// The broker hears of the next transaction only with its first row or note.
    pub async fn commit_and_begin(&self, client: Client) -> Result<()> {
        let this = self.clone();
        let commit = move || {
            this.until_settled("commit", || client.commit_transaction(this.patience()))?;
            this.until_settled("start", || client.begin_transaction())
        };
        off_thread(commit).await
    }

    /// Fails if the producer has been fenced.
    pub async fn abort(&self, client: Client) -> Result<()> {
        let this = self.clone();
        off_thread(move || this.until_settled("abort", || client.abort_transaction(this.patience()))).await
    }

    /// For one try at ending a transaction. Left to itself, librdkafka would wait for ever.
    fn patience(&self) -> Duration {
        timeout(&self.target.sink.settings)
    }

    /// A commit of unknown outcome is tried again, never aborted. If it stays unknown, the next run finds out.
    pub fn until_settled(&self, verb: &str, call: impl Fn() -> Result<(), TransactionFault>) -> Result<()> {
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
        producer_failure(&format!("{verb} Kafka transaction `{}`", self.name), cause)
    }
}

/// While Kafka aborts what a dead run left open, it turns a new producer away. librdkafka asks again after half a
/// second, or when metadata arrives.
fn init_promptly(client: &Client) -> Result<(), TransactionFault> {
    let started = Instant::now();
    loop {
        match client.init_transactions(Duration::from_millis(10) + started.elapsed() / 4) {
            Err(TransactionFault::Retriable(_)) if started.elapsed() < FENCING_TIMEOUT => {
                client.refresh_metadata(Duration::from_secs(1)).ok();
            }
            outcome => return outcome,
        }
    }
}
