//! The demo's Kafka: librdkafka's mock cluster in this process, or topics of its own on a real one.

use std::time::Duration;

use rdkafka::ClientConfig;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication, TopicResult};
use rdkafka::client::DefaultClientContext;
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::mocking::MockCluster;
use rdkafka::producer::DefaultProducerContext;
use swiftwater_engine::{Error, Result};
use uuid::Uuid;

const PARTITIONS: i32 = 2;
const PATIENCE: Duration = Duration::from_secs(5);

pub(super) struct Broker {
    pub address: String,
    pub payments: String,
    pub totals: String,
    cluster: Cluster,
}

enum Cluster {
    /// Serves until it is dropped.
    Simulated {
        _mock: MockCluster<'static, DefaultProducerContext>,
    },
    Real(AdminClient<DefaultClientContext>),
}

impl Broker {
    pub(super) fn simulated() -> Result<Self> {
        let failed = |cause| Error::external(format!("cannot start the simulated broker: {cause}"));
        let mock = MockCluster::new(1).map_err(failed)?;
        let [payments, totals] = ["payments", "totals"].map(str::to_owned);
        [&payments, &totals].iter().try_for_each(|topic| mock.create_topic(topic, PARTITIONS, 1)).map_err(failed)?;
        Ok(Self { address: mock.bootstrap_servers(), payments, totals, cluster: Cluster::Simulated { _mock: mock } })
    }

    /// The topics get new names, so that the demo touches nobody's data.
    pub(super) async fn real(address: String) -> Result<Self> {
        let failed = |cause| {
            Error::unavailable(format!("cannot create the demo's topics on {address}: {cause}"))
                .with_help("check that Kafka listens there without TLS or SASL, or leave out `--brokers`")
        };
        let admin: AdminClient<_> = ClientConfig::new().set("bootstrap.servers", &address).create().map_err(failed)?;
        let run = &Uuid::new_v4().to_string()[..8];
        let [payments, totals] = ["payments", "totals"].map(|topic| format!("swiftwater-demo-{run}-{topic}"));
        let topics = [&payments, &totals].map(|topic| NewTopic::new(topic, PARTITIONS, TopicReplication::Fixed(-1)));
        all_done(admin.create_topics(&topics, &patiently()).await).map_err(failed)?;
        Ok(Self { address, payments, totals, cluster: Cluster::Real(admin) })
    }

    pub(super) fn is_simulated(&self) -> bool {
        matches!(self.cluster, Cluster::Simulated { .. })
    }

    pub(super) async fn clean_up(self) -> Result<()> {
        let Self { payments, totals, cluster: Cluster::Real(admin), .. } = self else { return Ok(()) };
        all_done(admin.delete_topics(&[&payments, &totals], &patiently()).await)
            .map_err(|cause| Error::unavailable(format!("cannot delete the topics {payments} and {totals}: {cause}")))
    }
}

fn patiently() -> AdminOptions {
    AdminOptions::new().request_timeout(Some(PATIENCE)).operation_timeout(Some(PATIENCE))
}

fn all_done(answer: KafkaResult<Vec<TopicResult>>) -> KafkaResult<()> {
    answer?.into_iter().try_for_each(|topic| topic.map(drop).map_err(|(_, code)| KafkaError::AdminOp(code)))
}
