//! The options of a connection, and its first steps.

use async_trait::async_trait;
use futures::TryFutureExt;
use secrecy::ExposeSecret;
use swiftwater_engine::{Error, Result};
use tiberius::{AuthMethod, Config, EncryptionLevel};
use tokio::net::TcpStream;
use tokio_util::compat::TokioAsyncWriteCompatExt;

use super::dialect::Edition;
use super::session::{Client, Session, failure};
use crate::OptionReader;
use crate::database::{Connection, Dialect, Driver, SessionSettings};
use crate::rowwise::{Server, within};

const ENCRYPTION: [(&str, EncryptionLevel); 3] =
    [("true", EncryptionLevel::Required), ("false", EncryptionLevel::Off), ("disable", EncryptionLevel::NotSupported)];

pub(super) struct TdsDriver {
    edition: Edition,
    server: Server,
    /// All but the address.
    config: Config,
}

impl TdsDriver {
    pub fn read(reader: &mut OptionReader, edition: Edition) -> Option<Self> {
        let (server, mut config) = (Server::read(reader, 1433, "connectionTimeout"), Config::new());
        if edition == Edition::Synapse {
            reader.refuse("primaryKey", "is not taken by Synapse, which enforces no key");
        }
        config.application_name("swiftwater");
        config.handshake_timeout(None);
        server.database.iter().for_each(|name| config.database(name));
        server.name_in_certificate.iter().for_each(|name| config.hostname_in_certificate(name));
        config.encryption(reader.choice("encrypt", &ENCRYPTION).unwrap_or(EncryptionLevel::Required));
        match (reader.flag("trustServerCertificate").unwrap_or(false), &server.roots) {
            (true, Some(_)) => reader.fail(Error::invalid("`trustServerCertificate` cannot go with `sslrootcert`")),
            (true, None) => config.trust_cert(),
            (false, roots) => roots.iter().for_each(|path| config.trust_cert_ca(path)),
        }
        reader.parsed("authentication", |method| match method.trim().eq_ignore_ascii_case("SqlPassword") {
            true => Ok(()),
            false => Err(Error::invalid("only `SqlPassword` is known").with_help("for Entra ID, set `accessToken`")),
        });
        match (reader.text("accessToken"), &server.user, &server.password) {
            (Some(token), None, None) => config.authentication(AuthMethod::aad_token(token)),
            (None, Some(user), Some(password)) => {
                config.authentication(AuthMethod::sql_server(user, password.expose_secret()))
            }
            _ => reader.fail(Error::invalid("set either `user` and `password`, or `accessToken`")),
        }
        Some(Self { edition, server, config })
    }

    /// Azure's gateway sends a client on to the machine that has the database.
    async fn log_in(&self, config: &Config) -> tiberius::Result<Client> {
        match open(config.clone(), &self.server.host, self.server.port).await {
            Err(tiberius::error::Error::Routing { host, port }) => open(config.clone(), &host, port).await,
            other => other,
        }
    }
}

async fn open(mut config: Config, host: &str, port: u16) -> tiberius::Result<Client> {
    config.host(host);
    config.port(port);
    let socket = TcpStream::connect((host, port)).await?;
    socket.set_nodelay(true)?;
    Client::connect(config, socket.compat_write()).await
}

#[async_trait]
impl Driver for TdsDriver {
    fn describe(&self) -> String {
        self.server.to_string()
    }

    fn dialect(&self) -> &dyn Dialect {
        &self.edition
    }

    async fn connect(&self, settings: &SessionSettings) -> Result<Box<dyn Connection>> {
        let mut config = self.config.clone();
        config.command_timeout(settings.query_timeout);
        let client = within(self.server.connect_timeout, self.log_in(&config).map_err(failure)).await?;
        let mut session = Session::new(client, self.edition, settings.batch_rows);
        // Any error ends the transaction, and a value that is too long is an error.
        session.execute("SET XACT_ABORT ON; SET ANSI_WARNINGS ON").await?;
        if let Some(level) = settings.isolation {
            session.execute(&format!("SET TRANSACTION ISOLATION LEVEL {level}")).await?;
        }
        Ok(Box::new(session))
    }
}
