//! Reads one table: perhaps a snapshot, and then its changes for ever.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use swiftwater_engine::{Error, Positions, Result};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;

use super::marks;
use super::pump::{Chunk, Opened, Pump};
use super::spool::{Contents, Spool};
use super::subject::Subject;
use super::transient::Transient;
use crate::postgres::changes::catalog::{Description, Part};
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
    Snapshot(Option<Spool>),
    Now,
    Spooled { spool: Spool, contents: Contents, saved: Positions },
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
                (Opened::Stream(Stream::start(wire, &slot, &subject.publication(table.oid), lsn).await?), sort_key)
            }
            Start::Spooled { spool, contents, saved } => {
                check_unbroken(&subject, &mut control, &table, &slot, contents.lsn, &saved).await?;
                let sort_key = contents.sort_key;
                (Opened::Spooled(wire, spool, contents), sort_key)
            }
            Start::Snapshot(_) | Start::Now => (begin(&subject, &mut control, wire, &table, &slot, start).await?, 0),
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
    start: Start,
) -> Result<Opened> {
    let lifetime = if subject.own_publication.is_some() { Lifetime::Temporary } else { Lifetime::Lasting };
    let publication = subject.publication(table.oid);
    publication::create(control, &publication).await?;
    // A partition that has been detached would still send its changes.
    publication::keep_only(control, &publication, std::slice::from_ref(table)).await?;
    for part in &table.parts {
        publication::add(control, &publication, part).await?;
    }
    slot::remove(control, &mut wire, slot).await?;
    if let Start::Snapshot(spool) = start {
        return Ok(Opened::Snapshot(Snapshot::take(wire, slot, lifetime, table.oid, &publication).await?, spool));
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
    let found = slot::when_free(control, slot, Instant::now() + slot::RELEASE).await?;
    slot::check_holds(found, slot, lsn).map_err(|gap| gap.with_help(START_AGAIN))?;
    let is_new = |part: &Part| table.is_partitioned && !marks::knows(saved, table, part);
    if !table.parts.iter().all(|part| part.is_published || is_new(part)) {
        let message =
            format!("{} was made anew or left its publication, so there is a gap in its changes", subject.name);
        return Err(Error::external(message).with_help(START_AGAIN));
    }
    if !marks::still_hold(saved, table) {
        return Err(altered(subject));
    }
    take_in(subject, control, table, is_new).await
}

/// Publishes the new partitions. Fails if one has had rows, which the log may lack.
async fn take_in(
    subject: &Subject,
    control: &mut Control,
    table: &Description,
    is_new: impl Fn(&Part) -> bool,
) -> Result<()> {
    for part in &table.parts {
        if is_new(part) && !publication::add_unused(control, &subject.publication(table.oid), part).await? {
            let message = format!("{} joined {} with rows that may not be in the log", part.name, subject.name);
            return Err(
                Error::external(message).with_help(format!("create partitions ahead of their rows; {START_AGAIN}"))
            );
        }
    }
    Ok(())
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
        let earlier = known.borrow().clone();
        if table.oid != earlier.oid || !table.follows_from(&earlier) {
            return Err(altered(&subject));
        }
        take_in(&subject, &mut control, &table, |part| earlier.parts.iter().all(|then| then.oid != part.oid)).await?;
        known.send_replace(table);
    }
}

fn altered(subject: &Subject) -> Error {
    Error::external(format!(
        "{} was replaced or lost a partition, or its columns were altered, which is not in the log",
        subject.name
    ))
    .with_help(START_AGAIN)
}
