//! The options of a connection, and its first steps.

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use async_trait::async_trait;
use futures::TryFutureExt;
use mysql_async::{Conn, DriverError, IoError, OptsBuilder, SslOpts};
use secrecy::ExposeSecret;
use swiftwater_engine::{Error, Result};

use super::dialect::MySqlDialect;
use super::session::{Session, failure};
use crate::OptionReader;
use crate::database::{Connection, Dialect, Driver, SessionSettings};
use crate::rowwise::{Server, within};

const KEEPALIVE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq)]
enum SslMode {
    Disabled,
    Required,
    VerifyIdentity,
}

const SSL_MODES: [(&str, SslMode); 3] =
    [("DISABLED", SslMode::Disabled), ("REQUIRED", SslMode::Required), ("VERIFY_IDENTITY", SslMode::VerifyIdentity)];

pub(super) struct MySqlDriver {
    server: Server,
    ssl_mode: SslMode,
}

impl MySqlDriver {
    pub fn read(reader: &mut OptionReader) -> Option<Self> {
        let server = Server::read(reader, 3306, "connectTimeout");
        let is_local = server.host == "localhost" || server.host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
        let expects_check = server.roots.is_some() || server.name_in_certificate.is_some();
        let usual = if is_local && !expects_check { SslMode::Disabled } else { SslMode::VerifyIdentity };
        let ssl_mode = reader.choice("sslMode", &SSL_MODES).unwrap_or(usual);
        if expects_check && ssl_mode != SslMode::VerifyIdentity {
            let problem = "`sslrootcert` and `hostNameInCertificate` need `sslMode` `VERIFY_IDENTITY`";
            reader.fail(Error::invalid(problem).for_option("sslMode"));
        }
        Some(Self { server, ssl_mode })
    }

    fn tls(&self) -> Option<SslOpts> {
        if self.ssl_mode == SslMode::Disabled {
            return None;
        }
        // The client takes the process's provider, and panics if two are built in and none is chosen.
        #[allow(deprecated, reason = "ring lacks only post-quantum key exchange, and is the provider that we build")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let Server { roots, name_in_certificate, .. } = &self.server;
        let tls = SslOpts::default()
            .with_root_certs(roots.iter().map(|path| PathBuf::from(path).into()).collect())
            .with_disable_built_in_roots(roots.is_some())
            .with_danger_tls_hostname_override(name_in_certificate.clone())
            .with_danger_accept_invalid_certs(self.ssl_mode == SslMode::Required);
        Some(tls)
    }

    fn refusal(&self, error: mysql_async::Error) -> Error {
        use std::io::ErrorKind::{InvalidData, NotFound};
        match (&error, &self.server.roots) {
            (mysql_async::Error::Driver(DriverError::NoClientSslFlagFromServer), _) => {
                Error::external("the server offers no TLS").with_help("`sslMode` `DISABLED` connects without it")
            }
            (mysql_async::Error::Io(IoError::Io(cause)), Some(path)) if cause.kind() == NotFound => {
                Error::invalid(format!("cannot read `{path}`: {cause}")).for_option("sslrootcert")
            }
            (mysql_async::Error::Io(IoError::Io(cause)), _) if cause.kind() == InvalidData => {
                Error::external(cause).with_help("see the options `sslrootcert` and `hostNameInCertificate`")
            }
            _ => failure(error),
        }
    }
}

#[async_trait]
impl Driver for MySqlDriver {
    fn describe(&self) -> String {
        self.server.to_string()
    }

    fn dialect(&self) -> &dyn Dialect {
        &MySqlDialect
    }

    async fn connect(&self, settings: &SessionSettings) -> Result<Box<dyn Connection>> {
        let Server { host, port, database, user, password, connect_timeout, .. } = &self.server;
        let options = OptsBuilder::default()
            .ip_or_hostname(host)
            .tcp_port(*port)
            .db_name(database.as_ref())
            .user(user.as_ref())
            .pass(password.as_ref().map(ExposeSecret::expose_secret))
            .ssl_opts(self.tls())
            .prefer_socket(false)
            .tcp_keepalive(Some(KEEPALIVE))
            .init(first_statements(settings));
        let client = within(*connect_timeout, Conn::new(options).map_err(|error| self.refusal(error))).await?;
        Ok(Box::new(Session::new(client, settings)))
    }
}

/// Without the two modes a server may cut a value short, or replace an id of 0. A slow query may leave rows unread
/// for longer than the server usually waits.
const SESSION: &str = "SET NAMES utf8mb4, autocommit = 1, time_zone = '+00:00', net_write_timeout = 86400, \
    sql_mode = CONCAT_WS(',', NULLIF(@@sql_mode, ''), 'STRICT_ALL_TABLES', 'NO_AUTO_VALUE_ON_ZERO')";

fn first_statements(settings: &SessionSettings) -> Vec<String> {
    let isolation = settings.isolation.map(|level| format!("SET SESSION TRANSACTION ISOLATION LEVEL {level}"));
    // MariaDB reads only the first comment, and MySQL only the second.
    let deadline = settings.query_timeout.map(|limit| {
        let (seconds, millis) = (limit.as_secs_f64(), limit.as_millis());
        format!(
            "SET lock_wait_timeout = {whole}, innodb_lock_wait_timeout = {whole} \
             /*M! , max_statement_time = {seconds} */ /*!50708 , max_execution_time = {millis} */",
            whole = seconds.ceil()
        )
    });
    [SESSION.to_owned()].into_iter().chain(isolation).chain(deadline).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Options;

    #[test]
    fn only_this_machine_is_reached_without_a_checked_certificate() {
        let mode = |host| MySqlDriver::read(&mut Options::from_iter([("host", host)]).reader()).unwrap().ssl_mode;
        assert_eq!(["localhost", "127.0.0.1", "::1"].map(mode), [SslMode::Disabled; 3]);
        assert_eq!(["db.example.com", "localhost.example.com", "192.0.2.1"].map(mode), [SslMode::VerifyIdentity; 3]);
    }
}
