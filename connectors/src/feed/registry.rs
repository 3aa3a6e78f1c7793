//! The feed's records, in the schema `swiftwater` of the source database. Users read their status there.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use swiftwater_engine::{Error, Result};
use uuid::Uuid;

use super::history::NULLED;
use super::router::LiveTable;
use super::{Lsn, SchemaFeed, TableStatus};
use crate::delta::Place;
use crate::postgres::changes::catalog::Description;
use crate::postgres::changes::rows::UNFIT;
use crate::postgres::changes::slot::{self, Lifetime};
use crate::postgres::changes::{Control, Origin, Wire, publication};

const DEFINITION: &str = "
    SELECT pg_advisory_xact_lock(hashtext('swiftwater.feeds'));
    DO $$ BEGIN IF to_regnamespace('swiftwater') IS NULL THEN CREATE SCHEMA swiftwater; END IF; END $$;
    CREATE TABLE IF NOT EXISTS swiftwater.feeds (
        schema text PRIMARY KEY, id uuid NOT NULL, destination text NOT NULL, slot text, confirmed_lsn pg_lsn,
        stop_requested boolean NOT NULL DEFAULT false);
    CREATE TABLE IF NOT EXISTS swiftwater.feed_tables (
        schema text REFERENCES swiftwater.feeds ON DELETE CASCADE, table_oid bigint, table_name text NOT NULL,
        history text, status text NOT NULL, detail text, committed_lsn pg_lsn, last_write_time timestamptz,
        nulled_values bigint NOT NULL, snapshot jsonb, PRIMARY KEY (schema, table_oid));
    CREATE TABLE IF NOT EXISTS swiftwater.feed_names (
        destination text, history text, owner text NOT NULL, PRIMARY KEY (destination, history))";

const STOP_DEADLINE: Duration = Duration::from_mins(2);

#[derive(Deserialize)]
pub struct FeedRow {
    pub id: Uuid,
    destination: String,
    /// `None` once it has been dropped.
    pub slot: Option<String>,
    /// Recorded before the slot is told, so a slot that is further on is not ours.
    pub confirmed_lsn: Option<Lsn>,
    pub stop_requested: bool,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct TableRow {
    #[serde(flatten)]
    pub shown: TableStatus,
    /// `None` while the table needs one.
    pub snapshot: Option<Baseline>,
}

/// What a table's streamed changes build on. It is recorded before its commit to Delta, and counts only with it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Baseline {
    pub lsn: Lsn,
    pub table: Description,
    /// There were no rows and no history, and so nothing to commit.
    pub is_blank: bool,
}

impl TableRow {
    pub fn note_commit(&mut self, live: &mut LiveTable) {
        let nulled = std::mem::take(&mut live.rows.nulled);
        if nulled > 0 && self.shown.nulled_values == 0 {
            tracing::warn!(
                "`{}` has {UNFIT}, which its history holds as NULL, and as text in `{NULLED}`",
                live.table.name
            );
        }
        self.shown.nulled_values += nulled;
        (self.shown.committed_lsn, self.shown.last_write_time) = (Some(live.position), Some(chrono::Utc::now()));
    }
}

async fn is_defined(control: &mut Control) -> Result<bool> {
    control.one("SELECT to_json(to_regclass('swiftwater.feed_names') IS NOT NULL)::text", &[]).await
}

/// Makes whatever a schema's feed lacks: its records, its publication and its slot.
pub async fn register(origin: &Origin, schema: &str, destination: &Place) -> Result<(Uuid, String)> {
    let control = &mut origin.control();
    origin.check(control).await?;
    let schemas = "SELECT to_json(nspname)::text FROM pg_namespace WHERE nspname !~ '^pg_|^information_schema$'";
    let known: Vec<String> = control.all(schemas, &[]).await?;
    if !known.iter().any(|known| known == schema) {
        return Err(Error::invalid(format!("there is no such schema {}", origin.describe()))
            .with_help(crate::suggest(schema, known.iter().map(|known| &**known))));
    }
    let mut wire = Wire::open(origin).await?;
    if !is_defined(control).await? {
        control.run(DEFINITION).await?;
    }
    let (place, id) = (destination.url().as_str(), Uuid::new_v4());
    let moved = "DELETE FROM swiftwater.feeds WHERE schema = $1 AND slot IS NULL AND destination <> $2";
    control.change(moved, &[schema, place]).await?;
    let enter = "INSERT INTO swiftwater.feeds AS f VALUES ($1, $2::uuid, $3, $4) ON CONFLICT (schema) DO UPDATE
                 SET slot = coalesce(f.slot, $4), stop_requested = f.stop_requested AND f.destination <> $3
                 RETURNING to_json(f)::text";
    let new_slot = format!("swiftwater_feed_{}", id.simple());
    let feed: FeedRow = control.one(enter, &[schema, &id.to_string(), place, &new_slot]).await?;
    if feed.destination != place {
        return Err(Error::invalid(format!("it already goes to {}, and not to {place}", feed.destination))
            .with_help("to move it, run `swiftwater feed stop --drop-slot` for this schema first"));
    }
    let name = feed.slot.unwrap_or(new_slot);
    if feed.confirmed_lsn.is_none() {
        publication::create(control, &name).await?;
        slot::remove(control, &mut wire, &name).await?;
        let start = slot::create(&mut wire, &name, Lifetime::Lasting).await?;
        confirm(control, schema, start).await?;
    }
    Ok((feed.id, name))
}

pub async fn feed(control: &mut Control, schema: &str) -> Result<FeedRow> {
    let rows = control.all("SELECT to_json(f)::text FROM swiftwater.feeds f WHERE schema = $1", &[schema]).await?;
    rows.into_iter().next().ok_or_else(|| Error::external("its row in `swiftwater.feeds` is gone"))
}

pub async fn confirm(control: &mut Control, schema: &str, lsn: Lsn) -> Result<()> {
    let update = "UPDATE swiftwater.feeds SET confirmed_lsn = greatest(confirmed_lsn, $2::pg_lsn) WHERE schema = $1";
    control.change(update, &[schema, &lsn.to_string()]).await
}

pub async fn tables(control: &mut Control, schema: &str) -> Result<Vec<TableRow>> {
    control.all("SELECT to_json(t)::text FROM swiftwater.feed_tables t WHERE schema = $1", &[schema]).await
}

pub async fn save(control: &mut Control, schema: &str, rows: &[&TableRow]) -> Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    let columns = "table_name, history, status, detail, committed_lsn, last_write_time, nulled_values, snapshot";
    let upsert = format!(
        "INSERT INTO swiftwater.feed_tables
         SELECT $1, table_oid, {columns} FROM json_populate_recordset(NULL::swiftwater.feed_tables, $2::json)
         ON CONFLICT (schema, table_oid) DO UPDATE SET ({columns}) = (SELECT {columns} FROM (SELECT excluded.*) e)"
    );
    control.change(&upsert, &[schema, &serde_json::to_string(rows).map_err(Error::internal)?]).await
}

/// Whether the name is now `owner`'s. Letter case is ignored, as Unity Catalog and some disks ignore it.
pub async fn reserve(control: &mut Control, feed: &SchemaFeed, history: &str, owner: &str) -> Result<bool> {
    let insert = "INSERT INTO swiftwater.feed_names AS n VALUES ($1, lower($2), $3)
                  ON CONFLICT (destination, history) DO UPDATE SET owner = n.owner RETURNING to_json(owner = $3)::text";
    control.one(insert, &[feed.destination.url().as_str(), history, owner]).await
}

/// The schemas that are `named`, each of which must have a feed, or else all that have one.
pub async fn select(control: &mut Control, named: &[String]) -> Result<Vec<String>> {
    let mut fed = Vec::<String>::new();
    if is_defined(control).await? {
        fed = control.all("SELECT to_json(schema)::text FROM swiftwater.feeds ORDER BY schema", &[]).await?;
    }
    match named.iter().find(|schema| !fed.contains(schema)) {
        Some(schema) => Err(Error::invalid(format!("the schema `{schema}` has no feed"))
            .with_help(crate::suggest(schema, fed.iter().map(|known| &**known)))),
        None if named.is_empty() => Ok(fed),
        None => Ok(named.to_vec()),
    }
}

/// Asks the feeds to end, and waits until they have.
pub async fn stop(control: &mut Control, named: &[String]) -> Result<Vec<String>> {
    let (schemas, asked) = (select(control, named).await?, Instant::now());
    for schema in &schemas {
        control.change("UPDATE swiftwater.feeds SET stop_requested = true WHERE schema = $1", &[schema]).await?;
    }
    for schema in &schemas {
        let Some(name) = feed(control, schema).await?.slot else { continue };
        if slot::when_free(control, &name, asked + STOP_DEADLINE).await?.is_some_and(|slot| slot.is_active) {
            return Err(Error::unavailable(format!("the feed of `{schema}` has been asked to stop, and still runs"))
                .with_help("it stops at its next flush; a signal to its process is quicker"));
        }
    }
    Ok(schemas)
}

pub async fn drop_slot(origin: &Origin, schema: &str) -> Result<()> {
    let control = &mut origin.control();
    let Some(name) = feed(control, schema).await?.slot else { return Ok(()) };
    slot::remove(control, &mut Wire::open(origin).await?, &name).await?;
    publication::remove(control, &name).await?;
    let forget = "WITH tables AS (UPDATE swiftwater.feed_tables SET snapshot = NULL WHERE schema = $1)
                  UPDATE swiftwater.feeds SET slot = NULL, confirmed_lsn = NULL WHERE schema = $1";
    control.change(forget, &[schema]).await
}
