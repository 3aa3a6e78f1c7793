//! Reads one table: perhaps a snapshot, and then its changes for ever.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use swiftwater_engine::{Error, Positions, Result};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;

use super::marks;
use super::pump::{Chunk, Opened, Pump};
use super::subject::Subject;
use super::transient::Transient;
use crate::postgres::changes::catalog::Description;
use crate::postgres::changes::rows::{Rows, with_system_columns};
use crate::postgres::changes::slot::{self, Lifetime};
use crate::postgres::changes::snapshot::Snapshot;
use crate::postgres::changes::stream::Stream;
use crate::postgres::changes::{Control, Lsn, Wire, publication};

/// How soon a drop or a rewrite of the table is noticed, of which the log says nothing.
const CATALOG_INTERVAL: Duration = Duration::from_secs(2);

/// Ends the message of a failure that only a new snapshot mends.
pub const START_AGAIN: &str = "`--full-refresh` starts again from the rows that the table has now";

pub enum Start {
    Snapshot,
    Now,
    Resume { lsn: Lsn, sort_key: i64, saved: Positions },
}

/// Reads in the background until it is dropped.
pub struct Follower {
    /// Takes the place below which the server can let go of its log.
    pub confirmed: watch::Sender<Lsn>,
    /// Where the changes start, or 0 if a snapshot comes first.
    pub start: Lsn,
    /// As it was when the log was last known to tell all.
    pub table: watch::Receiver<Description>,
    _task: JoinSet<()>,
}

impl Follower {
    /// With no `slot`, a temporary one serves, and nothing is left behind. The columns that `is_used` leaves out are null.
    pub async fn open(
        subject: &Subject,
        slot: Option<String>,
        start: Start,
        is_used: impl Fn(usize) -> bool,
    ) -> Result<(Self, mpsc::Receiver<Result<Chunk>>)> {
        let mut control = subject.origin.control();
        subject.origin.check(&mut control).await?;
        let (mut subject, mut wire) = (subject.clone(), Wire::open(&subject.origin).await?);
        let (slot, transient) = match slot {
            Some(slot) => (slot, None),
            None => {
                let transient = Transient::new(&subject.origin, &mut control, &mut wire).await?;
                subject.own_publication = Some(transient.name.clone());
                (transient.name.clone(), Some(transient))
            }
        };
        let table = subject.inspect(&mut control).await?;
        let (opened, sort_key) = match start {
            Start::Resume { lsn, sort_key, saved } => {
                check_unbroken(&subject, &mut control, &table, &slot, lsn, &saved).await?;
                slot::when_free(&mut control, &slot, Instant::now() + slot::RELEASE).await?;
                (Opened::Stream(Stream::start(wire, &slot, &subject.publication(table.oid), lsn).await?), sort_key)
            }
            _ => (begin(&subject, &mut control, wire, &table, &slot, matches!(start, Start::Snapshot)).await?, 0),
        };
        let start = if let Opened::Stream(stream) = &opened { stream.position() } else { Lsn::default() };
        let names =
            subject.fields.iter().enumerate().map(|(index, field)| is_used(index).then(|| field.name().clone()));
        let (sources, rows) = (names.collect(), Rows::new(with_system_columns(subject.fields.clone()), sort_key)?);
        let ((chunks, receiver), confirmed) = (mpsc::channel(2), watch::Sender::new(start));
        let ((known, watched), commit_times) = (watch::channel(table.clone()), Vec::new());
        let mut pump =
            Pump { subject, table, slot, sources, rows, commit_times, chunks, confirmed: confirmed.subscribe() };
        let task = async move {
            let _transient = transient;
            let watching = watch_catalog(pump.subject.clone(), control, known);
            let Err(error) = tokio::select! {
                ended = pump.run(opened) => ended,
                ended = watching => ended,
            };
            pump.chunks.send(Err(error)).await.ok();
        };
        Ok((Self { confirmed, start, table: watched, _task: JoinSet::from_iter([task]) }, receiver))
    }
}

async fn begin(
    subject: &Subject,
    control: &mut Control,
    mut wire: Wire,
    table: &Description,
    slot: &str,
    wants_rows: bool,
) -> Result<Opened> {
    let lifetime = if subject.own_publication.is_some() { Lifetime::Temporary } else { Lifetime::Lasting };
    let publication = subject.publication(table.oid);
    publication::create(control, &publication).await?;
    for part in &table.parts {
        publication::add(control, &publication, part).await?;
    }
    slot::remove(control, &mut wire, slot).await?;
    if wants_rows {
        return Snapshot::take(wire, slot, lifetime, table.oid, &publication).await.map(Opened::Snapshot);
    }
    let lsn = slot::create(&mut wire, slot, lifetime).await?;
    wire.query("COMMIT").await?;
    Stream::start(wire, slot, &publication, lsn).await.map(Opened::Stream)
}

/// Fails unless the log has all that has happened to the table since `lsn`.
async fn check_unbroken(
    subject: &Subject,
    control: &mut Control,
    table: &Description,
    slot: &str,
    lsn: Lsn,
    saved: &Positions,
) -> Result<()> {
    slot::check_holds(slot::find(control, slot).await?, slot, lsn).map_err(|gap| gap.with_help(START_AGAIN))?;
    if !table.parts.iter().all(|part| part.is_published) {
        let message =
            format!("{} was made anew or left its publication, so there is a gap in its changes", subject.name);
        return Err(Error::external(message).with_help(START_AGAIN));
    }
    if marks::still_hold(saved, table) { Ok(()) } else { Err(altered(subject)) }
}

/// Ends only with a failure.
async fn watch_catalog(
    subject: Subject,
    mut control: Control,
    known: watch::Sender<Description>,
) -> Result<Infallible> {
    loop {
        tokio::time::sleep(CATALOG_INTERVAL).await;
        let table = subject.inspect(&mut control).await?;
        if !table.follows_from(&known.borrow()) {
            return Err(altered(&subject));
        }
        known.send_replace(table);
    }
}

fn altered(subject: &Subject) -> Error {
    Error::external(format!("{} was replaced, or its columns were altered, which is not in the log", subject.name))
        .with_help(START_AGAIN)
}
