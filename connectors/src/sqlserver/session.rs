//! One connection.
//!
//! A bulk load must send each value in its column's own type, and skips constraints and triggers. So rows are loaded
//! into a temporary table of our types, and the server moves them on with an ordinary `INSERT`.

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use futures::TryStreamExt;
use swiftwater_engine::{Error, Result, RowStream};
use tiberius::{ColumnData, Query, Row, TokenRow};
use tokio::net::TcpStream;
use tokio_util::compat::Compat;

use super::dialect::{Edition, string};
use super::{types, values};
use crate::database::{Column, Connection, Dialect, TableName};
use crate::formats::cells::in_column;
use crate::rowwise::{Batch, Outlet, Rows, size, stream_of};

pub(super) type Client = tiberius::Client<Compat<TcpStream>>;

const TEMPORARY: &str = "#swiftwater_rows";
/// The client's bulk load refuses a value of more than 65,535 bytes, and text travels in UTF-16.
const LONGEST_IN_BULK: usize = u16::MAX as usize / 2;

pub(super) struct Session {
    client: Client,
    edition: Edition,
    batch_rows: Option<usize>,
    /// A transaction starts with its first statement, since Synapse creates no temporary table within one.
    must_begin: bool,
}

impl Session {
    pub fn new(client: Client, edition: Edition, batch_rows: Option<usize>) -> Self {
        Self { client, edition, batch_rows, must_begin: false }
    }

    async fn rows(&mut self, sql: &str) -> Result<Vec<Row>> {
        self.client.simple_query(sql).await.map_err(failure)?.into_first_result().await.map_err(failure)
    }

    async fn send_rows(mut self, select: String, mut batch: Batch, mut outlet: Outlet) -> Result<()> {
        let mut rows = self.client.simple_query(select).await.map_err(failure)?.into_row_stream();
        while let Some(row) = rows.try_next().await.map_err(failure)? {
            batch.push_row(row.cells().map(|(_, value)| value), values::scalar)?;
            if batch.is_full() {
                batch.send(&mut outlet).await?;
            }
        }
        batch.send(&mut outlet).await
    }

    async fn bulk_load(&mut self, batch: &RecordBatch, nulls: &[ColumnData<'static>]) -> Result<()> {
        let (rows, mut long_rows) = (Rows::of(batch)?, Vec::new());
        let mut request = self.client.bulk_insert(TEMPORARY).await.map_err(failure)?;
        for row in 0..batch.num_rows() {
            let (mut cells, mut is_long) = (TokenRow::with_capacity(nulls.len()), false);
            for (value, null) in rows.values(row).zip(nulls) {
                is_long |= size(value) > LONGEST_IN_BULK;
                cells.push(value.map_or_else(|| null.clone(), values::cell));
            }
            match is_long {
                true => long_rows.push(cells),
                false => request.send(cells).await.map_err(failure)?,
            }
        }
        request.finalize().await.map_err(failure)?;
        for cells in long_rows {
            let places: Vec<_> = (1..=cells.len()).map(|number| format!("@P{number}")).collect();
            let mut insert = Query::new(format!("INSERT INTO {TEMPORARY} VALUES ({})", places.join(", ")));
            cells.into_iter().for_each(|cell| insert.bind(cell));
            insert.execute(&mut self.client).await.map_err(failure)?;
        }
        Ok(())
    }
}

#[async_trait]
impl Connection for Session {
    async fn execute(&mut self, sql: &str) -> Result<()> {
        if std::mem::take(&mut self.must_begin) {
            self.rows("BEGIN TRANSACTION").await?;
        }
        self.rows(sql).await.map(drop)
    }

    async fn columns(&mut self, select: &str) -> Result<Vec<Column>> {
        let described = self.rows(&format!("EXEC sp_describe_first_result_set @tsql = {}", string(select))).await?;
        let column = |row: &Row| {
            let text = |name: &str| row.try_get::<&str, _>(name).map(Option::unwrap_or_default).map_err(failure);
            Ok(types::column(text("name")?, text("system_type_name")?))
        };
        described.iter().map(column).collect()
    }

    async fn read(self: Box<Self>, select: String, schema: SchemaRef) -> Result<RowStream> {
        let batch = Batch::new(schema, self.batch_rows)?;
        Ok(stream_of(|outlet| self.send_rows(select, batch, outlet)))
    }

    async fn exists(&mut self, table: &TableName) -> Result<bool> {
        let probe = format!("SELECT 1 WHERE OBJECT_ID({}) IS NOT NULL", string(&self.edition.table(table)));
        Ok(!self.rows(&probe).await?.is_empty())
    }

    /// A bare name is also looked up in `dbo`, but a new table of that name would be in the user's own schema.
    async fn full_name(&mut self, table: &TableName) -> Result<TableName> {
        let mut full = table.clone();
        if table.qualifiers.is_empty() {
            let select = format!("SELECT OBJECT_SCHEMA_NAME(OBJECT_ID({}))", string(&self.edition.table(table)));
            for row in self.rows(&select).await? {
                full.qualifiers.extend(row.try_get::<&str, _>(0).map_err(failure)?.map(str::to_owned));
            }
        }
        Ok(full)
    }

    async fn load(&mut self, table: &TableName, schema: &SchemaRef, mut batches: RowStream) -> Result<()> {
        let (mut names, mut definitions, mut nulls) = (Vec::new(), Vec::new(), Vec::new());
        for field in schema.fields() {
            let (name, sent) = (self.edition.quote(field.name()), values::sent_as(field.data_type()));
            let (column_type, null) = sent.map_err(in_column(field.name()))?;
            definitions.push(format!("{name} {column_type} NULL"));
            names.push(name);
            nulls.push(null);
        }
        let temporary = TableName { qualifiers: Vec::new(), name: TEMPORARY.to_owned() };
        let options = if self.edition == Edition::Synapse { types::HEAP } else { "" };
        self.rows(&self.edition.create(&temporary, &definitions.join(", "), options)).await?;
        while let Some(batch) = batches.try_next().await? {
            self.bulk_load(&batch, &nulls).await?;
        }
        self.execute(&self.edition.insert_from(&temporary, table, &names.join(", "))).await
    }

    async fn begin(&mut self) -> Result<()> {
        self.must_begin = true;
        Ok(())
    }
}

pub(super) fn failure(error: tiberius::error::Error) -> Error {
    use tiberius::error::{Error as Cause, IoErrorKind};
    match error {
        Cause::Server(error) => Error::external(format!("{} (error {})", error.message(), error.code())),
        Cause::Tls(message) | Cause::Io { kind: IoErrorKind::InvalidData, message } => Error::external(message)
            .with_help("see the options `sslrootcert`, `hostNameInCertificate` and `trustServerCertificate`"),
        Cause::Io { message, .. } => Error::unavailable(message),
        other => Error::external(other),
    }
}
