//! Replication slots. The server keeps the log from the place that a slot's reader last confirmed.
//!
//! Their names are ours, or checked, and hold only lowercase letters, digits and `_`.

use std::time::{Duration, Instant};

use serde::Deserialize;
use swiftwater_engine::{Error, Result};
use tokio::time::sleep;

use super::{Control, Lsn, Wire};

/// The server takes a moment to notice that a slot's last reader has gone.
pub const RELEASE: Duration = Duration::from_secs(3);

#[derive(Deserialize)]
pub struct Slot {
    pub is_active: bool,
    is_lost: bool,
    /// Unknown while the slot is being created.
    confirmed: Option<Lsn>,
}

#[derive(Clone, Copy)]
pub enum Lifetime {
    Lasting,
    /// Ends with its connection.
    Temporary,
}

pub async fn find(control: &mut Control, name: &str) -> Result<Option<Slot>> {
    let query = "SELECT json_build_object('is_active', active, 'is_lost', wal_status IS NOT DISTINCT FROM 'lost',
                     'confirmed', confirmed_flush_lsn)::text
                 FROM pg_replication_slots WHERE slot_name = $1 AND database = current_database()";
    Ok(control.all(query, &[name]).await?.pop())
}

/// Fails unless the slot still has every change from `position` on. The server would skip ahead without a word.
pub fn check_holds(found: Option<Slot>, name: &str, position: Lsn) -> Result<()> {
    let fate = match found {
        None => "is gone".to_owned(),
        Some(Slot { is_lost: true, .. }) => "fell so far behind that the server gave up its log".to_owned(),
        Some(Slot { confirmed: Some(confirmed), .. }) if confirmed > position => {
            format!("was made anew or read by someone else, and is at {confirmed}")
        }
        Some(_) => return Ok(()),
    };
    Err(Error::external(format!(
        "the replication slot `{name}` {fate}, so there is a gap in the changes after {position}"
    )))
}

/// Returns where its changes start. It waits for the transactions that are writing now, however long they take.
pub async fn create(wire: &mut Wire, name: &str, lifetime: Lifetime) -> Result<Lsn> {
    let lifetime = match lifetime {
        Lifetime::Lasting => "",
        Lifetime::Temporary => "TEMPORARY",
    };
    let patience = wire.inbox.patience.take();
    // The transaction is left open, and sees the database as it is at the slot's start.
    wire.query("BEGIN READ ONLY ISOLATION LEVEL REPEATABLE READ").await?;
    let created =
        wire.query(&format!("CREATE_REPLICATION_SLOT {name} {lifetime} LOGICAL pgoutput USE_SNAPSHOT")).await?;
    wire.inbox.patience = patience;
    created.get(1).map_or("", String::as_str).parse()
}

/// Waits until no one reads the slot, or until `deadline`, and gives it as it is then.
pub async fn when_free(control: &mut Control, name: &str, deadline: Instant) -> Result<Option<Slot>> {
    loop {
        match find(control, name).await? {
            Some(slot) if slot.is_active && Instant::now() < deadline => sleep(Duration::from_millis(50)).await,
            found => return Ok(found),
        }
    }
}

/// Fails if the slot is being read.
pub async fn remove(control: &mut Control, wire: &mut Wire, name: &str) -> Result<()> {
    if when_free(control, name, Instant::now() + RELEASE).await?.is_some() {
        wire.query(&format!("DROP_REPLICATION_SLOT {name}")).await?;
    }
    Ok(())
}
