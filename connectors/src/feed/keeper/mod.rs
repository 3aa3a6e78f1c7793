//! What happens between two transactions: commits, the slot's progress, and which tables are streamed or copied.

mod survey;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::try_join_all;
use survey::Survey;
use swiftwater_engine::{Error, ErrorKind, Result};
use tokio::task::JoinSet;

use super::history::Writer;
use super::registry::{self, TableRow};
use super::router::{LiveTable, Router};
use super::running::CaughtUp;
use super::{Lsn, SchemaFeed, TableState};
use crate::postgres::changes::Control;
use crate::postgres::changes::rows::Rows;

/// Recording progress writes to the log too, so an idle feed would otherwise never rest.
const IDLE_STEP_BYTES: i64 = 64 << 10;
const RETRY_REFUSED_COPY: Duration = Duration::from_secs(10);

pub struct Keeper {
    pub router: Router,
    feed: Arc<SchemaFeed>,
    control: Control,
    tables: BTreeMap<u32, Tracked>,
    copies: JoinSet<(u32, Result<(TableRow, LiveTable)>)>,
    survey: Option<Survey>,
    confirmed: Lsn,
    caught_up: CaughtUp,
}

#[derive(Default)]
struct Tracked {
    row: TableRow,
    saved: Option<TableRow>,
    /// While it is copied, the stream may have to come back as far as this.
    copying_from: Option<Lsn>,
    not_before: Option<Instant>,
    warned: Option<String>,
}

#[derive(Clone, Copy)]
pub enum Next {
    Continue,
    /// Changes that follow a snapshot went by while it was taken.
    Rewind(Lsn),
    Stop,
}

impl Keeper {
    pub async fn load(
        feed: &Arc<SchemaFeed>,
        mut control: Control,
        confirmed: Lsn,
        caught_up: CaughtUp,
    ) -> Result<Self> {
        let (mut router, mut tables) = (Router::default(), BTreeMap::new());
        for saved in registry::tables(&mut control, &feed.schema).await? {
            let mut row = saved.clone();
            match resume(feed, &row).await? {
                Some(live) => {
                    (row.shown.status, row.shown.detail) = (TableState::Streaming, None);
                    router.insert(live);
                }
                None => row.snapshot = None,
            }
            tables.insert(row.shown.table_oid, Tracked { row, saved: Some(saved), ..Tracked::default() });
        }
        Ok(Self {
            router,
            feed: feed.clone(),
            control,
            tables,
            copies: JoinSet::new(),
            survey: None,
            confirmed,
            caught_up,
        })
    }

    pub fn confirmed(&self) -> Lsn {
        self.confirmed
    }

    /// The router has been given every transaction below `position`, and no part of another.
    pub async fn round(&mut self, position: Lsn) -> Result<Next> {
        let has_written = self.commit(position).await?;
        let rewind = self.adopt_copies()?;
        let position = rewind.unwrap_or(position);
        let settled = self.follow_catalog(position).await?;
        self.confirm(position, has_written).await?;
        if settled.is_some() {
            self.caught_up.send_replace(settled);
        }
        let is_stopped = registry::feed(&mut self.control, &self.feed.schema).await?.stop_requested;
        Ok(if is_stopped { Next::Stop } else { rewind.map_or(Next::Continue, Next::Rewind) })
    }

    pub async fn finish(&mut self, position: Lsn) -> Result<()> {
        let has_written = self.commit(position).await?;
        self.confirm(position, has_written).await
    }

    async fn commit(&mut self, position: Lsn) -> Result<bool> {
        let stale: Vec<_> =
            self.router.tables.values().filter(|live| live.is_stale).map(|live| live.table.oid).collect();
        for oid in &stale {
            self.tables.entry(*oid).or_default().set(TableState::Snapshotting, None);
        }
        // A history must not pass the place where it went stale unless a restart would know.
        self.save().await?;
        let commits: Vec<_> = self.router.tables.values_mut().map(|live| live.commit(position)).collect();
        let written = try_join_all(commits).await?;
        for (live, _) in self.router.tables.values_mut().zip(&written).filter(|(_, written)| **written) {
            self.tables.entry(live.table.oid).or_default().row.note_commit(live);
        }
        stale.into_iter().for_each(|oid| drop(self.router.remove(oid)));
        Ok(written.contains(&true))
    }

    /// Gives the place from which the stream must be read again, if any.
    fn adopt_copies(&mut self) -> Result<Option<Lsn>> {
        let mut starts = Vec::new();
        while let Some(ended) = self.copies.try_join_next() {
            let (oid, outcome) = ended.map_err(Error::internal)?;
            let tracked = self.tables.entry(oid).or_default();
            // The copy may have saved a row of its own.
            (tracked.copying_from, tracked.saved) = (None, None);
            match outcome {
                Ok((row, live)) => {
                    tracing::info!("`{}.{}` is streaming", self.feed.schema, row.shown.table_name);
                    tracked.row = row;
                    tracked.set(TableState::Streaming, None);
                    starts.push(live.position);
                    self.router.insert(live);
                }
                Err(error) if error.kind() == ErrorKind::Unavailable => {
                    tracked.hold_up(&self.feed, TableState::Snapshotting, error.message());
                }
                Err(error) => {
                    tracked.hold_up(&self.feed, TableState::Skipped, &error.to_string().replace("\n  help: ", "; "));
                    tracked.not_before = Some(Instant::now() + RETRY_REFUSED_COPY);
                }
            }
        }
        let rewind = starts.into_iter().min().filter(|start| *start <= self.router.last_ignored);
        if rewind.is_some() {
            self.router.last_ignored = Lsn::default();
        }
        Ok(rewind)
    }

    async fn confirm(&mut self, position: Lsn, has_written: bool) -> Result<()> {
        self.save().await?;
        let safe = self.tables.values().filter_map(|tracked| tracked.copying_from).fold(position, Lsn::min);
        if safe.0 - self.confirmed.0 > if has_written { 0 } else { IDLE_STEP_BYTES } {
            registry::confirm(&mut self.control, &self.feed.schema, safe).await?;
            self.confirmed = safe;
        }
        Ok(())
    }

    async fn save(&mut self) -> Result<()> {
        let is_changed = |tracked: &Tracked| tracked.saved.as_ref() != Some(&tracked.row);
        let rows: Vec<_> =
            self.tables.values().filter(|tracked| is_changed(tracked)).map(|tracked| &tracked.row).collect();
        registry::save(&mut self.control, &self.feed.schema, &rows).await?;
        for tracked in self.tables.values_mut().filter(|tracked| is_changed(tracked)) {
            tracked.saved = Some(tracked.row.clone());
        }
        Ok(())
    }
}

impl Tracked {
    fn set(&mut self, status: TableState, detail: Option<String>) {
        (self.row.shown.status, self.row.shown.detail) = (status, detail);
        if status != TableState::Streaming {
            self.row.snapshot = None;
        }
    }

    /// Warns once a run for each reason.
    fn hold_up(&mut self, feed: &SchemaFeed, status: TableState, reason: &str) {
        if self.warned.replace(reason.to_owned()).as_deref() != Some(reason) {
            tracing::warn!("`{}.{}` is not in the feed: {reason}", feed.schema, self.row.shown.table_name);
        }
        self.set(status, Some(reason.to_owned()));
    }
}

/// `None` unless Delta has the snapshot that the registry speaks of.
async fn resume(feed: &Arc<SchemaFeed>, row: &TableRow) -> Result<Option<LiveTable>> {
    let (Some(baseline), Some(name)) = (row.snapshot.clone(), &row.shown.history) else { return Ok(None) };
    let Some(mut writer) = Writer::open(feed, name, baseline.table.oid).await? else { return Ok(None) };
    let was_written = row.shown.last_write_time.is_some();
    let position = match writer.call(|history| Ok(history.position())).await? {
        Some(position) if position >= baseline.lsn => position,
        None if baseline.is_blank && !was_written => baseline.lsn,
        _ => return Ok(None),
    };
    let table = baseline.table.clone();
    let (columns, sort_key) = writer.call(move |history| Ok((history.adapt_to(&table)?, history.sort_key()))).await?;
    let rows = Rows::new(columns.schema.clone(), sort_key)?;
    Ok(Some(LiveTable::new(baseline.table, position, columns, rows, writer)))
}
