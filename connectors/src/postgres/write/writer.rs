//! A writer's loop, and the search for the rows that Postgres refuses.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use fail::fail_point;
use swiftwater_engine::{Result, SinkQueue, Writer};
use tokio::time::timeout;

use super::Store;
use super::backlog::{Backlog, Step, Write};
use super::encoder::Encoder;
use crate::postgres::server::{Outcome, StatementCall};
use crate::postgres::settings::Settings;

pub struct TableWriter<S> {
    store: S,
    encoder: Arc<Encoder>,
    batch_size: usize,
    hold: Option<Duration>,
}

impl<S: Store> TableWriter<S> {
    pub fn boxed(store: S, encoder: Arc<Encoder>, settings: &Settings) -> Box<dyn Writer> {
        Box::new(Self { store, encoder, batch_size: settings.batch_size, hold: settings.batch_interval.or(S::HOLD) })
    }

    /// Halves a refused range of rows until the bad ones stand alone. The halves keep their order of arrival and are
    /// encoded afresh, so when a key's last row is refused, the one before it is stored.
    async fn write(&mut self, Write { batch, call, receipt }: Write) -> Result<()> {
        let (mut rows, mut call, mut later) = (0..batch.len(), call, Vec::new());
        loop {
            match self.offer(call).await? {
                Outcome::Stored => {}
                Outcome::Refused(reason) if rows.len() == 1 => receipt.reject(rows.start, &reason)?,
                Outcome::Refused(_) => {
                    let middle = rows.start.midpoint(rows.end);
                    later.extend([middle..rows.end, rows.start..middle]);
                }
            }
            let Some(next) = later.pop() else { break };
            call = self.encoder.encode(&batch.slice(next.start, next.len()));
            rows = next;
        }
        fail_point!("postgres.rows_written");
        receipt.confirm();
        Ok(())
    }

    async fn offer(&mut self, call: Result<StatementCall>) -> Result<Outcome> {
        match call {
            Ok(call) => self.store.store(&call).await,
            Err(unsendable) => Ok(Outcome::Refused(unsendable.message().to_owned())),
        }
    }
}

#[async_trait(?Send)]
impl<S: Store> Writer for TableWriter<S> {
    async fn run(mut self: Box<Self>, queue: SinkQueue) -> Result<Infallible> {
        let mut backlog = Backlog::new(queue, self.encoder.clone(), self.batch_size, self.hold);
        self.store.touch().await?;
        loop {
            let step = match self.store.touch_within() {
                Some(limit) => timeout(limit, backlog.next()).await.ok(),
                None => Some(backlog.next().await),
            };
            match step.transpose()? {
                Some(Step::Write(write)) => tokio::select! {
                    biased;
                    written = self.write(write) => written?,
                    never = backlog.read_ahead() => match never {},
                },
                Some(Step::Commit(commit)) => {
                    self.store.commit(commit.marker()).await?;
                    commit.confirm();
                }
                None => self.store.touch().await?,
            }
        }
    }
}
