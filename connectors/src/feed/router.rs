//! Takes each change to the history of its table. This is the feed's hot path.

use std::collections::hash_map::Entry;
use std::time::Instant;

use foldhash::HashMap;
use swiftwater_engine::Result;

use super::Lsn;
use super::history::{Columns, Writer, finish_whole};
use crate::postgres::changes::catalog::Description;
use crate::postgres::changes::pgoutput::{Change, Relation};
use crate::postgres::changes::rows::{Layout, Rows, Stamp};

#[derive(Default)]
pub struct Router {
    pub tables: HashMap<u32, LiveTable>,
    /// The table of each part.
    owners: HashMap<u32, u32>,
    relations: HashMap<u32, Relation>,
    /// The latest commit with a change that no table was there to take.
    pub last_ignored: Lsn,
}

/// A table whose history follows the stream.
pub struct LiveTable {
    pub table: Description,
    /// Its history has every transaction that committed below this.
    pub position: Lsn,
    /// The log no longer explains its rows, so it takes no more changes and needs a new snapshot.
    pub is_stale: bool,
    pub since: Instant,
    pub rows: Rows,
    pub writer: Writer,
    has_news: bool,
    columns: Columns,
    layouts: HashMap<u32, Layout>,
}

impl Router {
    pub fn insert(&mut self, live: LiveTable) {
        self.owners.extend(live.table.parts.iter().map(|part| (part.oid, live.table.oid)));
        self.tables.insert(live.table.oid, live);
    }

    pub fn remove(&mut self, oid: u32) -> Option<LiveTable> {
        self.owners.retain(|_, owner| *owner != oid);
        self.tables.remove(&oid)
    }

    pub fn relation(&mut self, relation: Relation) {
        if let Some(live) = self.owners.get(&relation.oid).and_then(|owner| self.tables.get_mut(owner)) {
            live.layouts.remove(&relation.oid);
        }
        self.relations.insert(relation.oid, relation);
    }

    /// Gives the table if its batch is now full.
    #[inline]
    pub fn change(&mut self, stamp: &Stamp, change: &Change) -> Result<Option<&mut LiveTable>> {
        let Some(live) = self.owners.get(&change.relation).and_then(|owner| self.tables.get_mut(owner)) else {
            self.last_ignored = self.last_ignored.max(stamp.lsn);
            return Ok(None);
        };
        if live.is_stale || stamp.lsn < live.position {
            return Ok(None);
        }
        let layout = match live.layouts.entry(change.relation) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unknown) => {
                let sent = self.relations.get(&change.relation);
                let Some(relation) = sent.filter(|sent| sent.matches(&live.table.columns)) else {
                    live.is_stale = true;
                    return Ok(None);
                };
                unknown.insert(Layout::new(&live.columns.sources, relation.names()))
            }
        };
        live.rows.push(stamp, layout, change)?;
        live.has_news = true;
        Ok(live.rows.is_full().then_some(live))
    }

    pub fn truncate(&mut self, stamp: &Stamp, parts: &[u32]) {
        for part in parts {
            match self.owners.get(part).and_then(|owner| self.tables.get_mut(owner)) {
                Some(live) => live.is_stale |= stamp.lsn >= live.position,
                None => self.last_ignored = self.last_ignored.max(stamp.lsn),
            }
        }
    }
}

impl LiveTable {
    pub fn new(table: Description, position: Lsn, columns: Columns, rows: Rows, writer: Writer) -> Self {
        let (since, layouts) = (Instant::now(), HashMap::default());
        Self { table, position, is_stale: false, since, rows, writer, has_news: false, columns, layouts }
    }

    /// Has the batch encoded while the next is read.
    pub async fn hand_over(&mut self) -> Result<()> {
        self.writer.write(finish_whole(&mut self.rows)?).await
    }

    /// Commits all that lies below `position`, and says whether there was anything.
    pub async fn commit(&mut self, position: Lsn) -> Result<bool> {
        self.position = self.position.max(position);
        if !std::mem::take(&mut self.has_news) {
            return Ok(false);
        }
        self.hand_over().await?;
        let sort_key = self.rows.sort_key;
        self.writer.call(move |history| history.commit("STREAMING UPDATE", position, sort_key)).await
    }
}
