//! Reaching a server: its address, TLS, calls with deadlines, and what to do when they fail.

mod address;
mod connection;
mod failure;
mod session;
mod statement;
mod tls;

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

pub use address::{Address, base_config};
pub use connection::Connection;
pub use failure::{Attempt, Failure, Remedy};
pub use session::Session;
pub use statement::{Encoded, Outcome, Statement, StatementCall};
pub use tls::{Tls, TlsOptions};
use tokio::sync::oneshot;
use tokio_postgres::{Client, Config};

use super::databricks::Database;

pub enum Location {
    Fixed(Box<Address>),
    Lakebase(Box<Database>),
}

pub struct Server {
    location: Location,
    /// The deadline of each call.
    timeout: Duration,
    /// Set by the user, or by an error that only a pooler causes. Most poolers are noticed at login without it.
    pooled: AtomicBool,
}

impl Server {
    pub fn new(location: Location, timeout: Duration, pooled: bool) -> Self {
        Self { location, timeout, pooled: pooled.into() }
    }

    /// Follows a table's name. Never a secret.
    pub fn describe(&self) -> String {
        match &self.location {
            Location::Fixed(address) => format!("at {}", address.description),
            Location::Lakebase(database) => format!("in Lakebase {}", database.target),
        }
    }

    pub fn timeout(&self) -> Duration {
        self.timeout
    }

    pub fn is_lakebase(&self) -> bool {
        matches!(self.location, Location::Lakebase(_))
    }

    /// Where and as whom a new connection logs in.
    pub async fn login(&self) -> Attempt<(Config, &Tls)> {
        match &self.location {
            Location::Fixed(address) => Ok((address.config.clone(), &address.tls)),
            Location::Lakebase(database) => Ok((database.login(self.timeout).await?, &database.tls)),
        }
    }

    async fn connect(&self) -> Attempt<Connection> {
        let pooled = self.pooled.load(Ordering::Relaxed);
        let (config, tls) = self.login().await?;
        self.note_login(Connection::open(&config, tls, self.timeout, pooled).await).await
    }

    /// A connection with no settings and no deadlines, which lasts until the sender is dropped.
    pub async fn connect_bare(&self) -> Attempt<(Client, oneshot::Sender<()>)> {
        let (config, tls) = self.login().await?;
        self.note_login(connection::within(self.timeout, connection::log_in(&config, tls)).await).await
    }

    async fn note_login<T>(&self, opened: Attempt<T>) -> Attempt<T> {
        if let Location::Lakebase(database) = &self.location
            && opened.as_ref().is_err_and(|failure| failure.remedy == Remedy::NewCredential)
        {
            database.forget_credential().await;
        }
        opened
    }
}
