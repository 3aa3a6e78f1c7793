//! At least once, but fenced: a cluster's task writes in short transactions that owe nothing to its checkpoints.
//!
//! A copy that was replaced may still have rows in its client or on the wire. Only the broker can keep them from landing
//! on its successor's newer ones, and it does so only for a transactional producer.
//!
//! Kafka turns a producer away until the markers of its last transaction are written, and librdkafka then rests for
//! 20 ms. So two producers take turns. Each starts when the other has committed, which keeps the rows in order.

use std::sync::Arc;
use std::time::Duration;

use swiftwater_engine::{FlowContext, Result};
use tokio::time::Instant;

use super::Target;
use super::transactional_id::TransactionalId;
use crate::kafka::ffi::Producer;
use crate::kafka::settings::Settings;

/// Holds a flow's tasks together to about 330 commits a second.
const TURN_FOR_EACH_SHARE: Duration = Duration::from_millis(3);
/// Leaves the other producer's markers time to be written.
const SHORTEST_TURN: Duration = Duration::from_millis(5);
/// While rows queue, a commit would only hold them up.
const LONGEST_TURN: Duration = Duration::from_millis(100);

pub struct Relay {
    /// That of the writer's producer.
    pub id: TransactionalId,
    resting: (TransactionalId, Producer),
    turn: Duration,
    turn_began: Instant,
}

impl Relay {
    /// Fences every earlier run of the task. Also returns the producer whose turn it is.
    pub async fn take_over(target: Arc<Target>, flow: &FlowContext, settings: Settings) -> Result<(Self, Producer)> {
        let id = TransactionalId::new(target, flow);
        let other = TransactionalId { name: format!("{}-2", id.name), ..id.clone() };
        let (first, second) = tokio::try_join!(id.start_producer(settings.clone()), other.start_producer(settings))?;
        // A run that claims the checkpoint after this look also takes the ids after we did.
        flow.confirm_ownership().await?;
        let turn = (TURN_FOR_EACH_SHARE * flow.share().count as u32).clamp(SHORTEST_TURN, LONGEST_TURN);
        Ok((Self { id, resting: (other, second), turn, turn_began: Instant::now() }, first))
    }

    /// When a transaction that has rows is to take no more.
    pub fn end_of_turn(&self, has_backlog: bool) -> Instant {
        self.turn_began + if has_backlog { LONGEST_TURN } else { self.turn }
    }

    /// Exchanges a producer that has committed for the other one.
    pub fn hand_over(&mut self, producer: &mut Producer) {
        std::mem::swap(&mut self.id, &mut self.resting.0);
        std::mem::swap(producer, &mut self.resting.1);
        self.turn_began = Instant::now();
    }
}
