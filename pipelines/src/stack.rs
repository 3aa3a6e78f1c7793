//! Planning recurses, and SQL within the limits can need more stack than the caller's thread has.

use std::future::poll_fn;
use std::pin::pin;
use std::task::{Context, Poll};
use std::thread;

use swiftwater_engine::{Error, Result};

/// Only the pages that are touched cost memory.
const STACK_BYTES: usize = 128 << 20;

pub fn on_large_stack<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    thread::scope(|scope| {
        let planning = thread::Builder::new().name("planning".to_owned()).stack_size(STACK_BYTES);
        let planning = planning.spawn_scoped(scope, work);
        let planning =
            planning.map_err(|cause| Error::internal(format!("cannot start a thread to plan on: {cause}")))?;
        planning.join().map_err(Error::from_panic)?
    })
}

/// The same for each poll of `work`.
pub async fn poll_on_large_stack<T: Send>(work: impl Future<Output = Result<T>> + Send) -> Result<T> {
    let (mut work, runtime) = (pin!(work), tokio::runtime::Handle::current());
    poll_fn(|cx| {
        let waker = cx.waker();
        let polled = on_large_stack(|| {
            let _in_runtime = runtime.enter();
            Ok(work.as_mut().poll(&mut Context::from_waker(waker)))
        });
        polled.unwrap_or_else(|error| Poll::Ready(Err(error)))
    })
    .await
}
