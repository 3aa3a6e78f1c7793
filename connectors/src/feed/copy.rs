//! Brings one table's history up to a snapshot, in one commit: every row that it had is deleted, and every row that
//! the table has is inserted. Nothing is overwritten, and a signed sum over the history stays right.

use std::sync::Arc;

use swiftwater_engine::Result;
use tokio::sync::Semaphore;
use uuid::Uuid;

use super::SchemaFeed;
use super::history::{Writer, finish_whole};
use super::registry::{self, Baseline, TableRow};
use super::router::LiveTable;
use crate::postgres::changes::catalog::Description;
use crate::postgres::changes::rows::{Layout, Rows};
use crate::postgres::changes::slot::Lifetime;
use crate::postgres::changes::snapshot::Snapshot;
use crate::postgres::changes::{Wire, publication};

/// Each takes a slot of the server's ten. With two, one large table does not hold up the rest.
static AT_ONCE: Semaphore = Semaphore::const_new(2);

pub async fn copy(
    feed: Arc<SchemaFeed>,
    table: Description,
    mut row: TableRow,
    mut writer: Writer,
) -> Result<(TableRow, LiveTable)> {
    let _turn = AT_ONCE.acquire().await;
    let mut control = feed.origin.control();
    for part in &table.parts {
        publication::add(&mut control, &feed.slot, part).await?;
    }
    let (wire, slot) = (Wire::open(&feed.origin).await?, format!("swiftwater_copy_{}", Uuid::new_v4().simple()));
    let mut snapshot = Snapshot::take(wire, &slot, Lifetime::Temporary, table.oid, &feed.slot).await?;

    let (table, stamp) = (snapshot.table.clone(), snapshot.stamp());
    let (columns, mut rows) = writer
        .call(move |history| {
            let columns = history.adapt_to(&table)?;
            let mut rows = Rows::new(columns.schema.clone(), history.sort_key())?;
            history.retract(&mut rows, &stamp)?;
            Ok((columns, rows))
        })
        .await?;
    let (layout, mut has_more) = (Layout::new(&columns.sources, snapshot.names()), true);
    while has_more {
        has_more = snapshot.read(&mut rows, &layout).await?;
        writer.write(finish_whole(&mut rows)?).await?;
    }

    let (lsn, table, sort_key) = (snapshot.lsn, snapshot.table.clone(), rows.sort_key);
    drop(snapshot);
    let is_blank = writer.call(|history| Ok(!history.exists())).await?;
    row.snapshot = Some(Baseline { lsn, table: table.clone(), is_blank });
    registry::save(&mut control, &feed.schema, &[&row]).await?;
    let has_written = writer.call(move |history| history.commit("SNAPSHOT", lsn, sort_key)).await?;
    let mut live = LiveTable::new(table, lsn, columns, rows, writer);
    if has_written {
        row.note_commit(&mut live);
    }
    Ok((row, live))
}
