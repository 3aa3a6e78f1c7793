//! An epoch is one transaction, which commits together with its marker.
//!
//! A lost connection takes the transaction with it. The epoch's statements are therefore kept until the commit, and
//! sent again on the next connection.

use std::time::Duration;

use fail::fail_point;
use futures::future::join;
use swiftwater_engine::{Error, Marker, Result};

use super::Store;
use super::commit_row::CommitRow;
use crate::postgres::server::{Attempt, Connection, Outcome, Session, StatementCall};

const MOST_KEPT_BYTES: usize = 128 << 20;

pub struct ExactlyOnce {
    session: Session,
    row: CommitRow,
    committed: Option<Marker>,
    epoch: Epoch,
}

/// What the open transaction has stored.
#[derive(Default)]
struct Epoch {
    calls: Vec<StatementCall>,
    bytes: usize,
    begun: bool,
}

impl ExactlyOnce {
    pub fn new(session: Session, row: CommitRow, committed: Option<Marker>) -> Self {
        Self { session, row, committed, epoch: Epoch::default() }
    }
}

impl Store for ExactlyOnce {
    /// No one sees a row before the commit, so sending it early would only take locks sooner.
    const HOLD: Option<Duration> = None;

    async fn touch(&mut self) -> Result<()> {
        self.session.retrying(|connection| async move { connection.run("SELECT").await }).await
    }

    fn touch_within(&self) -> Option<Duration> {
        self.epoch.begun.then(|| self.session.timeout() / 2)
    }

    async fn store(&mut self, call: &StatementCall) -> Result<Outcome> {
        let epoch = &self.epoch;
        let stored = self.session.retrying(|connection| async move {
            epoch.resume(&connection).await?;
            store(&connection, call).await
        });
        let outcome = stored.await?;
        self.epoch.begun = true;
        if matches!(outcome, Outcome::Stored) {
            self.epoch.keep(call);
        }
        Ok(outcome)
    }

    async fn commit(&mut self, marker: Marker) -> Result<()> {
        let (epoch, row, previous) = (&self.epoch, &self.row, self.committed);
        let committed = self.session.retrying(|connection| async move {
            // The last attempt may have committed without our hearing of it.
            if !connection.in_transaction() && row.settled_marker(&connection).await? == Some(marker) {
                return Ok(());
            }
            epoch.resume(&connection).await?;
            row.advance(&connection, previous, marker).await?;
            fail_point!("postgres.marker_written");
            connection.end("COMMIT").await
        });
        committed.await?;
        (self.committed, self.epoch) = (Some(marker), Epoch::default());
        Ok(())
    }
}

impl Epoch {
    fn keep(&mut self, call: &StatementCall) {
        self.bytes += call.parameters.iter().map(Vec::capacity).sum::<usize>();
        if self.bytes <= MOST_KEPT_BYTES { self.calls.push(call.clone()) } else { self.calls.clear() }
    }

    /// Makes sure that `connection` is in a transaction that holds the epoch so far.
    async fn resume(&self, connection: &Connection) -> Attempt<()> {
        if connection.in_transaction() {
            return Ok(());
        }
        let lost = |why: &str| {
            Error::unavailable(format!("the connection was lost with a transaction {why}"))
                .with_help("start the flow again: it goes on from its last commit, and loses nothing")
        };
        if self.bytes > MOST_KEPT_BYTES {
            return Err(lost("too large to keep for a retry; a shorter `interval` makes smaller ones").into());
        }
        connection.begin().await?;
        connection.run("SAVEPOINT last_write").await?;
        for call in &self.calls {
            if let Outcome::Refused(reason) = store(connection, call).await? {
                return Err(lost(&format!("whose rows are now refused: {reason}")).into());
            }
        }
        Ok(())
    }
}

/// The savepoint lets a refused statement be undone without the rest of the transaction.
async fn store(connection: &Connection, call: &StatementCall) -> Attempt<Outcome> {
    connection.prepare(&call.statement).await?;
    let move_savepoint = connection.run("RELEASE last_write; SAVEPOINT last_write");
    let (outcome, moved) = join(connection.execute(call), move_savepoint).await;
    let outcome = outcome?;
    match outcome {
        Outcome::Stored => moved?,
        Outcome::Refused(_) => connection.run("ROLLBACK TO last_write").await?,
    }
    Ok(outcome)
}
