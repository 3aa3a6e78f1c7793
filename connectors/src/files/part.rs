//! A read that blocks, as a part of a table.

use std::future::ready;
use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::{FutureExt, StreamExt, stream};
use swiftwater_engine::{Error, Part, Result};
use tokio::sync::mpsc;

use crate::delta::off_the_runtime;

/// Takes each batch as it is read. An error ends the read.
pub type Emit<'a> = &'a mut dyn FnMut(RecordBatch) -> Result<()>;

/// `read` runs on a thread that may block, a batch or two ahead of the query.
pub fn blocking_part(read: impl Fn(Emit) -> Result<()> + Send + Sync + 'static) -> Part {
    let read = Arc::new(read);
    Arc::new(move || {
        let (read, (sender, mut receiver)) = (read.clone(), mpsc::channel(1));
        let reading = off_the_runtime(move || {
            read(&mut |rows| sender.blocking_send(rows).map_err(|_| Error::internal("the query has ended")))
        });
        let failure = reading.into_stream().filter_map(|outcome| ready(outcome.err().map(Err)));
        stream::select(stream::poll_fn(move |cx| receiver.poll_recv(cx)).map(Ok), failure).boxed()
    })
}
