//! The table that a write goes to, and the statements that each save mode needs there.

use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use swiftwater_engine::{Error, Result, SaveMode};

use super::names::{check_distinct, find_column};
use super::options::WriteOptions;
use super::{Connection, Driver, TableName};
use crate::formats::cells::in_column;
use crate::options::blame;

pub(super) struct Target {
    pub driver: Arc<dyn Driver>,
    pub table: TableName,
    pub options: WriteOptions,
}

pub(super) struct Plan {
    /// The rows' columns, named as the table names them.
    pub schema: SchemaRef,
    pub stage: Option<Stage>,
}

pub(super) struct Stage {
    pub name: TableName,
    /// `None` if the load creates it.
    pub create: Option<String>,
    /// Run in one transaction.
    pub publish: Vec<String>,
    /// Whether `publish` leaves it behind.
    pub remains: bool,
}

impl Target {
    pub fn describe(&self) -> String {
        format!("{} {} {}", self.driver.dialect().name(), self.table, self.driver.describe())
    }

    pub fn blame(&self, error: Error) -> Error {
        error.context(self.describe())
    }

    pub async fn connect(&self) -> Result<Box<dyn Connection>> {
        self.driver.connect(&self.options.session).await
    }

    pub async fn plan(
        &self,
        connection: &mut dyn Connection,
        schema: &SchemaRef,
        mode: SaveMode,
    ) -> Result<Option<Plan>> {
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
            let mut publish = if exists { dialect.swap(&name, table) } else { vec![dialect.rename(&name, table)] };
            publish.extend(dialect.rename_key(&name, table).filter(|_| !options.primary_key.is_empty()));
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
            let usual = dialect.column_type(&field).map_err(in_column(field.name()))?;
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
