//! The database whose changes are read, and an ordinary connection to it.

use std::sync::Arc;
use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;
use swiftwater_engine::{Error, Result};
use tokio_postgres::Config;
use tokio_postgres::types::{ToSql, Type};

use super::Lsn;
use crate::postgres::server::{Server, Session, Tls};
use crate::postgres::settings::{environment, read_location, read_timeout};
use crate::{OptionReader, Options};

/// Whoever reads changes starts again from what is stored, so a call need not outlast an outage.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Origin {
    server: Arc<Server>,
    /// The role that replicates and copies, if it is not the one that keeps the publication.
    reader: Option<String>,
    password: Option<SecretString>,
}

impl Origin {
    pub fn read(options: &Options, reader: &mut OptionReader) -> Option<Self> {
        let role = reader.text("replicationUser");
        let password = reader.text("replicationPassword").or_else(|| environment("SWIFTWATER_REPLICATION_PASSWORD"));
        let timeout = read_timeout(reader);
        let server = Arc::new(Server::new(read_location(options, reader)?, timeout, false));
        Some(Self { server, reader: role, password: password.map(SecretString::from) })
    }

    /// Such as `at localhost:5432/shop`. Never a secret.
    pub fn describe(&self) -> String {
        self.server.describe()
    }

    pub fn control(&self) -> Control {
        Control(Session::new(self.server.clone(), format!("the database {}", self.describe()), PATIENCE, None))
    }

    pub(super) fn timeout(&self) -> Duration {
        self.server.timeout()
    }

    pub(super) async fn replication_login(&self) -> Result<(Config, &Tls)> {
        let (mut config, tls) = self.server.login().await.map_err(|failure| failure.error)?;
        if let Some(role) = &self.reader {
            // The other role's password must not be offered for this one.
            config.user(role).password(self.password.as_ref().map_or("", ExposeSecret::expose_secret));
        }
        Ok((config, tls))
    }

    /// Finds what would stop replication before anything is created for it.
    pub async fn check(&self, control: &mut Control) -> Result<()> {
        if self.server.is_lakebase() && (self.reader.is_none() || self.password.is_none()) {
            return Err(Error::invalid("Lakebase replicates only to a role with a password").with_help(
                "create one with LOGIN REPLICATION, name it in `replicationUser` (`--replication-user`), and put its \
                 password in SWIFTWATER_REPLICATION_PASSWORD",
            ));
        }
        let level: String = control.one("SELECT to_json(current_setting('wal_level'))::text", &[]).await?;
        if level != "logical" {
            return Err(Error::external(format!("the server {} has `wal_level` `{level}`", self.describe()))
                .with_help("run `ALTER SYSTEM SET wal_level = logical`, and restart the server"));
        }
        Ok(())
    }
}

/// For the catalog, the publication and the status. It connects when it is first used.
pub struct Control(Session);

impl Control {
    /// Runs statements as one transaction, perhaps twice.
    pub async fn run(&mut self, sql: &str) -> Result<()> {
        self.0.retrying(|connection| async move { connection.run(sql).await }).await
    }

    /// The parameters are text, and each row is one JSON value as text.
    pub async fn all<T: DeserializeOwned>(&mut self, sql: &str, parameters: &[&str]) -> Result<Vec<T>> {
        let parameters: Vec<_> = parameters.iter().map(|text| (text as &(dyn ToSql + Sync), Type::TEXT)).collect();
        let parameters = &parameters;
        let rows = self.0.retrying(|connection| async move { connection.query(sql, parameters).await }).await?;
        let parse = |row: &tokio_postgres::Row| {
            serde_json::from_str(row.try_get(0).map_err(Error::internal)?)
                .map_err(|cause| Error::external(format!("the database gave an unexpected answer: {cause}")))
        };
        rows.iter().map(parse).collect()
    }

    /// For a statement that gives no rows.
    pub async fn change(&mut self, sql: &str, parameters: &[&str]) -> Result<()> {
        self.all::<()>(sql, parameters).await.map(drop)
    }

    pub async fn one<T: DeserializeOwned>(&mut self, sql: &str, parameters: &[&str]) -> Result<T> {
        self.all(sql, parameters).await?.pop().ok_or_else(|| Error::internal(format!("no row came of `{sql}`")))
    }

    /// The place that a reader reaches once it has every transaction that has committed.
    pub async fn end_of_log(&mut self) -> Result<Lsn> {
        self.one("SELECT to_json(pg_current_wal_flush_lsn())::text", &[]).await
    }
}
