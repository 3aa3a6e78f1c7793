//! A table or a query in a database, as a static table.

use std::sync::Arc;
use std::time::Duration;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use async_trait::async_trait;
use futures::{StreamExt, TryFutureExt};
use parking_lot::Mutex;
use swiftwater_engine::{Error, Part, PartitionedTable, Result, RowStream, Scan};

use super::columns::{conform, present};
use super::names::check_distinct;
use super::options::{ReadOptions, Relation};
use super::{Column, Connection, Driver, TableName, filters};
use crate::options::blame;

pub(super) struct DatabaseTable {
    origin: Arc<Origin>,
    columns: Vec<Column>,
    schema: SchemaRef,
    /// The condition of each partition. A read that is not partitioned has none.
    partitions: Vec<String>,
}

struct Origin {
    driver: Arc<dyn Driver>,
    options: ReadOptions,
    /// What follows `FROM`.
    from: String,
    description: String,
}

/// A view of the data that lasts while the connection that shared it is open.
struct Snapshot {
    id: String,
    _holder: Mutex<Box<dyn Connection>>,
}

impl DatabaseTable {
    pub async fn open(driver: Arc<dyn Driver>, options: ReadOptions) -> Result<Self> {
        let origin = Arc::new(Origin::new(driver, options));
        let described = async { origin.connect().await?.columns(&origin.probe()).await };
        let mut columns = described.await.map_err(|error| error.context(&origin.description))?;
        check_distinct(columns.iter().map(|column| column.name.as_str()))?;
        let (dialect, options) = (origin.driver.dialect(), &origin.options);
        let partitions = options.partitioning.as_ref().map(|cuts| cuts.conditions(&columns, dialect)).transpose()?;
        let schema = present(&mut columns, dialect, options.custom_schema.as_ref(), options.prefer_ntz);
        let schema = schema.map_err(blame("customSchema"))?;
        Ok(Self { origin, columns, schema, partitions: partitions.unwrap_or_default() })
    }

    /// The statement of each partition, and the types that they give.
    fn selects(&self, scan: &Scan) -> (Vec<String>, SchemaRef) {
        let Origin { driver, options, .. } = &*self.origin;
        let columns = || scan.columns.iter().map(|&index| &self.columns[index]);
        let mut list: Vec<_> = columns().map(|column| column.expression.as_str()).collect();
        let mut fields: Vec<_> =
            columns().map(|column| Field::new(&column.name, column.data_type.clone(), true)).collect();
        if list.is_empty() {
            // Only the number of rows is wanted, but SQL needs a column.
            list.push("1");
            fields.push(Field::new("1", DataType::Int32, true));
        }
        let is_table = matches!(options.relation, Relation::Table(_));
        let filters = scan.filters.iter().filter(|_| is_table && options.push_predicates);
        let filters: Vec<_> =
            filters.filter_map(|filter| filters::condition(filter, &self.columns, driver.dialect())).collect();
        let select = |partition: Option<&String>| {
            let conditions: Vec<_> = filters.iter().chain(partition).map(String::as_str).collect();
            self.origin.select(&list.join(", "), &conditions, scan.limit.filter(|_| is_table && options.push_limit))
        };
        let selects = match &self.partitions[..] {
            [] => vec![select(None)],
            partitions => partitions.iter().map(Some).map(select).collect(),
        };
        (selects, Arc::new(Schema::new(fields)))
    }
}

#[async_trait]
impl PartitionedTable for DatabaseTable {
    fn describe(&self) -> String {
        self.origin.description.clone()
    }

    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn refresh_interval(&self) -> Option<Duration> {
        self.origin.options.refresh_interval
    }

    async fn parts(&self, scan: &Scan) -> Result<Vec<Part>> {
        let (selects, stored) = self.selects(scan);
        let snapshot = if selects.len() > 1 { self.origin.snapshot().await } else { Ok(None) };
        let snapshot = snapshot.map_err(|error| error.context(&self.origin.description))?;
        let schema = Arc::new(self.schema.project(&scan.columns)?);
        let part = |select: String| -> Part {
            let (origin, snapshot, stored, schema) =
                (self.origin.clone(), snapshot.clone(), stored.clone(), schema.clone());
            Arc::new(move || {
                let rows = origin.clone().read(select.clone(), stored.clone(), snapshot.clone()).try_flatten_stream();
                let (origin, schema) = (origin.clone(), schema.clone());
                let blame = move |error: Error| error.context(&origin.description);
                rows.map(move |batch| batch.and_then(|batch| conform(&batch, &schema)).map_err(&blame)).boxed()
            })
        };
        Ok(selects.into_iter().map(part).collect())
    }
}

impl Origin {
    fn new(driver: Arc<dyn Driver>, options: ReadOptions) -> Self {
        let dialect = driver.dialect();
        // The user's SQL may end in a comment, so a line break follows it.
        let (from, what) = match &options.relation {
            Relation::Table(text) => match TableName::parse(text, |name| dialect.fold(name)) {
                Some(name) => (dialect.table(&name), name.to_string()),
                None => (format!("{text}\n"), "query".to_owned()),
            },
            Relation::Query(sql) => {
                let sql = sql.trim_end_matches(|last: char| last == ';' || last.is_whitespace());
                (format!("({sql}\n) swiftwater_query"), "query".to_owned())
            }
        };
        let description = format!("{} {what} {}", dialect.name(), driver.describe());
        Self { driver, options, from, description }
    }

    fn select(&self, columns: &str, conditions: &[&str], limit: Option<usize>) -> String {
        let mut rest = format!("FROM {}", self.from);
        if !conditions.is_empty() {
            rest += &format!(" WHERE {}", conditions.join(" AND "));
        }
        let select = self.driver.dialect().select(columns, &rest, limit);
        match &self.options.prepare_query {
            Some(prefix) => format!("{prefix}\n{select}"),
            None => select,
        }
    }

    fn probe(&self) -> String {
        self.select("*", &["1 = 0"], None)
    }

    async fn connect(&self) -> Result<Box<dyn Connection>> {
        let mut connection = self.driver.connect(&self.options.session).await?;
        if let Some(sql) = &self.options.session_init {
            connection.execute(sql).await.map_err(blame("sessionInitStatement"))?;
        }
        Ok(connection)
    }

    async fn snapshot(&self) -> Result<Option<Arc<Snapshot>>> {
        let mut holder = self.connect().await?;
        let id = holder.share_snapshot(&self.probe()).await?;
        Ok(id.map(|id| Arc::new(Snapshot { id, _holder: Mutex::new(holder) })))
    }

    async fn read(
        self: Arc<Self>,
        select: String,
        stored: SchemaRef,
        snapshot: Option<Arc<Snapshot>>,
    ) -> Result<RowStream> {
        tracing::debug!("{}: {select}", self.description);
        let mut connection = self.connect().await?;
        if let Some(snapshot) = &snapshot {
            connection.join_snapshot(&snapshot.id).await?;
        }
        connection.read(select, stored).await
    }
}
