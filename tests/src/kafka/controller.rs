//! A controller in a process of its own.
//!
//! A broker that comes back before its death was noticed leads its partitions for a moment, and then loses them all.
//! Kafka 4.4 leaves the transactions hanging that it is ending just then. A controller that lives on notices first.

use super::node::{Node, Settings};
use super::server::SMALL_JVM;
use crate::Process;

pub struct Controller {
    process: Process,
    /// How many brokers have been started.
    brokers: usize,
    _node: Node,
}

impl Controller {
    /// Takes the controller's part out of the settings of a node that is both, and returns it.
    pub fn split_off(broker: &mut Settings) -> Settings {
        let voters = broker["controller.quorum.voters"].replace("1@", "2@");
        broker.insert("controller.quorum.voters".into(), voters);
        let mut controller = broker.clone();
        controller.insert("node.id".into(), "2".into());
        for (settings, role) in [(broker, "broker"), (&mut controller, "controller")] {
            settings.insert("process.roles".into(), role.into());
            for name in ["listeners", "advertised.listeners"] {
                let is_own = |listener: &&str| listener.starts_with("CONTROLLER") == (role == "controller");
                let own = settings[name].split(',').filter(is_own).collect::<Vec<_>>().join(",");
                settings.insert(name.into(), own);
            }
        }
        controller
    }

    pub async fn start(settings: Settings, scram_users: &[String]) -> Self {
        let node = Node::format(&settings, scram_users).await;
        let process = node.spawn(SMALL_JVM, "org.apache.kafka.controller.ReplicationControlManager").await;
        Self { process, brokers: 0, _node: node }
    }

    /// Comes before each start of the broker. Waits until the earlier ones are known to be dead.
    pub async fn await_vacancy(&mut self) {
        let earlier = self.brokers;
        let all_fenced = async |process: &Process| process.output().matches("Fencing broker").count() >= earlier;
        self.process.wait_until("the broker's session to run out", all_fenced).await;
        self.brokers += 1;
    }
}
