//! The conformance suite passes a sound source or sink, and names the rule that each flaw breaks.

use std::convert::Infallible;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use parking_lot::Mutex;
use swiftwater::engine::{
    AcceptMarker, FlowContext, Marker, OpenSource, Output, Positions, Read, ReadRequest, Reader, SinkPlan, SinkQueue,
    SinkTerms, Work, Writer,
};

use super::*;

#[derive(Clone, Copy, PartialEq)]
enum Flaw {
    None,
    HidesAColumn,
    LosesAReader,
    IgnoresColumns,
    InventsOffsets,
    ResumesEarly,
    ResumesLate,
    OverrunsTheEnd,
    NeverWakes,
}

struct Flawed<T>(T, Flaw);

#[async_trait]
impl Source for Flawed<MemorySource> {
    fn describe(&self) -> String {
        "flawed".to_owned()
    }

    fn schema(&self) -> SchemaRef {
        self.0.schema()
    }

    fn hidden_columns(&self) -> usize {
        usize::from(self.1 == Flaw::HidesAColumn)
    }

    async fn open(&self, flow: &FlowContext, mut request: ReadRequest) -> Result<OpenSource> {
        let shifted = |by: i64| {
            let shift = |(topic, number, offset): (_, _, i64)| (topic, number, offset + by * offset.signum());
            request.resume.as_ref().map(|resume| resume.iter().map(shift).collect())
        };
        match self.1 {
            Flaw::IgnoresColumns => request.columns = (0..self.schema().fields().len()).collect(),
            Flaw::ResumesEarly => request.resume = shifted(-1),
            Flaw::ResumesLate => request.resume = shifted(1),
            _ => {}
        }
        let OpenSource { readers, tracker } = self.0.open(flow, request).await?;
        let kept = readers.into_iter().take(if self.1 == Flaw::LosesAReader { 1 } else { usize::MAX });
        Ok(OpenSource { readers: kept.map(|reader| Box::new(Flawed(reader, self.1)) as _).collect(), tracker })
    }
}

impl Reader for Flawed<Box<dyn Reader>> {
    fn read_until(&mut self, end: Option<Positions>) -> Result<()> {
        self.0.read_until(end.filter(|_| self.1 != Flaw::OverrunsTheEnd))
    }

    fn poll_read(&mut self, cx: &mut Context<'_>, max_rows: usize, output: &mut Output) -> Poll<Result<Read>> {
        let waker = if self.1 == Flaw::NeverWakes { Waker::noop() } else { cx.waker() };
        let read = self.0.poll_read(&mut Context::from_waker(waker), max_rows, output);
        if self.1 == Flaw::InventsOffsets {
            output.batches.iter_mut().flat_map(|batch| &mut batch.tags).for_each(|tag| tag.offset = rand::random());
        }
        if self.1 == Flaw::OverrunsTheEnd && read.is_pending() { Poll::Ready(Ok(Read::ReachedEnd)) } else { read }
    }

    fn positions(&self) -> Positions {
        self.0.positions()
    }
}

#[tokio::test]
async fn each_flaw_of_a_source_breaks_its_rule() -> Result<()> {
    for (flaw, rule) in [
        (Flaw::None, None),
        (Flaw::HidesAColumn, Some("schema")),
        (Flaw::LosesAReader, Some("all rows once")),
        (Flaw::IgnoresColumns, Some("projection")),
        (Flaw::InventsOffsets, Some("replay")),
        (Flaw::ResumesEarly, Some("resume")),
        (Flaw::ResumesLate, Some("resume")),
        (Flaw::OverrunsTheEnd, Some("end")),
        (Flaw::NeverWakes, Some("follow")),
    ] {
        let (memory, mut partitions) = (MemorySource::new(COLUMNS, 2)?, (0..2).cycle());
        let store = async |rows| memory.push(partitions.next().unwrap(), rows);
        let suite = if flaw == Flaw::NeverWakes { suite().patience(Duration::from_secs(3)) } else { suite() };
        assert_breaks(suite.check_source(Flawed(memory.clone(), flaw), store).await, rule);
    }
    Ok(())
}

/// Shows each row at once, whatever it promises.
#[derive(Clone, Default)]
struct Shelf {
    rows: Arc<Mutex<Vec<RecordBatch>>>,
    marker: Arc<Mutex<Option<Marker>>>,
    promises: Delivery,
    loses_rows: bool,
    clears_at_start: bool,
}

#[async_trait]
impl Sink for Shelf {
    async fn plan(&self, _: &SinkInput) -> Result<Box<dyn SinkPlan>> {
        Ok(Box::new(self.clone()))
    }
}

#[async_trait]
impl SinkPlan for Shelf {
    fn describe(&self) -> String {
        "shelf".to_owned()
    }

    fn terms(&self) -> SinkTerms {
        SinkTerms { delivery: self.promises, ..SinkTerms::default() }
    }

    async fn take_over(&self, _: &FlowContext, accept: AcceptMarker<'_>) -> Result<Option<Marker>> {
        let marker = *self.marker.lock();
        accept(marker).await.map(|()| marker)
    }

    async fn open(&self, _: &FlowContext, count: usize) -> Result<Vec<Box<dyn Writer>>> {
        self.rows.lock().retain(|_| !self.clears_at_start);
        Ok((0..count).map(|_| Box::new(self.clone()) as _).collect())
    }
}

#[async_trait(?Send)]
impl Writer for Shelf {
    async fn run(self: Box<Self>, mut queue: SinkQueue) -> Result<Infallible> {
        loop {
            match queue.next().await {
                Work::Rows(parcel) => {
                    let batch = parcel.batch();
                    self.rows.lock().push(batch.rows.slice(0, batch.len() - usize::from(self.loses_rows)));
                    parcel.confirm();
                }
                Work::Commit(commit) => {
                    *self.marker.lock() = Some(commit.marker());
                    commit.confirm();
                }
                Work::Flush => {}
            }
        }
    }
}

#[tokio::test]
async fn each_flaw_of_a_sink_breaks_its_rule() {
    for (shelf, rule) in [
        (Shelf::default(), None),
        (Shelf { loses_rows: true, ..Shelf::default() }, Some("checkpoint")),
        (Shelf { clears_at_start: true, ..Shelf::default() }, Some("restart")),
        (Shelf { promises: Delivery::ExactlyOnce, ..Shelf::default() }, Some("crash")),
    ] {
        assert_breaks(suite().check_sink(shelf.clone(), async || Ok(shelf.rows.lock().clone())).await, rule);
    }
}
