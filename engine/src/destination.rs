//! Where the rows of a batch query go: all of them, or none.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use futures::{StreamExt, stream};
use tokio::sync::Mutex;
use tokio::task::JoinSet;

use crate::{Error, Result, RowStream};

/// What a write does if its table exists. A missing one is created under every mode.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SaveMode {
    #[default]
    ErrorIfExists,
    Append,
    Overwrite,
    Ignore,
}

impl SaveMode {
    /// Whether to write to a table that exists. Fails under [`SaveMode::ErrorIfExists`].
    pub fn writes_to_existing(self, table: impl fmt::Display) -> Result<bool> {
        match self {
            Self::ErrorIfExists => Err(Error::external(format!("{table} already exists"))
                .with_help("set `mode` to `append`, `overwrite` or `ignore`")),
            mode => Ok(mode != Self::Ignore),
        }
    }
}

impl FromStr for SaveMode {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match &*text.trim().to_ascii_lowercase() {
            "error" | "errorifexists" => Ok(Self::ErrorIfExists),
            "append" => Ok(Self::Append),
            "overwrite" => Ok(Self::Overwrite),
            "ignore" => Ok(Self::Ignore),
            _ => Err(Error::invalid(format!("`{text}` is not one of `error`, `append`, `overwrite`, `ignore`"))),
        }
    }
}

#[async_trait]
pub trait Destination: Send + Sync {
    /// A few words for plans and messages. Never a secret.
    fn describe(&self) -> String;

    /// Finds what would stop [`Destination::begin`], and changes nothing.
    async fn check(&self, _schema: &SchemaRef, _mode: SaveMode) -> Result<()> {
        Ok(())
    }

    /// Gives `None` if the table exists and `mode` leaves it alone. The rows may come from that very table, so it
    /// must stay readable and unchanged until the commit.
    async fn begin(&self, schema: &SchemaRef, mode: SaveMode) -> Result<Option<Box<dyn BatchWrite>>>;
}

/// One write. It ends with a commit that succeeds or with an abort, unless the process dies.
#[async_trait]
pub trait BatchWrite: Send + Sync {
    /// How many calls of [`BatchWrite::write`] share the rows.
    fn parallelism(&self) -> usize {
        1
    }

    /// Stores all of `rows` where readers do not see them yet. It is dropped midway if another part fails.
    async fn write(&self, rows: RowStream) -> Result<()>;

    /// Comes once every part is written, and makes the rows visible.
    async fn commit(&self) -> Result<()>;

    /// Comes after any failure, that of the commit too, and discards what was written.
    async fn abort(&self) -> Result<()>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Written {
    Rows(u64),
    /// The table exists, and the mode is [`SaveMode::Ignore`].
    Ignored,
}

/// Writes `rows` and commits them, or aborts.
pub async fn write_rows(to: &dyn Destination, schema: &SchemaRef, mode: SaveMode, rows: RowStream) -> Result<Written> {
    write_rows_until(to, schema, mode, rows, std::future::pending()).await
}

/// The same, but it also aborts if `stop` comes before the commit.
pub async fn write_rows_until(
    to: &dyn Destination,
    schema: &SchemaRef,
    mode: SaveMode,
    rows: RowStream,
    stop: impl Future<Output = ()>,
) -> Result<Written> {
    let Some(write) = to.begin(schema, mode).await? else { return Ok(Written::Ignored) };
    let write = Arc::<dyn BatchWrite>::from(write);
    let written = match write_parts(&write, rows, stop).await {
        Ok(count) => write.commit().await.map(|()| Written::Rows(count)),
        Err(error) => Err(error),
    };
    if written.is_err()
        && let Err(error) = write.abort().await
    {
        tracing::warn!("{}: the failed write was not cleared up: {error}", to.describe());
    }
    written
}

/// The rows, for whichever part asks next.
struct Supply {
    rows: RowStream,
    count: u64,
    /// Kept here so that no writer can commit a part of the rows by overlooking an error.
    end: Option<Result<()>>,
}

impl Supply {
    async fn next(&mut self) -> Option<Result<RecordBatch>> {
        if self.end.is_some() {
            return None;
        }
        let next = self.rows.next().await;
        match &next {
            Some(Ok(batch)) => self.count += batch.num_rows() as u64,
            Some(Err(error)) => self.end = Some(Err(error.clone())),
            None => self.end = Some(Ok(())),
        }
        next
    }
}

/// Lets go of `rows` before it returns, and so of any lock that their reader holds.
async fn write_parts(write: &Arc<dyn BatchWrite>, rows: RowStream, stop: impl Future<Output = ()>) -> Result<u64> {
    let supply = Arc::new(Mutex::new(Supply { rows, count: 0, end: None }));
    let mut parts = JoinSet::new();
    for _ in 0..write.parallelism().max(1) {
        let share = stream::unfold(supply.clone(), |supply| async move {
            let next = supply.lock().await.next().await;
            next.map(|batch| (batch, supply))
        });
        let write = write.clone();
        parts.spawn(async move { write.write(share.fuse().boxed()).await });
    }
    let all = async {
        while let Some(part) = parts.join_next().await {
            part.map_err(Error::from_task)??;
        }
        Ok(())
    };
    let outcome = tokio::select! {
        outcome = all => outcome,
        () = stop => Err(Error::external("stopped before the commit, so nothing was written")),
    };
    parts.shutdown().await;
    let mut supply = supply.lock().await;
    supply.rows = stream::empty().boxed();
    match supply.end.take() {
        Some(end) => end.and(outcome).map(|()| supply.count),
        None => outcome.and(Err(Error::internal("the writer returned before the last row"))),
    }
}
