//! Reads a schema's slot, from what is stored until a stop or a failure.

use std::sync::Arc;

use swiftwater_engine::Result;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use super::keeper::{Keeper, Next};
use super::running::CaughtUp;
use super::{SchemaFeed, registry};
use crate::postgres::changes::slot;
use crate::postgres::changes::stream::{Event, Stream};

const AFTER_A_GAP: &str = "run `swiftwater feed stop --drop-slot` for this schema, and start it again: new snapshots \
                           then bring each history up to date";

pub struct Session {
    feed: Arc<SchemaFeed>,
    stream: Stream,
    keeper: Keeper,
    next_round: Instant,
}

impl Session {
    /// `None` if the feed has been asked to stop.
    pub async fn open(feed: &Arc<SchemaFeed>, caught_up: &CaughtUp) -> Result<Option<Self>> {
        let mut control = feed.origin.control();
        let row = registry::feed(&mut control, &feed.schema).await?;
        let is_current = !row.stop_requested && row.slot.as_ref() == Some(&feed.slot);
        let Some(confirmed) = row.confirmed_lsn.filter(|_| is_current) else { return Ok(None) };
        // The slot has one reader at a time, so from here on the histories are ours alone.
        let stream = Stream::open(&feed.origin, &feed.slot, &feed.slot, confirmed).await;
        // Asked afterwards, since its last reader may have moved it meanwhile.
        let found = slot::find(&mut control, &feed.slot).await?;
        let recorded = registry::feed(&mut control, &feed.schema).await?.confirmed_lsn.unwrap_or(confirmed);
        slot::check_holds(found, &feed.slot, recorded).map_err(|gap| gap.with_help(AFTER_A_GAP))?;
        let (stream, keeper) = (stream?, Keeper::load(feed, control, recorded, caught_up.clone()).await?);
        let mut session = Self { feed: feed.clone(), stream, keeper, next_round: Instant::now() };
        Ok(session.round().await?.then_some(session))
    }

    pub async fn run(mut self, stop: &CancellationToken) -> Result<()> {
        loop {
            let router = &mut self.keeper.router;
            match self.stream.next()? {
                Some(Event::Change(stamp, change)) => {
                    if let Some(full) = router.change(&stamp, &change)? {
                        full.hand_over().await?;
                    }
                }
                Some(Event::Relation(relation)) => router.relation(relation),
                Some(Event::Truncate(stamp, parts)) => router.truncate(&stamp, &parts),
                Some(Event::Other) => {}
                Some(Event::Boundary) => {
                    if Instant::now() >= self.next_round && !self.round().await? {
                        return Ok(());
                    }
                }
                None => {
                    let is_between = !self.stream.is_in_transaction();
                    tokio::select! {
                        biased;
                        () = stop.cancelled() => return if is_between { self.finish().await } else { Ok(()) },
                        () = sleep_until(self.next_round), if is_between => {
                            if !self.round().await? {
                                return Ok(());
                            }
                        }
                        filled = self.stream.fill_lazily() => filled?,
                    }
                }
            }
        }
    }

    /// Says whether to go on.
    async fn round(&mut self) -> Result<bool> {
        let (feed, started, position) = (&self.feed, Instant::now(), self.stream.position());
        let next = self.stream.reading_ahead(self.keeper.round(position)).await?;
        // Where commits are slow, at least half of the time is left for reading.
        self.next_round = started + feed.flush_interval.max(2 * started.elapsed());
        self.stream.confirm(self.keeper.confirmed());
        if let Next::Rewind(to) = next {
            self.stream.close().await;
            self.stream = Stream::open(&feed.origin, &feed.slot, &feed.slot, to).await?;
        }
        Ok(!matches!(next, Next::Stop))
    }

    async fn finish(mut self) -> Result<()> {
        self.keeper.finish(self.stream.position()).await?;
        self.stream.confirm(self.keeper.confirmed());
        self.stream.close().await;
        Ok(())
    }
}
