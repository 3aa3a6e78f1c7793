//! One connection. Rows travel in the binary protocol, which keeps floats exact and values out of the SQL.

use std::mem;
use std::time::Duration;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use futures::{TryFutureExt, TryStreamExt};
use mysql_async::prelude::Queryable;
use mysql_async::{BinaryProtocol, Conn, QueryResult, Value};
use swiftwater_engine::{Error, Result, RowStream, SaveMode};

use super::dialect::MySqlDialect;
use super::{types, values};
use crate::database::{Column, Connection, Dialect, SessionSettings, TableName};
use crate::rowwise::{Batch, Outlet, Rows, size, stream_of, within};

const NO_SUCH_TABLE: u16 = 1146;
const KEY_WITHOUT_LENGTH: u16 = 1170;
const INSERT_ROWS: usize = 1000;
const MOST_PARAMETERS: usize = u16::MAX as usize;
/// Well under any server's `max_allowed_packet`.
const INSERT_BYTES: usize = 1 << 20;
/// The server keeps `queryTimeout` itself, which also ends the work. Our own clock is for one that has vanished.
const GRACE: Duration = Duration::from_secs(2);

/// Whether it is a view, its engine if that cannot roll back, and another table that refers to it.
const HAZARDS: &str = "SELECT t.TABLE_TYPE = 'VIEW', \
    (SELECT e.ENGINE FROM information_schema.ENGINES e WHERE e.ENGINE = t.ENGINE AND e.TRANSACTIONS = 'NO'), \
    (SELECT MIN(r.TABLE_NAME) FROM information_schema.REFERENTIAL_CONSTRAINTS r \
     WHERE r.UNIQUE_CONSTRAINT_SCHEMA = t.TABLE_SCHEMA AND r.REFERENCED_TABLE_NAME = t.TABLE_NAME \
     AND (r.CONSTRAINT_SCHEMA, r.TABLE_NAME) <> (t.TABLE_SCHEMA, t.TABLE_NAME)) \
    FROM information_schema.TABLES t WHERE t.TABLE_SCHEMA = COALESCE(?, DATABASE()) AND t.TABLE_NAME = ?";

pub(super) struct Session {
    client: Conn,
    limit: Option<Duration>,
    batch_rows: Option<usize>,
}

impl Session {
    pub fn new(client: Conn, settings: &SessionSettings) -> Self {
        Self { client, limit: settings.query_timeout.map(|limit| limit + GRACE), batch_rows: settings.batch_rows }
    }

    async fn send_rows(mut self, select: String, mut batch: Batch, mut outlet: Outlet) -> Result<()> {
        let mut result = within(self.limit, self.client.exec_iter(select, ()).map_err(failure)).await?;
        while within(self.limit, fill(&mut batch, &mut result)).await? {
            batch.send(&mut outlet).await?;
        }
        batch.send(&mut outlet).await
    }

    /// The client keeps the statement prepared for the next rows of the same number.
    async fn insert(&mut self, head: &str, width: usize, parameters: Vec<Value>) -> Result<()> {
        if parameters.is_empty() {
            return Ok(());
        }
        let row = format!("({})", vec!["?"; width].join(","));
        let sql = format!("{head} VALUES {}", vec![row.as_str(); parameters.len() / width].join(","));
        within(self.limit, self.client.exec_drop(sql, parameters).map_err(failure)).await
    }
}

/// Whether more rows may follow.
async fn fill(batch: &mut Batch, result: &mut QueryResult<'_, 'static, BinaryProtocol>) -> Result<bool> {
    while !batch.is_full() {
        let Some(row) = result.next().await.map_err(failure)? else { return Ok(false) };
        batch.push_row((0..row.len()).map(|index| &row[index]), values::scalar)?;
    }
    Ok(true)
}

#[async_trait]
impl Connection for Session {
    async fn execute(&mut self, sql: &str) -> Result<()> {
        within(self.limit, self.client.query_drop(sql).map_err(failure)).await
    }

    async fn columns(&mut self, select: &str) -> Result<Vec<Column>> {
        let statement = within(self.limit, self.client.prep(select).map_err(failure)).await?;
        Ok(statement.columns().iter().map(types::column).collect())
    }

    async fn read(self: Box<Self>, select: String, schema: SchemaRef) -> Result<RowStream> {
        let batch = Batch::new(schema, self.batch_rows)?;
        Ok(stream_of(|outlet| self.send_rows(select, batch, outlet)))
    }

    async fn exists(&mut self, table: &TableName) -> Result<bool> {
        let probe = self.client.query_drop(format!("SELECT 1 FROM {} WHERE 1 = 0", MySqlDialect.table(table)));
        let found = async {
            match probe.await {
                Err(mysql_async::Error::Server(error)) if error.code == NO_SUCH_TABLE => Ok(false),
                other => other.map(|()| true).map_err(failure),
            }
        };
        within(self.limit, found).await
    }

    async fn check_existing(&mut self, table: &TableName, mode: SaveMode, in_place: bool) -> Result<()> {
        let hazards = self.client.exec_first(HAZARDS, (table.qualifiers.last().cloned(), table.name.clone()));
        let hazards: Option<(bool, Option<String>, Option<String>)> =
            within(self.limit, hazards.map_err(failure)).await?;
        match hazards.unwrap_or_default() {
            (true, ..) if mode == SaveMode::Overwrite => {
                Err(Error::external("it is a view, and cannot be overwritten"))
            }
            (_, Some(engine), _) if in_place => {
                Err(Error::external(format!("its engine, {engine}, could not undo a write that fails"))
                    .with_help("change it to InnoDB, or overwrite it without `truncate`"))
            }
            // The foreign key would follow the old table to its new name, or delete rows of its own.
            (.., Some(child)) if mode == SaveMode::Overwrite => {
                Err(Error::external(format!("a foreign key of `{child}` refers to it, so it cannot be overwritten")))
            }
            _ => Ok(()),
        }
    }

    async fn load(&mut self, table: &TableName, schema: &SchemaRef, mut batches: RowStream) -> Result<()> {
        let names: Vec<_> = schema.fields().iter().map(|field| MySqlDialect.quote(field.name())).collect();
        let (head, width) = (format!("INSERT INTO {} ({})", MySqlDialect.table(table), names.join(", ")), names.len());
        let most = self.batch_rows.unwrap_or(INSERT_ROWS).min(MOST_PARAMETERS / width.max(1)) * width;
        let (mut parameters, mut bytes) = (Vec::with_capacity(most), 0);
        while let Some(batch) = batches.try_next().await? {
            let rows = Rows::of(&batch)?;
            for row in 0..batch.num_rows() {
                for value in rows.values(row) {
                    bytes += size(value);
                    parameters.push(value.map_or(Value::NULL, values::parameter));
                }
                if parameters.len() >= most || bytes >= INSERT_BYTES {
                    bytes = 0;
                    self.insert(&head, width, mem::replace(&mut parameters, Vec::with_capacity(most))).await?;
                }
            }
        }
        self.insert(&head, width, parameters).await
    }
}

pub(super) fn failure(error: mysql_async::Error) -> Error {
    match error {
        mysql_async::Error::Server(error) => {
            let failure = Error::external(format!("{} (error {})", error.message, error.code));
            match error.code {
                KEY_WITHOUT_LENGTH => failure.with_help("give it one in `createTableColumnTypes`, as `id VARCHAR(64)`"),
                _ => failure,
            }
        }
        mysql_async::Error::Io(cause) => Error::unavailable(cause),
        other => Error::external(other),
    }
}
