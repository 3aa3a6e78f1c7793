use tokio::sync::{mpsc, oneshot};

use crate::state::Delta;
use crate::{Marker, Positions};

/// The end of an epoch. It follows the epoch's last rows down every lane and gathers the parts of the checkpoint.
#[derive(Clone)]
pub struct Barrier {
    /// What an exactly-once sink will commit with the epoch's rows.
    pub marker: Marker,
    parts: mpsc::UnboundedSender<Part>,
}

pub enum Part {
    Positions {
        source: String,
        positions: Positions,
        /// Each partition's watermark, in the place of its offset.
        watermarks: Positions,
    },
    State {
        operator: String,
        delta: Delta,
        watermark: i64,
    },
    /// A writer has confirmed all of the epoch's rows.
    Written(Option<HeldWriter>),
}

/// An exactly-once writer with an open transaction. It takes no more rows until it has been sent the commit.
pub type HeldWriter = oneshot::Sender<CommitOrder>;

pub struct CommitOrder {
    pub marker: Marker,
    pub done: oneshot::Sender<()>,
}

impl Barrier {
    pub fn new(marker: Marker) -> (Self, mpsc::UnboundedReceiver<Part>) {
        let (sender, parts) = mpsc::unbounded_channel();
        (Self { marker, parts: sender }, parts)
    }

    pub fn hand_in(&self, part: Part) {
        // Nobody listens once the flow has failed.
        self.parts.send(part).ok();
    }
}
