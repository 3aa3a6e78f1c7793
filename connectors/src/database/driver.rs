//! How SQL and rows reach a server.

use std::time::Duration;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use swiftwater_engine::{Result, RowStream, SaveMode};

use super::{Column, Dialect, TableName};

#[async_trait]
pub trait Driver: Send + Sync + 'static {
    /// Follows a table's name, as in `at db.example.com/shop`. Never a secret.
    fn describe(&self) -> String;

    fn dialect(&self) -> &dyn Dialect;

    async fn connect(&self, settings: &SessionSettings) -> Result<Box<dyn Connection>>;
}

/// The options that all databases take, and that only a driver can act on.
#[derive(Clone, Copy, Debug, Default)]
pub struct SessionSettings {
    /// The deadline of each statement.
    pub query_timeout: Option<Duration>,
    /// `fetchsize` or `batchsize`: the rows in a round trip, if the user has chosen.
    pub batch_rows: Option<usize>,
    /// As SQL spells it, such as `READ COMMITTED`, if the user has chosen.
    pub isolation: Option<&'static str>,
}

/// Outside a transaction each statement commits by itself. Dropping a connection rolls its transaction back.
#[async_trait]
pub trait Connection: Send {
    async fn execute(&mut self, sql: &str) -> Result<()>;

    /// The columns of a `SELECT *` that gives no rows.
    async fn columns(&mut self, select: &str) -> Result<Vec<Column>>;

    /// Streams the result in bounded memory. `schema` has the [`Column::data_type`] of each selected expression.
    /// Batches with other names or types are cast to it.
    async fn read(self: Box<Self>, select: String, schema: SchemaRef) -> Result<RowStream>;

    /// Fixes a view of the data for as long as this connection lives, and gives what others
    /// [join](Connection::join_snapshot) it by. `select` gives no rows, and names the tables that will be read.
    async fn share_snapshot(&mut self, _select: &str) -> Result<Option<String>> {
        Ok(None)
    }

    async fn join_snapshot(&mut self, _snapshot: &str) -> Result<()> {
        Ok(())
    }

    /// Fails if it cannot tell.
    async fn exists(&mut self, table: &TableName) -> Result<bool>;

    /// Refuses a table that a write in this `mode` could not change safely. If not `in_place`, it would be replaced.
    async fn check_existing(&mut self, _table: &TableName, _mode: SaveMode, _in_place: bool) -> Result<()> {
        Ok(())
    }

    /// Adds the schema to the name of a table that exists, so that its successor is made there.
    async fn full_name(&mut self, table: &TableName) -> Result<TableName> {
        Ok(table.clone())
    }

    /// Inserts all of `rows` by the fastest way that there is, in the open transaction. The names in `schema` are
    /// spelled as the table's are, and may be only some of them, in any order.
    async fn load(&mut self, table: &TableName, schema: &SchemaRef, rows: RowStream) -> Result<()>;

    async fn begin(&mut self) -> Result<()> {
        self.execute("BEGIN").await
    }

    async fn commit(&mut self) -> Result<()> {
        self.execute("COMMIT").await
    }
}
