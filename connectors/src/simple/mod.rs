//! The short way to a connector: a stream that is read a page at a time, and a sink that is one async function.
//!
//! [`Simple`] builds the engine's `Source` or `Sink` on either. Their methods run on the tokio runtime that starts the
//! flow, and never on an arbiter.

mod reader;
mod scout;
mod sink;
mod source;

use std::sync::Arc;

use futures::FutureExt;
use futures::future::RemoteHandle;
pub use sink::SimpleSink;
pub use source::{Page, SimpleSource};
use tokio::runtime::Handle;

/// Makes a [`SimpleSource`] a `Source`, and a [`SimpleSink`] a `Sink`.
pub struct Simple<T>(Arc<T>);

impl<T> Simple<T> {
    pub fn new(connector: T) -> Self {
        Self(Arc::new(connector))
    }
}

/// Dropping the handle cancels the work, and a panic goes to whoever waits.
fn run_on<T: Send + 'static>(runtime: &Handle, work: impl Future<Output = T> + Send + 'static) -> RemoteHandle<T> {
    let (work, outcome) = work.remote_handle();
    runtime.spawn(work);
    outcome
}
