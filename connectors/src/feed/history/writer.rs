//! Finds a history its name, and works on it in another thread, so that encoding overlaps reading.

use std::sync::Arc;

use arrow::array::RecordBatch;
use parking_lot::Mutex;
use swiftwater_engine::{Error, Result};
use tokio::task::JoinHandle;

use super::History;
use super::columns::numbered;
use crate::delta::off_the_runtime;
use crate::feed::{SchemaFeed, registry};
use crate::postgres::changes::Control;
use crate::postgres::changes::catalog::Description;

pub struct Writer {
    history: Arc<Mutex<History>>,
    writing: Option<JoinHandle<Result<()>>>,
}

impl Writer {
    /// `None` if another table has that name.
    pub(in crate::feed) async fn open(feed: &SchemaFeed, name: &str, oid: u32) -> Result<Option<Self>> {
        let (place, owner, slot) = (feed.destination.join(name), owner(feed, oid), feed.slot.clone());
        let history = off_the_runtime(move || History::open(place, owner, slot)).await?;
        Ok(history.map(|history| Self { history: Arc::new(Mutex::new(history)), writing: None }))
    }

    /// Takes the name that the table already has, or else the first that is free.
    pub(in crate::feed) async fn claim(
        control: &mut Control,
        feed: &SchemaFeed,
        table: &Description,
        known: Option<String>,
    ) -> Result<(String, Self)> {
        let plain = table.name.replace(|letter: char| !letter.is_alphanumeric(), "_");
        for name in known.into_iter().chain(numbered(format!("lb_{plain}_history"))) {
            if registry::reserve(control, feed, &name, &owner(feed, table.oid)).await?
                && let Some(writer) = Self::open(feed, &name, table.oid).await?
            {
                return Ok((name, writer));
            }
        }
        unreachable!("the names have no end")
    }

    /// Waits only for the batch before.
    pub async fn write(&mut self, rows: RecordBatch) -> Result<()> {
        let history = self.when_free().await?;
        self.writing = Some(tokio::spawn(off_the_runtime(move || history.lock().write(&rows))));
        Ok(())
    }

    pub async fn call<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&mut History) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let history = self.when_free().await?;
        off_the_runtime(move || work(&mut history.lock())).await
    }

    async fn when_free(&mut self) -> Result<Arc<Mutex<History>>> {
        if let Some(writing) = self.writing.take() {
            writing.await.map_err(Error::internal)??;
        }
        Ok(self.history.clone())
    }
}

fn owner(feed: &SchemaFeed, oid: u32) -> String {
    format!("{}/{oid}", feed.id)
}
