//! A write that is all or nothing.
//!
//! An append is one transaction. Every other write fills a staging table, and only then touches the real one. So a
//! failure leaves the old rows, and a query can overwrite the table that it reads.

use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use async_trait::async_trait;
use futures::StreamExt;
use swiftwater_engine::{BatchWrite, Destination, Error, Result, RowStream, SaveMode};
use tokio::sync::Mutex;

use super::columns::conform;
use super::names::{check_distinct, find_column};
use super::options::WriteOptions;
use super::partitions::blame;
use super::{Connection, Driver, TableName};

pub(super) struct DatabaseDestination(Arc<Target>);

struct Target {
    driver: Arc<dyn Driver>,
    table: TableName,
    options: WriteOptions,
}

struct Plan {
    /// The rows' columns, named as the table names them.
    schema: SchemaRef,
    stage: Option<Stage>,
}

struct Stage {
    name: TableName,
    /// `None` if the load creates it.
    create: Option<String>,
    /// Run in one transaction.
    publish: Vec<String>,
    /// Whether `publish` leaves it behind.
    remains: bool,
}

impl DatabaseDestination {
    pub fn new(driver: Arc<dyn Driver>, options: WriteOptions) -> Result<Self> {
        let table = TableName::parse(&options.table, |name| driver.dialect().fold(name)).ok_or_else(|| {
            let error = Error::invalid(format!("`{}` is not a table's name", options.table));
            blame("dbtable")(error.with_help("put a name with spaces or other signs in double quotes"))
        })?;
        Ok(Self(Arc::new(Target { driver, table, options })))
    }
}

#[async_trait]
impl Destination for DatabaseDestination {
    fn describe(&self) -> String {
        self.0.describe()
    }

    async fn check(&self, schema: &SchemaRef, mode: SaveMode) -> Result<()> {
        let checked = async { self.0.plan(&mut *self.0.connect().await?, schema, mode).await };
        checked.await.map(drop).map_err(|error| self.0.blame(error))
    }

    async fn begin(&self, schema: &SchemaRef, mode: SaveMode) -> Result<Option<Box<dyn BatchWrite>>> {
        let write = Write::begin(self.0.clone(), schema, mode).await.map_err(|error| self.0.blame(error))?;
        Ok(write.map(|write| Box::new(write) as _))
    }
}

impl Target {
    fn describe(&self) -> String {
        format!("{} {} {}", self.driver.dialect().name(), self.table, self.driver.describe())
    }

    fn blame(&self, error: Error) -> Error {
        error.context(self.describe())
    }

    async fn connect(&self) -> Result<Box<dyn Connection>> {
        self.driver.connect(&self.options.session).await
    }

    async fn plan(&self, connection: &mut dyn Connection, schema: &SchemaRef, mode: SaveMode) -> Result<Option<Plan>> {
        let Self { driver, table, options } = self;
        let dialect = driver.dialect();
        let exists = connection.exists(table).await?;
        if exists && !mode.writes_to_existing("the table")? {
            return Ok(None);
        }
        let (in_place, creates) = (mode != SaveMode::Overwrite || options.truncate, !dialect.load_creates_table());
        if exists {
            connection.check_existing(table, mode, in_place).await?;
        }
        if !exists || !in_place {
            check_distinct(names(schema))?;
            let table = &if exists { connection.full_name(table).await? } else { table.clone() };
            let name = table.scratch();
            let definitions = creates.then(|| self.definitions(schema)).transpose()?;
            let create = definitions.map(|definitions| dialect.create(&name, &definitions, &options.create_options));
            let publish = if exists { dialect.swap(&name, table) } else { vec![dialect.rename(&name, table)] };
            return Ok(Some(Plan {
                schema: schema.clone(),
                stage: Some(Stage { name, create, publish, remains: false }),
            }));
        }
        let schema = self.match_columns(connection, schema).await?;
        if mode == SaveMode::Append && creates {
            return Ok(Some(Plan { schema, stage: None }));
        }
        let columns = names(&schema).map(|name| dialect.quote(name)).collect::<Vec<_>>().join(", ");
        let name = table.scratch();
        let mut publish = vec![dialect.insert_from(&name, table, &columns)];
        if mode == SaveMode::Overwrite {
            let no_cascade = || blame("cascadeTruncate")(Error::invalid("this database has no such thing"));
            publish.insert(0, dialect.empty(table, options.cascade).ok_or_else(no_cascade)?);
        }
        let create = creates.then(|| dialect.create_like(&name, table, &columns));
        Ok(Some(Plan { schema, stage: Some(Stage { name, create, publish, remains: true }) }))
    }

    async fn match_columns(&self, connection: &mut dyn Connection, schema: &Schema) -> Result<SchemaRef> {
        let table = self.driver.dialect().table(&self.table);
        let stored = connection.columns(&format!("SELECT * FROM {table} WHERE 1 = 0")).await?;
        let fields = schema.fields().iter().map(|field| {
            let index = find_column(field.name(), stored.iter().map(|column| column.name.as_str()))?;
            Ok(field.as_ref().clone().with_name(&stored[index].name))
        });
        let schema = Schema::new(fields.collect::<Result<Vec<_>>>()?);
        check_distinct(names(&schema))?;
        Ok(Arc::new(schema))
    }

    /// What goes between the brackets of `CREATE TABLE`.
    fn definitions(&self, schema: &Schema) -> Result<String> {
        let dialect = self.driver.dialect();
        let mut columns: Vec<_> = schema.fields().iter().map(|field| (field.as_ref().clone(), None)).collect();
        for (field, length) in &self.options.column_types {
            let index = find_column(field.name(), names(schema)).map_err(blame("createTableColumnTypes"))?;
            columns[index] = (field.clone().with_name(schema.field(index).name()), *length);
        }
        let mut definitions = Vec::new();
        for (field, length) in columns {
            let usual =
                dialect.column_type(&field).map_err(|error| error.context(format!("column `{}`", field.name())))?;
            let column_type = length.map_or(usual, |length| dialect.sized_text_type(length));
            definitions.push(format!("{} {column_type}", dialect.quote(field.name())));
        }
        let key = self.options.primary_key.iter().map(|name| {
            let index = find_column(name, names(schema)).map_err(blame("primaryKey"))?;
            Ok(dialect.quote(schema.field(index).name()))
        });
        let key = key.collect::<Result<Vec<_>>>()?;
        definitions.extend((!key.is_empty()).then(|| format!("PRIMARY KEY ({})", key.join(", "))));
        Ok(definitions.join(", "))
    }
}

fn names(schema: &Schema) -> impl Iterator<Item = &str> + Clone {
    schema.fields().iter().map(|field| field.name().as_str())
}

struct Write {
    target: Arc<Target>,
    plan: Plan,
    /// Whether one transaction on `main` holds the whole write, so that closing it undoes everything.
    is_one_transaction: bool,
    main: Mutex<Option<Box<dyn Connection>>>,
}

impl Write {
    async fn begin(target: Arc<Target>, schema: &SchemaRef, mode: SaveMode) -> Result<Option<Self>> {
        let mut main = target.connect().await?;
        let Some(plan) = target.plan(&mut *main, schema, mode).await? else { return Ok(None) };
        let can_stage_unseen = target.options.connections == 1 && target.driver.dialect().has_transactional_ddl();
        let is_one_transaction = plan.stage.is_none() || can_stage_unseen;
        if is_one_transaction {
            main.begin().await?;
        }
        match &plan.stage {
            Some(Stage { create: Some(create), .. }) => main.execute(create).await?,
            Some(_) => {}
            None => act(&mut *main, "preactions", &target.options.preactions).await?,
        }
        Ok(Some(Self { target, plan, is_one_transaction, main: Mutex::new(is_one_transaction.then_some(main)) }))
    }

    async fn load(&self, rows: RowStream) -> Result<()> {
        let table = self.plan.stage.as_ref().map_or(&self.target.table, |stage| &stage.name);
        let schema = self.plan.schema.clone();
        let rows = rows.map(move |batch| conform(&batch?, &schema)).boxed();
        if let Some(main) = &mut *self.main.lock().await {
            return main.load(table, &self.plan.schema, rows).await;
        }
        let mut connection = self.target.connect().await?;
        connection.begin().await?;
        connection.load(table, &self.plan.schema, rows).await?;
        connection.commit().await
    }

    async fn publish(&self) -> Result<()> {
        let open = self.main.lock().await.take();
        let mut main = match open {
            Some(main) => main,
            None => {
                let mut main = self.target.connect().await?;
                main.begin().await.map(|()| main)?
            }
        };
        let options = &self.target.options;
        if let Some(stage) = &self.plan.stage {
            act(&mut *main, "preactions", &options.preactions).await?;
            for statement in &stage.publish {
                main.execute(statement).await?;
            }
        }
        act(&mut *main, "postactions", &options.postactions).await?;
        let Some(stage) = self.plan.stage.as_ref().filter(|stage| stage.remains) else { return main.commit().await };
        if self.is_one_transaction {
            main.execute(&self.drop_statement(stage)).await?;
            return main.commit().await;
        }
        main.commit().await?;
        // The rows are published, so this must not be taken for a failed write.
        if let Err(error) = main.execute(&self.drop_statement(stage)).await {
            tracing::warn!("the staging table {} was not dropped: {error}", stage.name);
        }
        Ok(())
    }

    fn drop_statement(&self, stage: &Stage) -> String {
        format!("DROP TABLE {}", self.target.driver.dialect().table(&stage.name))
    }
}

async fn act(connection: &mut dyn Connection, option: &'static str, sql: &Option<String>) -> Result<()> {
    let Some(sql) = sql else { return Ok(()) };
    connection.execute(sql).await.map_err(blame(option))
}

#[async_trait]
impl BatchWrite for Write {
    fn parallelism(&self) -> usize {
        let is_one_load = self.is_one_transaction || self.target.driver.dialect().load_creates_table();
        if is_one_load { 1 } else { self.target.options.connections }
    }

    async fn write(&self, rows: RowStream) -> Result<()> {
        self.load(rows).await.map_err(|error| self.target.blame(error))
    }

    async fn commit(&self) -> Result<()> {
        self.publish().await.map_err(|error| self.target.blame(error))
    }

    async fn abort(&self) -> Result<()> {
        self.main.lock().await.take();
        let Some(stage) = self.plan.stage.as_ref().filter(|_| !self.is_one_transaction) else { return Ok(()) };
        let mut connection = self.target.connect().await?;
        if connection.exists(&stage.name).await? {
            connection.execute(&self.drop_statement(stage)).await?;
        }
        Ok(())
    }
}
