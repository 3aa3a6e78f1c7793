//! A sink as one async function.

use std::convert::Infallible;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use async_trait::async_trait;
use swiftwater_engine::{FlowContext, Parcel, Result, Sink, SinkInput, SinkPlan, SinkQueue, Work, Writer};
use tokio::runtime::Handle;

use super::{Simple, run_on};

/// Rows that wait behind a slow write join the next one, until it has this many.
const ENOUGH_ROWS: usize = 8 << 10;

/// A sink that delivers at least once. Wrap it in [`Simple`].
#[async_trait]
pub trait SimpleSink: Send + Sync + 'static {
    /// A few words for plans and reports. Never a secret.
    fn describe(&self) -> String;

    /// Refuses a target that cannot be reached, or cannot take `input`. Creates and writes nothing.
    async fn check(&self, _input: &SinkInput) -> Result<()> {
        Ok(())
    }

    /// Returns once all of `rows` are stored for good. With a parallelism above 1, calls overlap.
    async fn write(&self, rows: RecordBatch) -> Result<()>;
}

#[async_trait]
impl<S: SimpleSink> Sink for Simple<S> {
    async fn plan(&self, input: &SinkInput) -> Result<Box<dyn SinkPlan>> {
        self.0.check(input).await?;
        Ok(Box::new(Self(self.0.clone())))
    }
}

#[async_trait]
impl<S: SimpleSink> SinkPlan for Simple<S> {
    fn describe(&self) -> String {
        self.0.describe()
    }

    async fn open(&self, _: &FlowContext, count: usize) -> Result<Vec<Box<dyn Writer>>> {
        Ok((0..count).map(|_| Box::new(Caller { sink: self.0.clone(), runtime: Handle::current() }) as _).collect())
    }
}

struct Caller<S> {
    sink: Arc<S>,
    runtime: Handle,
}

#[async_trait(?Send)]
impl<S: SimpleSink> Writer for Caller<S> {
    async fn run(self: Box<Self>, mut queue: SinkQueue) -> Result<Infallible> {
        loop {
            let (mut work, mut parcels, mut count) = (Some(queue.next().await), Vec::new(), 0);
            while let Some(Work::Rows(parcel)) = work {
                count += parcel.batch().len();
                parcels.push(parcel);
                work = if count < ENOUGH_ROWS { queue.try_next() } else { None };
            }
            let Some(first) = parcels.first() else { continue };
            let rows = concat_batches(first.batch().rows.schema_ref(), parcels.iter().map(|it| &it.batch().rows))?;
            let sink = self.sink.clone();
            run_on(&self.runtime, async move { sink.write(rows).await }).await?;
            parcels.into_iter().for_each(Parcel::confirm);
        }
    }
}
