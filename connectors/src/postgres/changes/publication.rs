//! Publications, which name the tables whose changes the server sends.
//!
//! Tables are added one at a time, and partitions by their leaves. Publishing a whole schema or a partitioned table
//! would take in future tables with no replica identity, and the server refuses every update of those.

use swiftwater_engine::Result;

use super::Control;
use super::catalog::{Description, Part};
use crate::postgres::table::quote;

/// Has to come before the slot, which cannot decode what is older than the publication.
pub async fn create(control: &mut Control, name: &str) -> Result<()> {
    let found = "SELECT to_json(count(*) > 0)::text FROM pg_publication WHERE pubname = $1";
    if control.one(found, &[name]).await? {
        return Ok(());
    }
    control.run(&unless_done(&format!("CREATE PUBLICATION {}", quote(name)))).await
}

pub async fn remove(control: &mut Control, name: &str) -> Result<()> {
    control.run(&format!("DROP PUBLICATION IF EXISTS {}", quote(name))).await
}

pub async fn add(control: &mut Control, name: &str, part: &Part) -> Result<()> {
    if part.is_published {
        return Ok(());
    }
    control.run(&unless_done(&format!("ALTER PUBLICATION {} ADD TABLE ONLY {}", quote(name), part.name))).await
}

/// Adds a new partition, and says whether it has never had a row, so that the log will tell all of them.
pub async fn add_unused(control: &mut Control, name: &str, part: &Part) -> Result<bool> {
    add(control, name, part).await?;
    let is_unused = "SELECT to_json(coalesce(pg_relation_size($1::oid) = 0, false))::text";
    control.one(is_unused, &[&part.oid.to_string()]).await
}

/// Takes out every table but those of `tables` that can be read.
pub async fn keep_only(control: &mut Control, name: &str, tables: &[Description]) -> Result<()> {
    let readable = tables.iter().filter(|table| table.obstacle().is_none());
    let kept: Vec<_> = readable.flat_map(|table| &table.parts).map(|part| part.oid.to_string()).collect();
    let others = "SELECT to_json(format('%s.%I', relnamespace::regnamespace, relname))::text
                  FROM pg_publication p JOIN pg_publication_rel ON prpubid = p.oid JOIN pg_class c ON c.oid = prrelid
                  WHERE pubname = $1 AND prrelid <> ALL (string_to_array($2, ',')::oid[])";
    for table in control.all::<String>(others, &[name, &kept.join(",")]).await? {
        control.run(&unless_done(&format!("ALTER PUBLICATION {} DROP TABLE ONLY {table}", quote(name)))).await?;
    }
    Ok(())
}

/// These statements have no `IF NOT EXISTS`, and a retry or another process may have come first.
fn unless_done(statement: &str) -> String {
    let done = "duplicate_object OR unique_violation OR undefined_table";
    let block = format!("BEGIN {statement}; EXCEPTION WHEN {done} THEN NULL; END");
    format!("DO {}", postgres_protocol::escape::escape_literal(&block))
}
