//! One key on one server.

use std::fmt;
use std::time::Duration;

use redis::aio::{ConnectionManager, ConnectionManagerConfig};
use redis::{Client, Cmd, FromRedisValue, IntoConnectionInfo, Pipeline, RedisError};
use swiftwater::custom::*;

/// Without a deadline, a server that vanishes would hang the flow.
const TIMEOUT: Option<Duration> = Some(Duration::from_secs(30));

#[derive(Clone)]
pub struct Key {
    pub name: String,
    address: String,
    connection: ConnectionManager,
}

impl Key {
    /// Connects at the first command, and again after a failure.
    pub fn new(url: &str, password: Option<String>, name: String) -> Result<Self> {
        let wrong = |_| Error::invalid("option `url` is not like `redis://host:port/database`").for_option("url");
        let mut server = url.into_connection_info().map_err(wrong)?;
        if let Some(password) = password {
            let login = server.redis_settings().clone().set_password(password);
            server = server.set_redis_settings(login);
        }
        let address = server.addr().to_string();
        let config = ConnectionManagerConfig::new().set_connection_timeout(TIMEOUT).set_response_timeout(TIMEOUT);
        let connection =
            Client::open(server).and_then(|it| it.get_connection_manager_lazy(config.set_number_of_retries(0)));
        Ok(Self { name, address, connection: connection.map_err(wrong)? })
    }

    /// A command whose first argument is this key.
    pub fn command(&self, name: &str) -> Cmd {
        redis::cmd(name).arg(&self.name).take()
    }

    pub async fn ask<T: FromRedisValue>(&self, command: &Cmd) -> Result<T> {
        command.query_async(&mut self.connection.clone()).await.map_err(|cause| self.failure(&cause))
    }

    pub async fn run(&self, commands: &Pipeline) -> Result<()> {
        commands.exec_async(&mut self.connection.clone()).await.map_err(|cause| self.failure(&cause))
    }

    /// Whether the key exists. Fails if it holds another `kind` of value.
    pub async fn exists_as(&self, kind: &str) -> Result<bool> {
        match self.ask::<String>(&self.command("TYPE")).await? {
            found if found == kind || found == "none" => Ok(found == kind),
            found => Err(Error::external(format!("{self} is a {found}, not a {kind}")).for_option("key")),
        }
    }

    /// A flow with storage restarts after an error of the kind `Unavailable`, and stops at any other.
    fn failure(&self, cause: &RedisError) -> Error {
        if cause.is_io_error() { Error::unavailable(cause) } else { Error::external(cause) }.context(self)
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Redis key {} at {}", self.name, self.address)
    }
}
