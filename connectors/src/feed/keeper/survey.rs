//! Holds the tables against the catalog, since the log has no word of new tables, drops or altered columns.

use std::time::Instant;

use swiftwater_engine::Result;

use super::Keeper;
use crate::feed::copy::copy;
use crate::feed::history::Writer;
use crate::feed::{Lsn, TableState};
use crate::postgres::changes::catalog::{self, Description};
use crate::postgres::changes::publication;

/// It is acted on once the stream has come as far, so that a history first gets the changes that came before.
pub struct Survey {
    started: Instant,
    tables: Vec<Description>,
    lsn: Lsn,
}

impl Keeper {
    /// Gives the instant up to which every history is complete, if that has just been found.
    pub(super) async fn follow_catalog(&mut self, position: Lsn) -> Result<Option<Instant>> {
        if self.survey.is_none() {
            let (started, control, feed) = (Instant::now(), &mut self.control, &self.feed);
            let tables = catalog::tables_in(control, &feed.schema, &feed.slot).await?;
            publication::keep_only(control, &feed.slot, &tables).await?;
            self.survey = Some(Survey { started, tables, lsn: control.end_of_log().await? });
        }
        let is_due = |survey: &mut Survey| survey.lsn <= position || self.router.tables.is_empty();
        let Some(Survey { started, tables, .. }) = self.survey.take_if(is_due) else { return Ok(None) };

        let is_newer = |keeper: &Self, oid: u32| {
            keeper.tables.get(&oid).is_some_and(|tracked| tracked.copying_from.is_some())
                || keeper.router.tables.get(&oid).is_some_and(|live| live.since > started)
        };
        let known: Vec<_> = self.tables.keys().copied().collect();
        let mut is_settled = !known.iter().any(|oid| is_newer(self, *oid));
        for oid in known {
            if !is_newer(self, oid) && tables.binary_search_by_key(&oid, |table| table.oid).is_err() {
                self.router.remove(oid);
                self.tables.entry(oid).or_default().set(TableState::Dropped, None);
            }
        }
        for table in tables {
            if !is_newer(self, table.oid) {
                is_settled &= self.follow(table, position).await?;
            }
        }
        Ok(is_settled.then_some(started))
    }

    /// False if the table has to be copied.
    async fn follow(&mut self, table: Description, position: Lsn) -> Result<bool> {
        let continues = self.continues(&table).await?;
        let tracked = self.tables.entry(table.oid).or_default();
        (tracked.row.shown.table_oid, tracked.row.shown.table_name) = (table.oid, table.name.clone());
        if continues {
            if let Some(baseline) = tracked.row.snapshot.as_mut().filter(|baseline| baseline.table != table)
                && let Some(mut live) = self.router.remove(table.oid)
            {
                (baseline.table, live.table) = (table.clone(), table);
                self.router.insert(live);
            }
            return Ok(true);
        }
        self.router.remove(table.oid);
        if let Some(obstacle) = table.obstacle() {
            tracked.hold_up(&self.feed, TableState::Skipped, &obstacle);
            return Ok(true);
        }
        if tracked.not_before.is_some_and(|instant| Instant::now() < instant) {
            return Ok(true);
        }
        let (name, writer) =
            Writer::claim(&mut self.control, &self.feed, &table, tracked.row.shown.history.clone()).await?;
        tracked.row.shown.history = Some(name);
        let waiting_for =
            tracked.row.shown.detail.take().filter(|_| tracked.row.shown.status == TableState::Snapshotting);
        tracked.set(TableState::Snapshotting, waiting_for);
        tracked.copying_from = Some(position);
        let (oid, copying) = (table.oid, copy(self.feed.clone(), table, tracked.row.clone(), writer));
        // Before the copy publishes the table again, which would hide that it missed changes.
        self.save().await?;
        self.copies.spawn(async move { (oid, copying.await) });
        Ok(false)
    }

    /// Whether the table is streaming, and can go on. A new partition that has never had a row simply joins.
    async fn continues(&mut self, table: &Description) -> Result<bool> {
        let Some(live) = self.router.tables.get(&table.oid).filter(|live| table.follows_from(&live.table)) else {
            return Ok(false);
        };
        let is_new = |oid| live.table.parts.iter().all(|known| known.oid != oid);
        let new_parts: Vec<_> = table.parts.iter().filter(|part| is_new(part.oid)).collect();
        for part in new_parts {
            // The copy that follows a refusal reports it.
            if !publication::add_unused(&mut self.control, &self.feed.slot, part).await.unwrap_or(false) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
