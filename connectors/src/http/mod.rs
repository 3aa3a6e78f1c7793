//! A web service as a static table, the destination of a batch write, and a sink.
//!
//! A `service` makes every request, and alone knows the credentials. A table follows `paging` from page to page, and
//! finds each one's `rows`, unless there are `signs` that some are missing. The two writers pack theirs into `bodies`.

mod address;
mod bodies;
mod destination;
mod json;
mod login;
mod paging;
mod rows;
mod service;
mod signs;
mod sink;
mod table;

use std::sync::Arc;

use async_trait::async_trait;
use swiftwater_engine::{Destination, Result, Sink, Table};

use self::bodies::Target;
use crate::{IntoDestination, IntoSink, IntoTable, Options, with_options};

/// The options of a web service. `docs/http.md` lists them all.
///
/// ```
/// use swiftwater_connectors::http::Http;
///
/// let shops = Http::new("https://api.example.com/shops").records_field("data").cursor("meta.next", "after");
/// let alerts = Http::new("https://hooks.example.com/alerts").header("X-Team", "fraud");
/// ```
#[derive(Clone, Debug)]
pub struct Http(Options);

with_options!(Http);

impl Http {
    /// Those that a pipeline may set beside a named connection.
    pub const HARMLESS_OPTIONS: &[&str] = &[
        "requestPath",
        "recordsField",
        "pagination",
        "nextField",
        "pageParameter",
        "firstPage",
        "maxPages",
        "maxPageBytes",
        "maxRequestBytes",
        "jsonLayout",
        "inferSchema",
        "timeout",
        "retries",
    ];

    pub fn new(url: impl ToString) -> Self {
        Self(Options::default()).option("url", url)
    }

    /// The columns, spelled like `id BIGINT, name STRING`. By default they are inferred from every page.
    pub fn schema(self, ddl: impl ToString) -> Self {
        self.option("schema", ddl)
    }

    /// Reads or writes CSV, and not JSON.
    pub fn csv(self) -> Self {
        self.option("valueFormat", "csv")
    }

    /// The field of a body that holds its rows.
    pub fn records_field(self, field: impl ToString) -> Self {
        self.option("recordsField", field)
    }

    /// Asks for each next page with the value of `field` in the query's `parameter`.
    pub fn cursor(self, field: impl ToString, parameter: impl ToString) -> Self {
        self.option("pagination", "cursor").option("nextField", field).option("pageParameter", parameter)
    }

    pub fn bearer_token(self, token: impl ToString) -> Self {
        self.option("bearer_token", token)
    }

    pub fn basic_login(self, user: impl ToString, password: impl ToString) -> Self {
        self.option("user", user).option("password", password)
    }

    /// Gets bearer tokens by OAuth's client credentials grant.
    pub fn oauth(self, token_url: impl ToString, client_id: impl ToString, client_secret: impl ToString) -> Self {
        self.option("token_endpoint", token_url).option("client_id", client_id).option("client_secret", client_secret)
    }

    /// Its value is kept as secret as a password.
    pub fn header(self, name: &str, value: impl ToString) -> Self {
        self.option(format!("{}{name}", login::HEADERS), value)
    }
}

#[async_trait]
impl IntoTable for Http {
    async fn into_table(self) -> Result<Arc<dyn Table>> {
        Ok(Arc::new(table::HttpTable::open(&self.0).await?))
    }
}

impl IntoDestination for Http {
    fn into_destination(self) -> Result<Arc<dyn Destination>> {
        Ok(Arc::new(destination::HttpDestination(Arc::new(Target::read(self.0)?))))
    }
}

impl IntoSink for Http {
    fn into_sink(self) -> Result<Arc<dyn Sink>> {
        Ok(Arc::new(sink::HttpSink(Arc::new(Target::read(self.0)?))))
    }
}
