//! One test's database.

use tokio_postgres::{Client, Config, NoTls, SimpleQueryMessage, SimpleQueryRow};

use super::server::USER;

/// A database of a [`PostgresServer`](crate::PostgresServer). Each call connects anew, so it outlasts a restart.
#[derive(Clone)]
pub struct Database {
    pub(super) name: String,
    pub(super) port: u16,
    pub(super) password: Option<String>,
    pub(super) socket: Config,
}

impl Database {
    pub fn name(&self) -> &str {
        &self.name
    }

    /// `postgresql://postgres[:password]@127.0.0.1:port/name`.
    pub fn url(&self) -> String {
        self.url_at(self.port)
    }

    /// The URL by way of another loopback port, such as a [`Proxy`](crate::Proxy)'s.
    pub fn url_at(&self, port: u16) -> String {
        let escape = |byte: u8| match byte {
            b'-' | b'_' | b'0'..=b'9' | b'A'..=b'Z' | b'a'..=b'z' => char::from(byte).to_string(),
            _ => format!("%{byte:02X}"),
        };
        let password = self.password.as_ref().map(|text| format!(":{}", text.bytes().map(escape).collect::<String>()));
        format!("postgresql://{USER}{}@127.0.0.1:{port}/{}", password.unwrap_or_default(), self.name)
    }

    /// A superuser's connection.
    pub async fn client(&self) -> Client {
        open(&self.socket).await
    }

    /// Runs statements that must succeed.
    pub async fn execute(&self, sql: &str) {
        self.rows(sql).await;
    }

    /// A query's rows as text, such as `"7|seven|NULL"`.
    pub async fn rows(&self, sql: &str) -> Vec<String> {
        self.try_rows(sql).await.unwrap_or_else(|error| panic!("{sql}: {error:?}"))
    }

    /// Like [`rows`](Self::rows), for a query that may fail: its table may not exist yet.
    pub async fn try_rows(&self, sql: &str) -> Result<Vec<String>, tokio_postgres::Error> {
        let line =
            |row: SimpleQueryRow| (0..row.len()).map(|i| row.get(i).unwrap_or("NULL")).collect::<Vec<_>>().join("|");
        let messages = self.client().await.simple_query(sql).await?.into_iter();
        Ok(messages
            .filter_map(|message| if let SimpleQueryMessage::Row(row) = message { Some(line(row)) } else { None })
            .collect())
    }
}

/// Connects to a URL, without TLS.
pub async fn connect(url: &str) -> Client {
    open(&url.parse().expect("a PostgreSQL URL")).await
}

pub(super) async fn open(config: &Config) -> Client {
    let (client, connection) = config.connect(NoTls).await.expect("connect to PostgreSQL");
    tokio::spawn(connection);
    client
}
