//! A table's rows as they were at the start of a new slot.

use swiftwater_engine::time::now_micros;
use swiftwater_engine::{Error, Result};

use super::catalog::{self, Description};
use super::rows::{Layout, Rows, Stamp};
use super::slot::{self, Lifetime};
use super::{Lsn, Wire};
use crate::postgres::fields::Fields;
use crate::postgres::table::quote;

pub struct Snapshot {
    wire: Wire,
    pub lsn: Lsn,
    /// As it was at `lsn`.
    pub table: Description,
}

impl Snapshot {
    /// Creates the slot and starts to read the table, which is already in the publication.
    pub async fn take(mut wire: Wire, slot: &str, lifetime: Lifetime, oid: u32, publication: &str) -> Result<Self> {
        let altered = || Error::unavailable("the table was altered as its snapshot began");
        let lsn = slot::create(&mut wire, slot, lifetime).await?;
        let described = wire.query(&catalog::query(&format!("c.oid = {oid}"), publication)).await?;
        let table: Description =
            serde_json::from_str(described.first().ok_or_else(altered)?).map_err(Error::internal)?;
        if !table.follows_from(&table) {
            return Err(altered());
        }
        for part in &table.parts {
            // A table that has been rewritten since would read as empty.
            let name = postgres_protocol::escape::escape_literal(&part.name);
            let lock = format!("SELECT FROM ONLY {} LIMIT 0; SELECT pg_relation_filenode({name})", part.name);
            if wire.query(&lock).await? != [part.file.to_string()] {
                return Err(altered());
            }
        }
        let columns = table.columns.iter().map(|column| quote(&column.name)).collect::<Vec<_>>().join(", ");
        let selects: String =
            table.parts.iter().map(|part| format!("SELECT {columns} FROM ONLY {};", part.name)).collect();
        wire.ask(&format!("{selects} COMMIT")).await?;
        Ok(Self { wire, lsn, table })
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.table.columns.iter().map(|column| &*column.name)
    }

    pub fn stamp(&self) -> Stamp {
        let now = now_micros();
        Stamp { lsn: self.lsn, xid: 0, commit_time: now, read_time: now }
    }

    /// Adds inserts to `rows` until they are a full batch, and says whether there are more. Not to be called after that.
    pub async fn read(&mut self, rows: &mut Rows, layout: &Layout) -> Result<bool> {
        let stamp = self.stamp();
        while !rows.is_full() {
            match self.wire.inbox.next()? {
                Some((b'D', body)) => rows.push_copied(&stamp, layout, Fields(body))?,
                Some((b'Z', _)) => return Ok(false),
                Some(_) => {}
                None => drop(self.wire.inbox.fill().await?),
            }
        }
        Ok(true)
    }

    /// The connection that holds a temporary slot, once all rows are read.
    pub fn into_wire(self) -> Wire {
        self.wire
    }
}
