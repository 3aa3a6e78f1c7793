//! A connection for batch work, as far as PostgreSQL and Redshift are alike.

use std::time::Duration;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::SchemaRef;
use futures::{Stream, StreamExt, stream};
use swiftwater_engine::{Error, Result, RowStream};
use tokio::sync::oneshot;
use tokio_postgres::Client;
use tokio_postgres::error::SqlState;

use crate::OptionReader;
use crate::database::{Column, SessionSettings, read_seconds};
use crate::postgres::server::{Failure, Location, Server};

const BATCH_ROWS: usize = 8192;
/// Ends a batch of wide rows early.
const BATCH_BYTES: usize = 4 << 20;

pub fn read_server(location: Option<Location>, reader: &mut OptionReader) -> Option<Server> {
    let timeout = read_seconds(reader, "connectTimeout").unwrap_or(Some(Duration::from_secs(30)));
    Some(Server::new(location?, timeout.unwrap_or(Duration::from_hours(24)), false))
}

pub fn failed(error: tokio_postgres::Error) -> Error {
    Failure::from(error).error
}

/// Gathers the server's messages in columns.
pub trait RowDecoder<Message>: Send + 'static {
    /// Gives the size of the row, if the message holds one.
    fn push(&mut self, message: Message) -> Result<Option<usize>>;

    fn finish(&mut self) -> Result<Vec<ArrayRef>>;
}

pub struct Link {
    pub client: Client,
    pub settings: SessionSettings,
    _hang_up: oneshot::Sender<()>,
}

impl Link {
    pub async fn open(server: &Server, settings: &SessionSettings) -> Result<Self> {
        let (client, hang_up) = server.connect_bare().await.map_err(|failure| failure.error)?;
        Ok(Self { client, settings: *settings, _hang_up: hang_up })
    }

    pub async fn execute(&self, sql: &str) -> Result<()> {
        let call = self.client.batch_execute(sql);
        // Outside a transaction the server has no deadline of its own.
        let Some(deadline) = self.settings.query_timeout else { return call.await.map_err(failed) };
        tokio::time::timeout(deadline, call).await.map_err(|_| Failure::timed_out(deadline).error)?.map_err(failed)
    }

    /// Settings last only for the transaction, since behind a pooler the session is shared.
    pub async fn begin(&self, sql: &str) -> Result<()> {
        let limit = self.settings.query_timeout.map(|timeout| timeout.as_millis().clamp(1, i32::MAX as u128));
        let limit = limit.map(|millis| format!("; SET LOCAL statement_timeout = {millis}"));
        self.execute(&format!("{sql}{}", limit.unwrap_or_default())).await
    }

    pub async fn begin_write(&self) -> Result<()> {
        let isolation = self.settings.isolation.map(|level| format!(" ISOLATION LEVEL {level}"));
        self.begin(&format!("BEGIN{}", isolation.unwrap_or_default())).await
    }

    /// Runs nothing, and so needs no right to select.
    pub async fn columns(&self, select: &str, map: fn(&tokio_postgres::Column) -> Column) -> Result<Vec<Column>> {
        self.begin("BEGIN").await?;
        let columns = self.client.prepare(select).await.map_err(failed)?.columns().iter().map(map).collect();
        self.execute("ROLLBACK").await.map(|()| columns)
    }

    pub async fn exists(&self, table: &str) -> Result<bool> {
        let Err(error) = self.client.batch_execute(&format!("SELECT 1 FROM {table} WHERE 1 = 0")).await else {
            return Ok(true);
        };
        match error.code() {
            Some(&SqlState::UNDEFINED_TABLE | &SqlState::INVALID_SCHEMA_NAME) => Ok(false),
            Some(&SqlState::INSUFFICIENT_PRIVILEGE) => Ok(true),
            _ => Err(failed(error)),
        }
    }

    /// The socket is read only as fast as batches are taken. The connection closes with the last, and frees its locks.
    pub fn into_rows<Message: Send>(
        self,
        messages: impl Stream<Item = Result<Message, tokio_postgres::Error>> + Send + 'static,
        decoder: impl RowDecoder<Message>,
        schema: SchemaRef,
    ) -> RowStream {
        let most_rows = self.settings.batch_rows.unwrap_or(BATCH_ROWS);
        let reading = (self, Box::pin(messages.fuse()), decoder, schema);
        let batches = stream::try_unfold(reading, move |(link, mut messages, mut decoder, schema)| async move {
            let (mut rows, mut bytes) = (0, 0);
            while rows < most_rows && bytes < BATCH_BYTES {
                let Some(message) = messages.next().await else { break };
                if let Some(size) = decoder.push(message.map_err(failed)?)? {
                    (rows, bytes) = (rows + 1, bytes + size);
                }
            }
            if rows == 0 {
                return Ok(None);
            }
            let batch = RecordBatch::try_new(schema.clone(), decoder.finish()?)?;
            Ok::<_, Error>(Some((batch, (link, messages, decoder, schema))))
        });
        batches.boxed()
    }
}
