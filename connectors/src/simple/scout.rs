//! Turns a source's own offsets into the numbers that the engine measures lag and ends in.
//!
//! The number is a count of messages, and the offset travels beside it as a note. To learn where the stream ends, the
//! scout reads ahead and counts. It keeps those pages for the reader, up to a limit, past which they are read twice.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use async_trait::async_trait;
use futures::future::RemoteHandle;
use serde::Serialize;
use serde::de::DeserializeOwned;
use swiftwater_engine::{Error, Positions, Result, Tracker};
use tokio::runtime::Handle;
use tokio::sync::Mutex;

use super::{Page, SimpleSource, run_on};

pub(super) const TOPIC: &str = "messages";
const NOTE: &str = "offset ";
const MOST_KEPT_BYTES: usize = 64 << 20;

#[derive(Clone)]
pub(super) struct Mark<Offset> {
    pub offset: Offset,
    /// How many come before it.
    pub messages: i64,
}

impl<Offset: Serialize + DeserializeOwned> Mark<Offset> {
    pub(super) fn save(&self) -> Result<Positions> {
        let json = serde_json::to_string(&self.offset)
            .map_err(|cause| Error::internal(format!("the source's offset cannot be written as JSON: {cause}")))?;
        let mut positions = Positions::from_iter([(TOPIC, 0, self.messages)]);
        positions.set_note(&format!("{NOTE}{json}"), 0);
        Ok(positions)
    }

    pub(super) fn restore(positions: &Positions) -> Result<Self> {
        let offset = positions.notes().find_map(|(note, _)| serde_json::from_str(note.strip_prefix(NOTE)?).ok());
        let mark = offset.zip(positions.get(TOPIC, 0)).map(|(offset, messages)| Self { offset, messages });
        mark.ok_or_else(|| {
            Error::checkpoint("the checkpoint holds no offset of this source's kind")
                .with_help("put the earlier source back, or start again with `--full-refresh`")
        })
    }
}

/// A page, and the count of messages at its end.
pub(super) type Fetched<Offset> = Result<(Page<Offset>, i64)>;

pub(super) struct Scout<S: SimpleSource> {
    pub source: Arc<S>,
    runtime: Handle,
    /// Held during each read, so that the frontier only moves forward.
    ahead: Arc<Mutex<Ahead<S::Offset>>>,
}

struct Ahead<Offset> {
    frontier: Mark<Offset>,
    kept: VecDeque<(Mark<Offset>, Page<Offset>)>,
    kept_bytes: usize,
}

impl<S: SimpleSource> Clone for Scout<S> {
    fn clone(&self) -> Self {
        Self { source: self.source.clone(), runtime: self.runtime.clone(), ahead: self.ahead.clone() }
    }
}

impl<S: SimpleSource> Scout<S> {
    pub(super) fn new(source: Arc<S>, frontier: Mark<S::Offset>, runtime: Handle) -> Self {
        let ahead = Ahead { frontier, kept: VecDeque::new(), kept_bytes: 0 };
        Self { source, runtime, ahead: Arc::new(Mutex::new(ahead)) }
    }

    pub(super) fn fetch(&self, at: Mark<S::Offset>, pause: Option<Duration>) -> RemoteHandle<Fetched<S::Offset>> {
        let scout = self.clone();
        run_on(&self.runtime, async move {
            if let Some(pause) = pause {
                tokio::time::sleep(pause).await;
            }
            scout.page_at(at).await
        })
    }

    async fn page_at(&self, at: Mark<S::Offset>) -> Fetched<S::Offset> {
        let mut ahead = self.ahead.lock().await;
        while let Some((start, page)) = ahead.kept.pop_front_if(|(start, _)| start.messages <= at.messages) {
            ahead.kept_bytes -= bytes_of(&page);
            if start.offset == at.offset {
                let messages = at.messages.max(start.messages + page.messages());
                return Ok((page, messages));
            }
        }
        let page = self.read(&at.offset).await?;
        let mut messages = at.messages + page.messages();
        if !page.has_more || messages >= ahead.frontier.messages {
            // Messages that were counted may have been deleted since. The reader must still reach the end.
            messages = messages.max(ahead.frontier.messages);
            let frontier = Mark { offset: page.next.clone(), messages };
            *ahead = Ahead { frontier, kept: VecDeque::new(), kept_bytes: 0 };
        }
        Ok((page, messages))
    }

    async fn count_to_the_end(self) -> Result<Positions> {
        loop {
            let mut ahead = self.ahead.lock().await;
            let page = self.read(&ahead.frontier.offset).await?;
            let (has_more, messages) = (page.has_more, ahead.frontier.messages + page.messages());
            let start = std::mem::replace(&mut ahead.frontier, Mark { offset: page.next.clone(), messages });
            if page.next != start.offset && ahead.kept_bytes < MOST_KEPT_BYTES {
                ahead.kept_bytes += bytes_of(&page);
                ahead.kept.push_back((start, page));
            }
            if !has_more {
                return Ok(Positions::from_iter([(TOPIC, 0, messages)]));
            }
        }
    }

    async fn read(&self, start: &S::Offset) -> Result<Page<S::Offset>> {
        let page = self.source.read(start).await?;
        let fault = |problem: String| Error::internal(format!("{}: {problem}", self.source.describe()));
        if page.next == *start && (page.has_more || page.messages() > 0) {
            return Err(fault("a page does not move the offset on, so it would be read for ever".to_owned()));
        }
        let rows = RecordBatch::try_new(self.source.schema(), page.rows.columns().to_vec())
            .map_err(|cause| fault(format!("a page does not fit the schema: {cause}")))?;
        Ok(Page { rows, ..page })
    }
}

fn bytes_of<Offset>(page: &Page<Offset>) -> usize {
    page.rows.get_array_memory_size() + page.rejected.iter().map(|(message, _)| message.len()).sum::<usize>()
}

#[async_trait]
impl<S: SimpleSource> Tracker for Scout<S> {
    async fn latest(&self) -> Result<Positions> {
        run_on(&self.runtime, self.clone().count_to_the_end()).await
    }

    async fn committed(&self, positions: &Positions) -> Result<()> {
        self.source.commit(&Mark::restore(positions)?.offset).await
    }
}
