//! Amazon Redshift. It speaks Postgres' protocol, but has no `COPY` over the connection and shares no snapshots. So
//! rows are read as text, and written in `INSERT`s of many rows.

mod dialect;
mod inserts;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, SchemaRef};
use async_trait::async_trait;
use dialect::RedshiftDialect;
use futures::TryStreamExt;
use postgres_protocol::escape::escape_literal;
use swiftwater_engine::{Error, Result, RowStream, SaveMode};
use tokio_postgres::SimpleQueryMessage;
use tokio_postgres::types::Type;

use super::batch::{Link, RowDecoder, failed, read_server, replace};
use super::changes::ColumnBuilder;
use super::changes::catalog::SqlType;
use super::server::{Address, Location, Server};
use crate::OptionReader;
use crate::database::{Column, Comparable, Connection, Dialect, Driver, SessionSettings, TableName, database_format};
use crate::formats::type_name;

/// Makes the text of each value exact, and of a known form.
const BEGIN_READ: &str =
    "BEGIN READ ONLY; SET LOCAL datestyle = 'ISO'; SET LOCAL timezone = 'UTC'; SET LOCAL extra_float_digits = 2";

database_format!(
    /// A table in Amazon Redshift.
    Redshift,
    RedshiftDriver::read
);

impl Redshift {
    /// `redshift://user:password@host:port/database`, with or without `jdbc:` in front.
    pub fn url(url: impl ToString) -> Self {
        Self::new().option("url", url)
    }
}

struct RedshiftDriver {
    server: Server,
    dialect: RedshiftDialect,
}

impl RedshiftDriver {
    fn read(reader: &mut OptionReader) -> Option<Self> {
        for name in ["tempdir", "tempformat", "aws_iam_role", "forward_spark_s3_credentials"] {
            reader.refuse(name, "is not needed: rows travel over the connection, and not through S3");
        }
        // The `PG*` variables are another server's, so they give nothing here but the port's default.
        let address = Address::read(reader, &|variable| (variable == "PGPORT").then(|| "5439".to_owned()));
        let dialect = RedshiftDialect::read(reader);
        Some(Self { server: read_server(address.map(Location::Fixed), reader)?, dialect })
    }
}

#[async_trait]
impl Driver for RedshiftDriver {
    fn describe(&self) -> String {
        self.server.describe()
    }

    fn dialect(&self) -> &dyn Dialect {
        &self.dialect
    }

    async fn connect(&self, settings: &SessionSettings) -> Result<Box<dyn Connection>> {
        Ok(Box::new(RedshiftConnection(Link::open(&self.server, settings).await?)))
    }
}

struct RedshiftConnection(Link);

#[async_trait]
impl Connection for RedshiftConnection {
    async fn execute(&mut self, sql: &str) -> Result<()> {
        self.0.execute(sql).await
    }

    async fn columns(&mut self, select: &str) -> Result<Vec<Column>> {
        self.0.columns(select, column).await
    }

    async fn read(self: Box<Self>, select: String, schema: SchemaRef) -> Result<RowStream> {
        let columns = schema.fields().iter().map(|field| ColumnBuilder::new(field.data_type()));
        let decoder = TextDecoder { columns: columns.collect::<Result<_>>()?, schema: schema.clone() };
        self.0.begin(BEGIN_READ).await?;
        let messages = self.0.client.simple_query_raw(&select).await.map_err(failed)?;
        Ok(self.0.into_rows(messages, decoder, schema))
    }

    async fn exists(&mut self, table: &TableName) -> Result<bool> {
        self.0.exists(&RedshiftDialect::default().table(table)).await
    }

    async fn check_existing(&mut self, table: &TableName, _: SaveMode, in_place: bool) -> Result<()> {
        if in_place {
            return Ok(());
        }
        replace::check(&self.0, table, &[replace::DEPENDENTS]).await?;
        // Dropping a table detaches its policies without a word.
        let TableName { qualifiers, name } = self.full_name(table).await?;
        let guarded = format!(
            "SELECT 1 FROM svv_rls_relation \
             WHERE datname = current_database() AND relschema = {} AND relname = {} AND is_rls_on = 't'",
            escape_literal(&qualifiers.concat()),
            escape_literal(&name)
        );
        let found = self.0.client.query_typed(&guarded, &[]).await.map_err(failed)?;
        if found.is_empty() { Ok(()) } else { Err(replace::refusal("it would lose its row-level security")) }
    }

    async fn full_name(&mut self, table: &TableName) -> Result<TableName> {
        replace::full_name(&self.0, table).await
    }

    async fn load(&mut self, table: &TableName, schema: &SchemaRef, mut rows: RowStream) -> Result<()> {
        let dialect = RedshiftDialect::default();
        let names = schema.fields().iter().map(|field| dialect.quote(field.name())).collect::<Vec<_>>();
        let head = format!("INSERT INTO {} ({}) VALUES ", dialect.table(table), names.join(", "));
        while let Some(batch) = rows.try_next().await? {
            for statement in inserts::statements(&head, &batch, self.0.settings.batch_rows)? {
                self.0.execute(&statement).await?;
            }
        }
        Ok(())
    }

    async fn begin(&mut self) -> Result<()> {
        self.0.begin_write().await
    }
}

fn column(described: &tokio_postgres::Column) -> Column {
    let of = described.type_();
    let data_type = match of.name() {
        "varbyte" => DataType::Binary,
        _ => SqlType(of.oid(), described.type_modifier()).data_type(),
    };
    let comparable = match data_type {
        DataType::Utf8 if matches!(*of, Type::VARCHAR | Type::BPCHAR | Type::TEXT) => Comparable::Equality,
        DataType::Utf8 | DataType::Binary | DataType::Float32 | DataType::Float64 => Comparable::Nulls,
        _ => Comparable::Order,
    };
    Column::new(&RedshiftDialect::default(), described.name(), data_type, comparable)
}

struct TextDecoder {
    schema: SchemaRef,
    columns: Vec<ColumnBuilder>,
}

impl RowDecoder<SimpleQueryMessage> for TextDecoder {
    fn push(&mut self, message: SimpleQueryMessage) -> Result<Option<usize>> {
        let SimpleQueryMessage::Row(row) = message else { return Ok(None) };
        let mut size = 0;
        for (index, (column, field)) in self.columns.iter_mut().zip(self.schema.fields()).enumerate() {
            let text = row.try_get(index).map_err(failed)?;
            size += text.map_or(0, str::len);
            if column.push(text.map(str::as_bytes)) {
                let (name, read_as) = (field.name(), type_name(field.data_type()));
                return Err(Error::external(format!("column `{name}` has a value that {read_as} cannot hold"))
                    .with_help("cast it to VARCHAR in a `query`"));
            }
        }
        Ok(Some(size))
    }

    fn finish(&mut self) -> Result<Vec<ArrayRef>> {
        self.columns.iter_mut().map(ColumnBuilder::finish).collect()
    }
}
