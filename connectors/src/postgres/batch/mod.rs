//! Batch reads and writes of PostgreSQL, by binary `COPY` in both directions.
//!
//! `types` says what each column is read as, and `decode` fills Arrow columns from the server's bytes. `load` goes
//! the other way.

mod decode;
mod dialect;
mod link;
mod load;
pub(super) mod replace;
mod types;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use dialect::PostgresDialect;
pub(super) use link::{Link, RowDecoder, failed, read_server};
use postgres_protocol::escape::escape_literal;
use swiftwater_engine::{Error, Result, RowStream, SaveMode};

use super::server::Server;
use super::settings::read_location;
use super::table::check_length;
use crate::database::{Column, Connection, Dialect, Driver, SessionSettings, TableName};
use crate::{OptionReader, Options};

/// Every read starts so. The session waits while its rows are used, or while it holds a snapshot for others.
const BEGIN_READ: &str =
    "BEGIN ISOLATION LEVEL READ COMMITTED READ ONLY; SET LOCAL idle_in_transaction_session_timeout = 0";

pub(super) struct PostgresDriver(Server);

impl PostgresDriver {
    pub fn read(options: &Options, reader: &mut OptionReader) -> Option<Self> {
        reader
            .refuse("table", "is for sinks; name the database with `url` or `endpoint`, and the table with `dbtable`");
        let location = read_location(options, reader);
        read_server(location, reader).map(Self)
    }
}

#[async_trait]
impl Driver for PostgresDriver {
    fn describe(&self) -> String {
        self.0.describe()
    }

    fn dialect(&self) -> &dyn Dialect {
        &PostgresDialect
    }

    async fn connect(&self, settings: &SessionSettings) -> Result<Box<dyn Connection>> {
        Ok(Box::new(PostgresConnection { link: Link::open(&self.0, settings).await?, has_snapshot: false }))
    }
}

struct PostgresConnection {
    link: Link,
    has_snapshot: bool,
}

#[async_trait]
impl Connection for PostgresConnection {
    async fn execute(&mut self, sql: &str) -> Result<()> {
        self.link.execute(sql).await
    }

    async fn columns(&mut self, select: &str) -> Result<Vec<Column>> {
        self.link.columns(select, types::column).await
    }

    async fn read(self: Box<Self>, select: String, schema: SchemaRef) -> Result<RowStream> {
        let Self { link, has_snapshot } = *self;
        if !has_snapshot {
            link.begin(BEGIN_READ).await?;
        }
        // This also locks the tables. `COPY` takes its snapshot before its locks, and so would find a table empty
        // if it had to wait for an overwrite of it.
        let described = link.client.prepare(&select).await.map_err(failed)?;
        for (column, field) in described.columns().iter().zip(schema.fields()) {
            if types::binary_type(column.type_(), column.type_modifier()).as_ref() != Some(field.data_type()) {
                return Err(Error::external(format!("column `{}` has changed to {}", field.name(), column.type_())));
            }
        }
        let messages = link.client.copy_out(&format!("COPY ({select}) TO STDOUT (FORMAT binary)")).await;
        Ok(link.into_rows(messages.map_err(failed)?, decode::CopyDecoder::new(schema.clone())?, schema))
    }

    /// The tables stay locked, since a snapshot does not protect a reader from `TRUNCATE` or `DROP`.
    async fn share_snapshot(&mut self, select: &str) -> Result<Option<String>> {
        self.link.begin(BEGIN_READ).await?;
        self.link.execute(select).await?;
        let exported = self.link.client.query_typed_one("SELECT pg_export_snapshot()", &[]).await;
        exported.and_then(|row| row.try_get(0)).map_err(failed)
    }

    /// A `DROP` that waits for the snapshot's holder makes this session wait too, which the server does not see as
    /// a deadlock. Hence the timeout.
    async fn join_snapshot(&mut self, snapshot: &str) -> Result<()> {
        self.has_snapshot = true;
        let begin = format!(
            "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET TRANSACTION SNAPSHOT {}; \
             SET LOCAL lock_timeout = '30s'; SET LOCAL idle_in_transaction_session_timeout = 0",
            escape_literal(snapshot)
        );
        self.link.begin(&begin).await
    }

    async fn exists(&mut self, table: &TableName) -> Result<bool> {
        table.parts().try_for_each(check_length)?;
        self.link.exists(&PostgresDialect.table(table)).await
    }

    async fn check_existing(&mut self, table: &TableName, _: SaveMode, in_place: bool) -> Result<()> {
        if in_place { Ok(()) } else { replace::check(&self.link, table, &[replace::DEPENDENTS, replace::LOSSES]).await }
    }

    async fn full_name(&mut self, table: &TableName) -> Result<TableName> {
        replace::full_name(&self.link, table).await
    }

    async fn load(&mut self, table: &TableName, schema: &SchemaRef, rows: RowStream) -> Result<()> {
        load::load(&self.link, &PostgresDialect.table(table), schema, rows).await
    }

    async fn begin(&mut self) -> Result<()> {
        self.link.begin_write().await
    }
}
