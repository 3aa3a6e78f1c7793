//! A write that is all or nothing.
//!
//! An append is one transaction. Every other write fills a staging table, and only then touches the real one. So a
//! failure leaves the old rows, and a query can overwrite the table that it reads.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use futures::StreamExt;
use swiftwater_engine::{BatchWrite, Destination, Error, Result, RowStream, SaveMode};
use tokio::sync::Mutex;

use super::columns::conform;
use super::options::WriteOptions;
use super::target::{Plan, Stage, Target};
use super::{Connection, Driver, TableName};
use crate::options::blame;

pub(super) struct DatabaseDestination(Arc<Target>);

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
