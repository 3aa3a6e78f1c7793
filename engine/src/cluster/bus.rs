//! What a cluster needs of the message system that its flow reads.

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::{oneshot, watch};

use super::Contact;
use crate::{Delivery, Positions, Result, Sink, Source};

/// By their indices.
pub type Shares = BTreeSet<usize>;

/// The system behind one source, reached with that source's login.
#[async_trait]
pub trait Bus: Send + Sync {
    /// What the source reads, in words.
    fn subscription(&self) -> String;

    /// The most partitions that a topic of the source has.
    async fn width(&self) -> Result<usize>;

    async fn topics(&self) -> Result<Vec<String>>;

    /// The topic keeps every message until it is trimmed. One that is there already must have these partitions.
    async fn create(&self, topic: &str, partitions: usize) -> Result<()>;

    /// It changes if the topic is created anew. `None` if there is no such topic.
    async fn id_of(&self, topic: &str) -> Result<Option<String>>;

    async fn delete(&self, topic: &str) -> Result<()>;

    /// Deletes the messages before these positions.
    async fn trim(&self, positions: &Positions) -> Result<()>;

    /// Gives the committed messages in its flow's share of `topic`, as the binary column `value`.
    fn reader(&self, topic: &str) -> Result<Arc<dyn Source>>;

    /// Takes the columns `partition` and `value`. It stores each partition's messages in order and with no gap.
    fn writer(&self, topic: &str, delivery: Delivery) -> Result<Arc<dyn Sink>>;

    /// Joins the group that deals out the partitions of `topic`, one for each share.
    async fn join(&self, topic: &str, shares: usize) -> Result<Membership>;

    /// Whether a member of that group is running a share.
    async fn is_in_use(&self, topic: &str) -> Result<bool>;
}

pub struct Membership {
    /// A share appears here once its last holder has let it go, or is gone. An error is final.
    pub assigned: watch::Receiver<Result<Shares>>,
    /// Those that this member has yet to let go. Dropping it leaves the group.
    pub held: watch::Sender<Shares>,
    pub contact: Contact,
    /// Closes when the member has left.
    pub left: oneshot::Receiver<()>,
}
