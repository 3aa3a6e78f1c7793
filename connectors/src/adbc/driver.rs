//! Loading a driver, and what each system adds to it.

use std::sync::Arc;

use adbc_core::options::{AdbcVersion, OptionConnection, OptionDatabase, OptionValue};
use adbc_core::{Database, Driver as _, LOAD_FLAG_DEFAULT};
use adbc_driver_manager::{ManagedConnection, ManagedDatabase, ManagedDriver};
use arrow::datatypes::Field;
use async_trait::async_trait;
use parking_lot::Mutex;
use swiftwater_engine::{Error, Result};

use super::secrets::Secrets;
use super::session::{Session, blocking};
use super::sqlite::SqliteSession;
use crate::OptionReader;
use crate::database::{Column, Connection, Dialect, Driver, SessionSettings, TableName};

pub(super) trait System: Dialect + 'static {
    /// `column` has the type in which we read `stored`. This says how far the server can filter it.
    fn refine(&self, column: &mut Column, stored: &Field);

    fn transactions(&self) -> Transactions;

    /// What to run in place of `probe`, which gives no rows, if the driver cannot describe a query without running it.
    fn sample<'a>(&self, probe: &'a str) -> &'a str {
        probe
    }

    /// Runs first on each connection.
    fn first_statement(&self) -> Option<&'static str> {
        None
    }

    /// For a driver that loads only into the current schema: the statement that enters that of `table`.
    fn enter_schema(&self, _table: &TableName) -> Option<String> {
        None
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Transactions {
    /// Through ADBC's own calls.
    Driver,
    /// With `BEGIN` and `COMMIT`.
    Sql,
    /// As one script, which is sent at the commit.
    Script,
}

pub(super) fn no_column_type() -> Error {
    Error::internal("the driver chooses the types of a new table")
}

/// Options of the driver's own, by their names there.
#[derive(Default)]
pub(super) struct DriverOptions(pub Vec<(String, String)>);

impl DriverOptions {
    pub fn set(&mut self, name: &str, value: Option<impl ToString>) {
        self.0.extend(value.map(|value| (name.to_owned(), value.to_string())));
    }
}

pub(super) struct AdbcDriver(Arc<Setup>);

pub(super) struct Setup {
    pub system: Box<dyn System>,
    pub secrets: Secrets,
    pub query_options: Vec<(String, String)>,
    place: String,
    library: String,
    entrypoint: Option<String>,
    options: DriverOptions,
    /// Shared by a table's connections, since a file may be open only once in a process.
    database: Mutex<Option<ManagedDatabase>>,
}

impl AdbcDriver {
    /// `place` follows the table's name in messages.
    pub fn read(
        reader: &mut OptionReader,
        system: impl System,
        library: String,
        place: String,
        mut options: DriverOptions,
    ) -> Self {
        for name in ["createTableOptions", "createTableColumnTypes", "primaryKey"] {
            reader.refuse(name, "is not taken by ADBC drivers; create the table first, and `append` or `truncate`");
        }
        options.0.extend(reader.prefixed("options."));
        Self(Arc::new(Setup {
            system: Box::new(system),
            secrets: Secrets::among(&options.0),
            query_options: reader.prefixed("queryoptions."),
            entrypoint: reader.text("entrypoint"),
            database: Mutex::new(None),
            place,
            library,
            options,
        }))
    }

    #[cfg(test)]
    pub fn options(&self) -> Vec<String> {
        self.0.options.0.iter().map(|(name, value)| format!("{name}={value}")).collect()
    }
}

impl Setup {
    fn open_database(&self) -> Result<ManagedDatabase> {
        let entrypoint = self.entrypoint.as_deref().map(str::as_bytes);
        let load = |version| ManagedDriver::load_from_name(&self.library, entrypoint, version, LOAD_FLAG_DEFAULT, None);
        let mut driver = load(AdbcVersion::V110).or_else(|_| load(AdbcVersion::V100)).map_err(|cause| {
            Error::invalid(format!("cannot load the ADBC driver `{}`: {}", self.library, cause.message))
                .with_help("install it, or set `driver` to the path of its library")
                .for_option("driver")
        })?;
        let options = self.options.0.iter();
        let options = options.map(|(name, value)| (OptionDatabase::from(&**name), OptionValue::from(&**value)));
        driver.new_database_with_opts(options).map_err(|error| self.secrets.failure(error))
    }

    fn connect(&self, isolation: Option<&str>) -> Result<ManagedConnection> {
        let database = match &mut *self.database.lock() {
            Some(database) => database.clone(),
            unopened => unopened.insert(self.open_database()?).clone(),
        };
        let isolation = isolation.map(|level| {
            let level = format!("adbc.connection.transaction.isolation.{}", level.to_lowercase().replace(' ', "_"));
            (OptionConnection::IsolationLevel, OptionValue::from(level))
        });
        database.new_connection_with_opts(isolation).map_err(|error| self.secrets.failure(error))
    }
}

#[async_trait]
impl Driver for AdbcDriver {
    fn describe(&self) -> String {
        self.0.place.clone()
    }

    fn dialect(&self) -> &dyn Dialect {
        &*self.0.system
    }

    async fn connect(&self, settings: &SessionSettings) -> Result<Box<dyn Connection>> {
        let (setup, isolation) = (self.0.clone(), settings.isolation);
        let connection = blocking(move || setup.connect(isolation)).await??;
        let mut session = Session::new(connection, self.0.clone(), settings.query_timeout);
        if let Some(sql) = self.0.system.first_statement() {
            session.execute(sql).await?;
        }
        if session.vendor().await?.as_deref() == Some("SQLite") {
            return Ok(Box::new(SqliteSession::open(session).await?));
        }
        Ok(Box::new(session))
    }
}
