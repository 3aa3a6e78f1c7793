//! Upserts of a cluster's task. Each write is a transaction that commits only while its run owns the task's row in the
//! commit table. Otherwise a copy that wakes from a pause would put its old rows over those of its successor.

use std::time::Duration;

use futures::FutureExt;
use futures::future::try_join3;
use swiftwater_engine::Result;

use super::{CommitRow, Store};
use crate::postgres::server::{Outcome, Session, StatementCall};

pub struct Fenced {
    session: Session,
    row: CommitRow,
}

impl Fenced {
    /// Takes the row through `claiming`, and so fences every earlier run. The writes go through `session`.
    pub async fn take_over(claiming: &mut Session, row: CommitRow, session: Session) -> Result<Self> {
        let ours = &row;
        claiming.retrying(|connection| async move { ours.ensure_table(&connection).await }).await?;
        let claimed = claiming
            .retrying(|connection| async move { ours.take_over(&connection, &|_| async { Ok(()) }.boxed()).await });
        claimed.await?;
        Ok(Self { session, row })
    }
}

impl Store for Fenced {
    const HOLD: Option<Duration> = Some(Duration::ZERO);

    async fn touch(&mut self) -> Result<()> {
        self.session.retrying(|_| async { Ok(()) }).await
    }

    async fn store(&mut self, call: &StatementCall) -> Result<Outcome> {
        let row = &self.row;
        let stored = self.session.retrying(|connection| async move {
            connection.prepare(&call.statement).await?;
            let (begin, lock) = (connection.begin(), row.settled_marker(&connection));
            let ((), _, outcome) = try_join3(begin, lock, connection.execute(call)).await?;
            connection.end(if matches!(outcome, Outcome::Stored) { "COMMIT" } else { "ROLLBACK" }).await?;
            Ok(outcome)
        });
        stored.await
    }
}
