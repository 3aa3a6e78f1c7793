//! One connection. Every call into a driver blocks, so each runs on a thread of its own.

use std::sync::Arc;
use std::time::Duration;

use adbc_core::error::Status;
use adbc_core::options::{InfoCode, IngestMode, OptionConnection, OptionStatement, OptionValue};
use adbc_core::{Connection as _, Optionable, Statement};
use adbc_driver_manager::{ManagedConnection, ManagedStatement};
use arrow::array::{AsArray, RecordBatch, RecordBatchIterator, RecordBatchReader};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use swiftwater_engine::{Error, Result, RowStream};
use tokio::sync::mpsc;

use super::driver::{Setup, Transactions};
use crate::database::{Column, Comparable, Connection, TableName, conform};
use crate::formats::cells::plain_type;
use crate::formats::{timestamp_type, type_name};

type Answer<T> = adbc_core::error::Result<T>;

pub(super) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(Error::internal)
}

pub(super) struct Session {
    connection: ManagedConnection,
    setup: Arc<Setup>,
    timeout: Option<Duration>,
    /// The statements of a transaction. They wait for the commit, so that a load needs no transaction.
    pending: Option<Vec<String>>,
}

/// A result is valid only while its statement lives, so it is dropped first.
struct Cursor {
    batches: Box<dyn RecordBatchReader + Send>,
    statement: ManagedStatement,
}

impl Session {
    pub fn new(connection: ManagedConnection, setup: Arc<Setup>, timeout: Option<Duration>) -> Self {
        Self { connection, setup, timeout, pending: None }
    }

    /// The name of the database system, if the driver tells it.
    pub async fn vendor(&self) -> Result<Option<String>> {
        let connection = self.connection.clone();
        blocking(move || {
            let info = connection.get_info(Some([InfoCode::VendorName].into())).ok()?.next()?.ok()?;
            let values = info.column_by_name("info_value")?.as_union_opt()?;
            values.child(0).as_string_opt::<i32>()?.iter().next()?.map(str::to_owned)
        })
        .await
    }

    fn checked<T>(&self, answer: Answer<T>) -> Result<T> {
        answer.map_err(|error| self.setup.secrets.failure(error))
    }

    fn statement(&mut self, sql: &str, options: &[(String, String)]) -> Answer<ManagedStatement> {
        let mut statement = self.connection.new_statement()?;
        for (name, value) in options {
            statement.set_option(name.as_str().into(), value.as_str().into())?;
        }
        statement.set_sql_query(sql).map(|()| statement)
    }

    /// At the deadline the driver is asked to cancel. Its answer is still awaited, since the work may have been done.
    async fn run<T: Send + 'static>(
        &self,
        mut statement: ManagedStatement,
        work: impl FnOnce(&mut ManagedStatement) -> Answer<T> + Send + 'static,
    ) -> Result<Answer<T>> {
        let cancel = statement.get_cancel_handle();
        let mut answer = std::pin::pin!(blocking(move || work(&mut statement)));
        let Some(limit) = self.timeout else { return answer.await };
        if let Ok(answer) = tokio::time::timeout(limit, &mut answer).await {
            return answer;
        }
        if let Err(error) = self.checked(blocking(move || cancel.try_cancel()).await?) {
            tracing::warn!("a statement has passed `queryTimeout`, and the driver cannot cancel it: {error}");
        }
        answer.await
    }

    pub async fn update(&mut self, sql: &str) -> Result<()> {
        let statement = self.statement(sql, &[]);
        let answer = self.run(self.checked(statement)?, |statement| statement.execute_update()).await?;
        self.checked(answer).map(drop)
    }

    async fn query<T: Send + 'static>(
        &mut self,
        select: &str,
        work: fn(&mut ManagedStatement) -> Answer<T>,
    ) -> Result<Answer<T>> {
        let statement = self.statement(select, &self.setup.clone().query_options);
        self.run(self.checked(statement)?, work).await
    }

    async fn control(&mut self, call: fn(&mut ManagedConnection) -> Answer<()>) -> Result<()> {
        let mut connection = self.connection.clone();
        self.checked(blocking(move || call(&mut connection)).await?)
    }

    pub async fn update_all(&mut self, statements: &[impl AsRef<str>]) -> Result<()> {
        for sql in statements {
            self.update(sql.as_ref()).await?;
        }
        Ok(())
    }

    async fn stored_schema(&mut self, select: &str) -> Result<SchemaRef> {
        let answer = match self.query(select, |statement| statement.execute_schema().map(Arc::new)).await? {
            Err(error) if error.status == Status::NotImplemented => {
                let select = self.setup.system.sample(select).to_owned();
                self.query(&select, |statement| Ok(statement.execute()?.schema())).await?
            }
            answer => answer,
        };
        self.checked(answer)
    }

    async fn next_batch(self, mut cursor: Cursor) -> Result<Option<(RecordBatch, (Self, Cursor))>> {
        let next = self.run(cursor.statement.clone(), move |_| Ok((cursor.batches.next().transpose()?, cursor)));
        let (batch, cursor) = self.checked(next.await?)?;
        Ok(batch.map(|batch| (batch, (self, cursor))))
    }

    fn ingestion(&mut self, table: &TableName, qualifiers: &[String]) -> Answer<ManagedStatement> {
        let mut statement = self.connection.new_statement()?;
        let places = [OptionStatement::TargetTable, OptionStatement::TargetDbSchema, OptionStatement::TargetCatalog];
        for (place, name) in places.into_iter().zip([&table.name].into_iter().chain(qualifiers.iter().rev())) {
            statement.set_option(place, name.as_str().into())?;
        }
        statement.set_option(OptionStatement::IngestMode, IngestMode::Create.into()).map(|()| statement)
    }
}

#[async_trait]
impl Connection for Session {
    async fn execute(&mut self, sql: &str) -> Result<()> {
        let Some(pending) = &mut self.pending else { return self.update(sql).await };
        pending.push(sql.trim_end_matches(|last: char| last == ';' || last.is_whitespace()).to_owned());
        Ok(())
    }

    async fn columns(&mut self, select: &str) -> Result<Vec<Column>> {
        let (stored, system) = (self.stored_schema(select).await?, &*self.setup.system);
        let column = |field: &Arc<Field>| {
            let comparable = match field.data_type() {
                integer if integer.is_integer() => Comparable::Order,
                // A server may take a row of NULLs, or an empty array, for NULL.
                nested if nested.is_nested() => Comparable::Never,
                _ => Comparable::Nulls,
            };
            let mut column = Column::new(system, field.name(), usual_type(field.data_type()), comparable);
            system.refine(&mut column, field);
            column
        };
        Ok(stored.fields().iter().map(column).collect())
    }

    async fn read(mut self: Box<Self>, select: String, schema: SchemaRef) -> Result<RowStream> {
        let open = |statement: &mut ManagedStatement| {
            Ok(Cursor { batches: statement.execute()?, statement: statement.clone() })
        };
        let cursor = self.query(&select, open).await?;
        let cursor = self.checked(cursor)?;
        let batches = stream::try_unfold((*self, cursor), |(session, cursor)| session.next_batch(cursor));
        Ok(batches.map(move |batch| check_integers(batch?, &schema)).boxed())
    }

    /// Drivers do not agree on how they report a missing table. If one is wrongly taken for missing, the write fails
    /// when it gives that name to its own.
    async fn exists(&mut self, table: &TableName) -> Result<bool> {
        use Status::{Cancelled, IO, Timeout, Unauthenticated, Unauthorized};
        let probe = format!("SELECT 1 FROM {} WHERE 1 = 0", self.setup.system.table(table));
        let drain =
            |statement: &mut ManagedStatement| Ok(statement.execute()?.try_for_each(|batch| batch.map(drop))?);
        match self.query(&probe, drain).await? {
            Err(error) if !matches!(error.status, Cancelled | IO | Timeout | Unauthenticated | Unauthorized) => {
                Ok(false)
            }
            answer => self.checked(answer).map(|()| true),
        }
    }

    async fn load(&mut self, table: &TableName, schema: &SchemaRef, mut rows: RowStream) -> Result<()> {
        let enter = self.setup.system.enter_schema(table);
        self.update_all(enter.as_slice()).await?;
        let statement = self.ingestion(table, if enter.is_some() { &[] } else { &table.qualifiers });
        let mut statement = self.checked(statement)?;
        let fields = schema.fields().iter().map(|field| Field::new(field.name(), usual_type(field.data_type()), true));
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        let (sender, mut receiver) = mpsc::channel(1);
        let next = move || receiver.blocking_recv().map(Ok);
        let batches = RecordBatchIterator::new(std::iter::from_fn(next), schema.clone());
        let ingest =
            blocking(move || statement.bind_stream(Box::new(batches)).and_then(|()| statement.execute_update()));
        // After a failure here the driver sees an ordinary end, but its table is never published.
        let supply = async move {
            while let Some(batch) = rows.try_next().await? {
                if sender.send(conform(&batch, &schema)?).await.is_err() {
                    return Ok(false);
                }
            }
            drop(rows);
            Ok::<_, Error>(true)
        };
        let (supplied, ingested) = tokio::join!(supply, ingest);
        let is_whole = supplied?;
        self.checked(ingested?)?;
        is_whole.then_some(()).ok_or_else(|| Error::external("the driver stopped before the last row"))
    }

    async fn begin(&mut self) -> Result<()> {
        self.pending = Some(Vec::new());
        Ok(())
    }

    async fn commit(&mut self) -> Result<()> {
        let Some(statements) = self.pending.take().filter(|statements| !statements.is_empty()) else { return Ok(()) };
        let in_transaction = || [&["BEGIN TRANSACTION".to_owned()], &statements[..], &["COMMIT".to_owned()]].concat();
        match self.setup.system.transactions() {
            Transactions::Sql => self.update_all(&in_transaction()).await,
            // A statement may end in a comment.
            Transactions::Script => self.update(&in_transaction().join("\n;")).await,
            Transactions::Driver => {
                self.control(|connection| connection.set_option(OptionConnection::AutoCommit, false.into())).await?;
                self.update_all(&statements).await?;
                self.control(|connection| {
                    connection.commit()?;
                    connection.set_option(OptionConnection::AutoCommit, OptionValue::from(true))
                })
                .await
            }
        }
    }
}

/// One type for each kind of value, which the engine and every driver know.
fn usual_type(data_type: &DataType) -> DataType {
    match data_type {
        DataType::Timestamp(_, Some(_)) => timestamp_type(),
        DataType::Dictionary(_, values) => usual_type(values),
        DataType::Null => DataType::Utf8,
        number if number.is_signed_integer() || number.is_floating() => number.clone(),
        other => plain_type(other),
    }
}

/// In SQLite a column's later values need not be of the first ones' type, and a cast would cut them to integers.
fn check_integers(batch: RecordBatch, schema: &Schema) -> Result<RecordBatch> {
    for (column, field) in batch.columns().iter().zip(schema.fields()) {
        let found = column.data_type();
        if field.data_type().is_integer() && (found.is_floating() || *found == DataType::Utf8) {
            let problem = format!("column `{}` began with integers, but also holds {}", field.name(), type_name(found));
            return Err(Error::external(problem).with_help("`customSchema` reads it as another type"));
        }
    }
    Ok(batch)
}
