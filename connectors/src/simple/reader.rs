//! Hands pages to the flow. Each goes whole, so every checkpoint falls on an offset that the source gave.

use std::task::{Context, Poll, ready};

use futures::FutureExt;
use futures::future::RemoteHandle;
use swiftwater_engine::time::now_micros;
use swiftwater_engine::{BadRow, Batch, Output, Partition, Positions, Read, Reader, Result, Tag};

use super::SimpleSource;
use super::scout::{Fetched, Mark, Scout, TOPIC};

pub(super) struct PageReader<S: SimpleSource> {
    scout: Scout<S>,
    columns: Vec<usize>,
    partition: Partition,
    at: Mark<S::Offset>,
    positions: Positions,
    /// `None` reads for ever.
    end: Option<i64>,
    found_nothing: bool,
    fetching: Option<RemoteHandle<Fetched<S::Offset>>>,
}

impl<S: SimpleSource> PageReader<S> {
    pub(super) fn new(scout: Scout<S>, at: Mark<S::Offset>, columns: Vec<usize>) -> Result<Self> {
        let (partition, positions) = (Partition::new(TOPIC, 0), at.save()?);
        Ok(Self { scout, columns, partition, at, positions, end: Some(0), found_nothing: false, fetching: None })
    }
}

impl<S: SimpleSource> Reader for PageReader<S> {
    fn read_until(&mut self, end: Option<Positions>) -> Result<()> {
        self.end = end.map(|end| end.get(TOPIC, 0).unwrap_or(0));
        Ok(())
    }

    fn poll_read(&mut self, cx: &mut Context<'_>, _max_rows: usize, output: &mut Output) -> Poll<Result<Read>> {
        if self.end.is_some_and(|end| self.at.messages >= end) {
            return Poll::Ready(Ok(Read::ReachedEnd));
        }
        let fetching = self.fetching.get_or_insert_with(|| {
            self.scout.fetch(self.at.clone(), self.found_nothing.then(|| self.scout.source.poll_interval()))
        });
        let fetched = ready!(fetching.poll_unpin(cx));
        self.fetching = None;
        let (page, messages) = fetched?;
        self.found_nothing = page.messages() == 0 && !page.has_more;

        let now = now_micros();
        let mut tags = (self.at.messages..).map(|number| Tag::new(self.partition, number, now, now));
        let rows = page.rows.project(&self.columns)?;
        output.emit(Batch { tags: tags.by_ref().take(rows.num_rows()).collect(), rows });
        for ((message, reason), tag) in page.rejected.iter().zip(tags) {
            output.reject(BadRow::message(tag, None, Some(message), reason));
        }
        self.at = Mark { offset: page.next, messages };
        self.positions = self.at.save()?;
        Poll::Ready(Ok(Read::More))
    }

    fn positions(&self) -> Positions {
        self.positions.clone()
    }
}
