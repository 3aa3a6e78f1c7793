//! Each write is a transaction of its own, visible at once.

use std::sync::Arc;
use std::time::Duration;

use futures::future::try_join;
use swiftwater_engine::Result;
use tokio::sync::Mutex;

use super::Store;
use crate::postgres::server::{Attempt, Connection, Outcome, Session, StatementCall};

/// `tasksPerConnection` writers take turns on the session.
pub struct AtLeastOnce(pub Arc<Mutex<Session>>);

impl Store for AtLeastOnce {
    const HOLD: Option<Duration> = Some(Duration::ZERO);

    async fn touch(&mut self) -> Result<()> {
        self.0.lock().await.retrying(|_| async { Ok(()) }).await
    }

    async fn store(&mut self, call: &StatementCall) -> Result<Outcome> {
        self.0.lock().await.retrying(|connection| async move { store(&connection, call).await }).await
    }
}

async fn store(connection: &Connection, call: &StatementCall) -> Attempt<Outcome> {
    if !connection.is_pooled() {
        connection.prepare(&call.statement).await?;
        return connection.execute(call).await;
    }
    // Behind a pooler we cannot end a statement that we gave up on, so it must be unable to commit by itself.
    let ((), outcome) = try_join(connection.begin(), connection.execute(call)).await?;
    connection.end(if matches!(outcome, Outcome::Stored) { "COMMIT" } else { "ROLLBACK" }).await?;
    Ok(outcome)
}
