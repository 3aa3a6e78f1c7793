//! What the feeds of a database are doing, as the registry has it.

use std::fmt;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use swiftwater_engine::Result;

use super::{Lsn, registry};
use crate::postgres::changes::Control;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FeedStatus {
    pub schema: String,
    pub destination: String,
    pub state: FeedState,
    pub slot: Option<String>,
    /// Every change below this is in Delta.
    pub confirmed_lsn: Option<Lsn>,
    /// How much log the server is keeping for the slot.
    pub retained_bytes: Option<i64>,
    pub tables: Vec<TableStatus>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FeedState {
    Running,
    /// No process is reading the slot.
    Stopped,
    /// The slot is gone or has lost its log, and the feed cannot go on without new snapshots.
    Lost,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TableStatus {
    pub table_oid: u32,
    pub table_name: String,
    /// The name of its Delta table, which exists once it has a row.
    pub history: Option<String>,
    pub status: TableState,
    /// Why it is skipped, or what its snapshot is waiting for.
    pub detail: Option<String>,
    /// The place in the log of the last commit to its history.
    pub committed_lsn: Option<Lsn>,
    pub last_write_time: Option<DateTime<Utc>>,
    /// How many values their column could not hold. They are NULL there, and their text is in `_pg_nulled`.
    pub nulled_values: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TableState {
    #[default]
    Snapshotting,
    Streaming,
    Skipped,
    /// It was dropped, or left the schema. Its history stays.
    Dropped,
}

impl fmt::Display for FeedState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for TableState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

pub(super) async fn read(control: &mut Control, schemas: &[String]) -> Result<Vec<FeedStatus>> {
    let query = "
        SELECT json_build_object('schema', schema, 'destination', destination, 'slot', slot,
            'confirmed_lsn', confirmed_lsn, 'retained_bytes', (pg_current_wal_lsn() - restart_lsn)::int8,
            'state', CASE WHEN active THEN 'running'
                WHEN confirmed_lsn IS NOT NULL AND (slot_name IS NULL OR wal_status = 'lost'
                    OR confirmed_flush_lsn > confirmed_lsn) THEN 'lost' ELSE 'stopped' END,
            'tables', (SELECT coalesce(json_agg(t ORDER BY table_name, table_oid), '[]')
                FROM swiftwater.feed_tables t WHERE t.schema = feeds.schema))::text
        FROM swiftwater.feeds LEFT JOIN pg_replication_slots ON slot_name = slot WHERE schema = $1";
    let mut feeds = Vec::new();
    for schema in registry::select(control, schemas).await? {
        feeds.extend(control.all::<FeedStatus>(query, &[&schema]).await?);
    }
    Ok(feeds)
}
