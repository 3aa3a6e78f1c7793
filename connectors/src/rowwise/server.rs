//! Where a database server is, and who logs in.

use std::fmt;
use std::num::NonZero;
use std::time::Duration;

use secrecy::SecretString;
use swiftwater_engine::Error;

use crate::OptionReader;
use crate::database::read_seconds;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

pub(crate) struct Server {
    pub host: String,
    pub port: u16,
    pub database: Option<String>,
    pub user: Option<String>,
    pub password: Option<SecretString>,
    pub connect_timeout: Option<Duration>,
    /// A file of certificate authorities.
    pub roots: Option<String>,
    pub name_in_certificate: Option<String>,
}

impl Server {
    /// The systems spell the option for the connection's timeout differently.
    pub fn read(reader: &mut OptionReader, usual_port: u16, timeout_option: &'static str) -> Self {
        reader.refuse("url", "is not taken here; set `host`, `port` and `database`");
        let host = reader.required("host").trim().to_owned();
        // It is not quoted, since it may be a URL with a password.
        if host.contains(['/', '@', ';', '\\', '=']) || host.matches(':').count() == 1 {
            reader
                .fail(Error::invalid("option `host` takes a name or an address, and nothing else").for_option("host"));
        }
        Self {
            host,
            port: reader.number("port").map_or(usual_port, NonZero::<u16>::get),
            database: reader.text("database"),
            user: reader.text("user"),
            password: reader.text("password").map(SecretString::from),
            connect_timeout: read_seconds(reader, timeout_option).unwrap_or(Some(CONNECT_TIMEOUT)),
            roots: reader.text("sslrootcert"),
            name_in_certificate: reader.text("hostNameInCertificate"),
        }
    }
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "at {}:{}/{}", self.host, self.port, self.database.as_deref().unwrap_or_default())
    }
}

/// Adds the options of a [`Server`] to a builder that has `option`.
macro_rules! server_options {
    ($builder:ident) => {
        impl $builder {
            pub fn host(self, host: impl ToString) -> Self {
                self.option("host", host)
            }

            pub fn port(self, port: u16) -> Self {
                self.option("port", port)
            }

            pub fn database(self, name: impl ToString) -> Self {
                self.option("database", name)
            }

            pub fn login(self, user: impl ToString, password: impl ToString) -> Self {
                self.option("user", user).option("password", password)
            }
        }
    };
}

pub(crate) use server_options;
