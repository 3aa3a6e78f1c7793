//! Turns what the fetchers have queued into batches, in the order of the queue.
//!
//! It holds nothing back, so a read with an end may take later rows of one shard while another is on its way there.

use std::sync::Arc;
use std::task::{Context, Poll, ready};

use swiftwater_engine::{Error, Output, Partition, Positions, Read, Reader, Result};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::columns::Columns;
use super::follower::Follower;
use super::page::Page;
use super::places::{Place, Places};
use super::stream::{Opened, Stream};

const QUEUED_PAGES: usize = 8;

pub type Queue = mpsc::Sender<Event>;

pub enum Event {
    /// `place` is where the shard stands after the page, which may be empty.
    Rows {
        shard: i32,
        page: Box<Page>,
        place: Place,
    },
    Found {
        shard: i32,
        place: Place,
    },
    Finished {
        shard: i32,
    },
    Failed(Error),
}

pub struct KinesisReader {
    feeds: Vec<Feed>,
    /// The feed whose page is being read, or whose turn it is.
    turn: usize,
    page: Option<OpenPage>,
    columns: Columns,
    end: Option<Positions>,
    partition_changes: u64,
    /// They end when this is dropped.
    followers: JoinSet<()>,
}

struct Feed {
    stream: Arc<Stream>,
    places: Places,
    events: mpsc::Receiver<Event>,
}

struct OpenPage {
    partition: Partition,
    page: Box<Page>,
    place: Place,
    rows_read: usize,
}

impl KinesisReader {
    pub fn new(columns: Columns) -> Self {
        Self {
            feeds: Vec::new(),
            turn: 0,
            page: None,
            columns,
            end: None,
            partition_changes: 0,
            followers: JoinSet::new(),
        }
    }

    /// Starts fetching on the caller's runtime, which leaves the arbiter free to decode.
    pub fn follow(&mut self, opened: Opened) {
        let (queue, events) = mpsc::channel(QUEUED_PAGES);
        self.feeds.push(Feed { stream: opened.stream.clone(), places: opened.places.clone(), events });
        self.followers.spawn(Follower::new(opened, queue).run());
    }

    fn poll_event(&mut self, cx: &mut Context<'_>) -> Poll<Result<()>> {
        for _ in 0..self.feeds.len() {
            self.turn = (self.turn + 1) % self.feeds.len();
            if let Poll::Ready(event) = self.feeds[self.turn].events.poll_recv(cx) {
                return Poll::Ready(self.apply(event.ok_or_else(|| Error::internal("a stream's follower has died"))?));
            }
        }
        Poll::Pending
    }

    fn apply(&mut self, event: Event) -> Result<()> {
        let Feed { stream, places, .. } = &mut self.feeds[self.turn];
        match event {
            Event::Rows { shard, page, place } => {
                self.page =
                    Some(OpenPage { partition: Partition::new(&stream.name.0, shard), page, place, rows_read: 0 });
                return Ok(());
            }
            Event::Found { shard, place } => drop(places.unfinished.insert(shard, place)),
            Event::Finished { shard } => {
                places.unfinished.remove(&shard);
                places.finished.insert(shard);
                stream.tips.remove(shard);
            }
            Event::Failed(error) => return Err(error),
        }
        self.partition_changes += 1;
        Ok(())
    }

    fn read_page(&mut self, max_rows: usize, output: &mut Output) -> Result<()> {
        let Some(OpenPage { partition, page, place: last, rows_read }) = &mut self.page else { return Ok(()) };
        *rows_read = self.columns.read(page, *rows_read..page.rows().min(*rows_read + max_rows), *partition, output)?;
        let place = self.feeds[self.turn].places.unfinished.entry(partition.number()).or_default();
        page.pass(*rows_read, place);
        if *rows_read == page.rows() {
            *place = std::mem::take(last);
            self.page = None;
        }
        Ok(())
    }

    fn has_reached_end(&self) -> bool {
        self.end.as_ref().is_some_and(|end| self.feeds.iter().all(|feed| feed.has_reached(end)))
    }
}

impl Feed {
    fn has_reached(&self, end: &Positions) -> bool {
        self.places.unfinished.iter().all(|(&shard, place)| Some(place.offset) >= end.get(&self.stream.name.0, shard))
    }
}

impl Reader for KinesisReader {
    fn read_until(&mut self, end: Option<Positions>) -> Result<()> {
        self.end = end;
        Ok(())
    }

    fn poll_read(&mut self, cx: &mut Context<'_>, max_rows: usize, output: &mut Output) -> Poll<Result<Read>> {
        ready!(self.columns.poll_ready(cx))?;
        let has_news = self.page.is_some() || self.poll_event(cx)?.is_ready();
        self.read_page(max_rows, output)?;
        if self.has_reached_end() {
            Poll::Ready(Ok(Read::ReachedEnd))
        } else if has_news {
            Poll::Ready(Ok(Read::More))
        } else {
            Poll::Pending
        }
    }

    fn positions(&self) -> Positions {
        let mut positions = Positions::default();
        for Feed { stream, places, .. } in &self.feeds {
            Places { retention: stream.retention(), ..places.clone() }.save(&stream.name.0, &mut positions);
        }
        positions
    }

    fn partition_changes(&self) -> u64 {
        self.partition_changes
    }
}
