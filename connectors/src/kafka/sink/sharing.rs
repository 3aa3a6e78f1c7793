//! Lets writers that have few rows send them through the first writer's producer.
//!
//! While rows are few, what costs is the number of requests, and each producer makes its own for every partition.
//! When they are many, one producer cannot keep up. So a writer passes its rows on for as long as few of them are
//! unconfirmed, and otherwise sends them itself. It changes over only when none is on the other way, which keeps
//! each key's rows in order.

use std::sync::Arc;

use swiftwater_engine::Parcel;
use tokio::sync::{Semaphore, mpsc};

use super::layout::Messages;

/// How many bytes of one writer's rows may be unconfirmed with the first writer.
const ALLOWANCE: u32 = 48 << 10;

/// A parcel that is ready to send.
pub struct Load {
    pub parcel: Parcel,
    pub messages: Messages,
    /// Present if another writer passed it on.
    pub receipt: Option<Receipt>,
}

/// Dropping one frees nothing, so that no later row overtakes those that a failed writer did not store.
pub struct Receipt {
    allowance: Arc<Semaphore>,
    bytes: u32,
}

impl Receipt {
    pub fn confirm(self) {
        self.allowance.add_permits(self.bytes as usize);
    }
}

pub enum Sharing {
    Alone,
    Takes(mpsc::UnboundedReceiver<Load>),
    Passes { first: mpsc::UnboundedSender<Load>, allowance: Arc<Semaphore> },
}

impl Sharing {
    /// The parts of any number of writers, the first one's first.
    pub fn among_writers() -> impl Iterator<Item = Self> {
        let (first, loads) = mpsc::unbounded_channel();
        let other = move || Self::Passes { first: first.clone(), allowance: Arc::new(Semaphore::new(ALLOWANCE as _)) };
        std::iter::once(Self::Takes(loads)).chain(std::iter::repeat_with(other))
    }

    /// Waits for a load from another writer. Cancelling the wait loses none.
    pub async fn take(&mut self) -> Option<Load> {
        if let Self::Takes(loads) = self { loads.recv().await } else { None }
    }

    /// Offers a load of a writer that has no rows of its own on the way. Returns it, once all that were passed on
    /// are confirmed, if the writer is to send it itself.
    pub async fn pass(&self, load: Load) -> Option<Load> {
        let Self::Passes { first, allowance } = self else { return Some(load) };
        let bytes = load.messages.bytes().try_into().unwrap_or(u32::MAX);
        let Ok(permits) = allowance.try_acquire_many(bytes) else {
            drop(allowance.acquire_many(ALLOWANCE).await);
            return Some(load);
        };
        permits.forget();
        // The first writer is gone only if the flow has failed.
        first.send(Load { receipt: Some(Receipt { allowance: allowance.clone(), bytes }), ..load }).ok();
        None
    }
}
