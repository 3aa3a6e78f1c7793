//! `map_async`: one call for each row, many under way at once, with the results in the order of the rows.
//!
//! Calls are tasks on the runtime that started the flow, and the actor only waits for the oldest. Nothing here is
//! saved: a barrier waits until every row before it has left, so a checkpoint never covers an unfinished call.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use arrow::datatypes::{Fields, SchemaRef};
use async_trait::async_trait;
use futures::FutureExt;
use futures::future::BoxFuture;
use serde::Serialize;
use serde::de::DeserializeOwned;
use swiftwater_engine::time::{NO_WATERMARK, format_duration};
use swiftwater_engine::{
    BadRow, Batch, Error, FlowContext, Load, Now, Operator, OperatorPlan, Output, Result, Standing, Timed,
};
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio::task::JoinHandle;

use crate::typed::{Outcome, RowReader, RowWriter, explain, name_of};

const MOST_CONCURRENCY: usize = 10_000;
/// An actor starts this many times its concurrency, so that one slow call does not idle the rest.
const LOOKAHEAD: usize = 4;

/// An async function of one row, and the limits on calling it.
pub struct AsyncMap<In, Out> {
    call: Arc<dyn Fn(In) -> BoxFuture<'static, Outcome<Out>> + Send + Sync>,
    concurrency: usize,
    timeout: Duration,
    stop_timeout: Duration,
}

impl<In, Out> AsyncMap<In, Out> {
    /// `In` and `Out` are structs with a field for each column. An error makes the row a bad row.
    pub fn new<Call>(call: impl Fn(In) -> Call + Send + Sync + 'static) -> Self
    where
        Call: Future<Output = Outcome<Out>> + Send + 'static,
    {
        let (timeout, stop_timeout) = (Duration::from_secs(10), Duration::from_secs(3));
        Self { call: Arc::new(move |row| call(row).boxed()), concurrency: 32, timeout, stop_timeout }
    }

    /// The most calls under way at once, over all of the flow's actors. By default 32.
    #[must_use]
    pub fn concurrency(self, concurrency: usize) -> Self {
        Self { concurrency, ..self }
    }

    /// A call that takes longer is cancelled, and its row is a bad row. By default 10 seconds.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// How long a stop waits for the rows under way before it cancels their calls and leaves them to the next run.
    /// By default 3 seconds.
    #[must_use]
    pub fn stop_timeout(self, stop_timeout: Duration) -> Self {
        Self { stop_timeout, ..self }
    }
}

pub struct AsyncMapPlan<In, Out> {
    map: Arc<AsyncMap<In, Out>>,
    inputs: Arc<RowReader<In>>,
    outputs: Arc<RowWriter<Out>>,
}

impl<In: DeserializeOwned, Out: Serialize + DeserializeOwned> AsyncMapPlan<In, Out> {
    pub fn new(map: Arc<AsyncMap<In, Out>>, input: &Fields) -> Result<Self> {
        if !(1..=MOST_CONCURRENCY).contains(&map.concurrency) {
            let message = format!("`concurrency` must be from 1 to {MOST_CONCURRENCY}, not {}", map.concurrency);
            return Err(Error::invalid(message).for_option("concurrency"));
        }
        if map.timeout.is_zero() {
            return Err(Error::invalid("`timeout` must be longer than 0").for_option("timeout"));
        }
        Ok(Self { map, inputs: Arc::new(RowReader::new(input)?), outputs: Arc::new(RowWriter::new()?) })
    }

    pub fn output_schema(&self) -> SchemaRef {
        self.outputs.schema()
    }
}

#[async_trait]
impl<In, Out> OperatorPlan for AsyncMapPlan<In, Out>
where
    In: DeserializeOwned + Send + 'static,
    Out: Serialize + DeserializeOwned + Send + 'static,
{
    fn describe(&self) -> String {
        let (concurrency, timeout) = (self.map.concurrency, format_duration(self.map.timeout));
        format!("map async {} to {} ({concurrency} at once, {timeout} each)", name_of::<In>(), name_of::<Out>())
    }

    async fn open(&self, flow: &FlowContext, count: usize) -> Result<Vec<Box<dyn Operator>>> {
        let permits = Arc::new(Semaphore::new(self.map.concurrency));
        let operator = |_| {
            let (flow, patience) = (flow.clone(), self.map.stop_timeout);
            let stop_timeout = Task(tokio::spawn(async move {
                flow.stop_requested().await;
                tokio::time::sleep(patience).await;
            }));
            Box::new(Mapper {
                plan: Self { map: self.map.clone(), inputs: self.inputs.clone(), outputs: self.outputs.clone() },
                runtime: Handle::current(),
                permits: permits.clone(),
                stop_timeout,
                watermark: NO_WATERMARK,
                batches: VecDeque::new(),
                waiting: VecDeque::new(),
                started: VecDeque::new(),
            }) as _
        };
        Ok((0..count).map(operator).collect())
    }
}

/// Cancelled when dropped, so that a flow that ends leaves no call behind.
struct Task<T>(JoinHandle<T>);

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// A batch whose rows have not all left.
struct Unfinished {
    batch: Batch,
    next_row: usize,
    /// The input's, when the batch arrived.
    watermark: i64,
}

struct Mapper<In, Out> {
    plan: AsyncMapPlan<In, Out>,
    runtime: Handle,
    permits: Arc<Semaphore>,
    stop_timeout: Task<()>,
    watermark: i64,
    batches: VecDeque<Unfinished>,
    /// The rows of `batches` that have not left are these, in order: first the started, then the waiting.
    started: VecDeque<Task<Result<Out, String>>>,
    waiting: VecDeque<Result<In, String>>,
}

impl<In: Send + 'static, Out: Serialize + DeserializeOwned + Send + 'static> Mapper<In, Out> {
    fn has_room(&self) -> bool {
        self.started.len() < LOOKAHEAD * self.plan.map.concurrency
    }

    fn start_calls(&mut self) {
        while self.has_room()
            && let Some(row) = self.waiting.pop_front()
        {
            let (map, permits) = (self.plan.map.clone(), self.permits.clone());
            self.started.push_back(Task(self.runtime.spawn(async move {
                let row = row?;
                let _permit = permits.acquire().await;
                match tokio::time::timeout(map.timeout, (map.call)(row)).await {
                    Ok(outcome) => outcome.map_err(|error| explain(&*error)),
                    Err(_) => Err(format!("the call took longer than {}", format_duration(map.timeout))),
                }
            })));
        }
    }

    /// Sends on the results that no unfinished call is ahead of.
    fn collect(&mut self, cx: &mut Context<'_>, output: &mut Output) -> Result<()> {
        let (mut results, mut tags) = (Vec::new(), Vec::new());
        while let (Some(Task(call)), Some(oldest)) = (self.started.front_mut(), self.batches.front_mut())
            && let Poll::Ready(ended) = call.poll_unpin(cx)
        {
            match ended.map_err(Error::from_task)? {
                Ok(result) => {
                    results.push(result);
                    tags.push(oldest.batch.tags[oldest.next_row]);
                }
                Err(reason) => output.reject(BadRow::in_batch(&oldest.batch, oldest.next_row, reason)),
            }
            oldest.next_row += 1;
            self.started.pop_front();
            self.batches.pop_front_if(|oldest| oldest.next_row == oldest.batch.len());
        }
        if !results.is_empty() {
            output.emit(Batch { rows: self.plan.outputs.write(&results)?, tags });
        }
        Ok(())
    }
}

impl<In, Out> Operator for Mapper<In, Out>
where
    In: DeserializeOwned + Send + 'static,
    Out: Serialize + DeserializeOwned + Send + 'static,
{
    fn process(&mut self, batch: Batch, _: &mut Output) -> Result<()> {
        let prepared = self.plan.inputs.prepare(batch.rows.columns())?;
        let rows = self.plan.inputs.rows(&prepared)?;
        self.waiting.extend((0..batch.len()).map(|row| rows.get(row)));
        self.batches.push_back(Unfinished { batch, next_row: 0, watermark: self.watermark });
        Ok(())
    }

    fn timed(&mut self) -> Option<&mut dyn Timed> {
        Some(self)
    }
}

impl<In: Send + 'static, Out: Serialize + DeserializeOwned + Send + 'static> Timed for Mapper<In, Out> {
    fn advance(&mut self, now: Now, cx: &mut Context<'_>, output: &mut Output) -> Result<Standing> {
        self.watermark = now.watermark;
        self.start_calls();
        self.collect(cx, output)?;
        let Some(oldest) = self.batches.front() else {
            return Ok(Standing { load: Load::Settled, watermark: now.watermark, wake_at: None });
        };
        if self.stop_timeout.0.poll_unpin(cx).is_ready() {
            let waited = format_duration(self.plan.map.stop_timeout);
            let message = format!("stopped without a last checkpoint: async calls were still under way after {waited}");
            return Err(Error::unavailable(message).with_help(
                "nothing is lost: the next run repeats the rows since the checkpoint before; `stop_timeout` sets the wait",
            ));
        }
        let load = match (self.has_room(), self.waiting.is_empty()) {
            (true, true) => Load::InFlight,
            (true, false) => Load::Due,
            (false, _) => Load::Full,
        };
        Ok(Standing { load, watermark: oldest.watermark, wake_at: None })
    }
}
