//! Keeps librdkafka's blocking calls away from arbiters.
//!
//! These are plain threads and not tokio's blocking pool, because a runtime that shuts down waits for that pool,
//! and a call to a broker that is gone may take a minute.

use std::ops::{Deref, DerefMut};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread;

use swiftwater_engine::{Error, Result};
use tokio::sync::oneshot;

/// Starts `work` at once. It runs to its end even if the future is dropped.
pub fn off_thread<T, W>(work: W) -> impl Future<Output = Result<T>> + Send + use<T, W>
where
    T: Send + 'static,
    W: FnOnce() -> Result<T> + Send + 'static,
{
    let (sender, outcome) = oneshot::channel();
    detach(move || drop(sender.send(catch_unwind(AssertUnwindSafe(work)).map_err(Error::from_panic).flatten())));
    async { outcome.await.map_err(|_| Error::internal("cannot start a thread for a call to Kafka"))? }
}

/// Starts `work` and forgets it.
pub fn detach(work: impl FnOnce() + Send + 'static) {
    thread::Builder::new().name("kafka-call".into()).spawn(work).ok();
}

/// A value that is slow to drop, and is therefore dropped on a thread of its own.
pub struct DropAside<T: Send + 'static>(Option<T>);

impl<T: Send + 'static> DropAside<T> {
    pub fn new(value: T) -> Self {
        Self(Some(value))
    }
}

impl<T: Send + 'static> Deref for DropAside<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect("present until dropped")
    }
}

impl<T: Send + 'static> DerefMut for DropAside<T> {
    fn deref_mut(&mut self) -> &mut T {
        self.0.as_mut().expect("present until dropped")
    }
}

impl<T: Send + 'static> Drop for DropAside<T> {
    fn drop(&mut self) {
        let value = self.0.take();
        detach(move || drop(value));
    }
}
