//! What users write. Both structs only collect options, so a pipeline file and Rust share every check.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use swiftwater_engine::time::format_duration;
use swiftwater_engine::{Delivery, Destination, Result, Sink, Table};

use super::batch::PostgresDriver;
use super::settings::{Settings, environment};
use super::sink::PostgresSink;
use crate::database::{self, batch_options};
use crate::{IntoDestination, IntoSink, IntoTable, Options};

/// A table in any PostgreSQL. Built from [`Options`], it takes Lakebase's `endpoint` and `table` too.
///
/// ```
/// # use swiftwater_connectors::postgres::Postgres;
/// Postgres::url("postgresql://app@db.example.com/shop").table("public.totals").upsert_key(["user_id"]);
/// ```
#[derive(Clone, Debug, Default)]
pub struct Postgres(Options);

/// A table in Lakebase. The workspace's credentials come from the environment or from a profile.
#[derive(Clone, Debug)]
pub struct Lakebase(Options);

impl Postgres {
    /// A `postgresql://` URL, or libpq's `key=value` pairs.
    pub fn url(url: impl ToString) -> Self {
        Self::default().option("url", url)
    }

    pub fn host(host: impl ToString) -> Self {
        Self::default().option("host", host)
    }

    pub fn password(self, password: impl ToString) -> Self {
        self.option("password", password)
    }
}

impl Lakebase {
    /// `project.branch.endpoint`, or `project.branch` for the branch's read-write endpoint.
    pub fn endpoint(endpoint: impl ToString) -> Self {
        Self(Options::default()).option("endpoint", endpoint)
    }

    /// `catalog.schema.table`, in a database that is registered in Unity Catalog.
    pub fn catalog_table(name: impl ToString) -> Self {
        Self(Options::default()).option("table", name)
    }

    /// The workspace's URL.
    pub fn workspace(self, url: impl ToString) -> Self {
        self.option("databricks.host", url)
    }

    /// A personal access token.
    pub fn token(self, token: impl ToString) -> Self {
        self.option("databricks.token", token)
    }

    pub fn service_principal(self, client_id: impl ToString, client_secret: impl ToString) -> Self {
        self.option("databricks.client_id", client_id).option("databricks.client_secret", client_secret)
    }

    /// A section of `~/.databrickscfg`.
    pub fn profile(self, name: impl ToString) -> Self {
        self.option("databricks.profile", name)
    }
}

macro_rules! sink_options {
    ($($builder:ident),*) => {$(
        impl $builder {
            /// `schema.table`, or `table` in the schema `public`. A sink or a write creates it if it is missing.
            pub fn table(self, name: impl ToString) -> Self {
                self.option("dbtable", name)
            }

            pub fn database(self, name: impl ToString) -> Self {
                self.option("database", name)
            }

            pub fn port(self, port: u16) -> Self {
                self.option("port", port)
            }

            pub fn user(self, role: impl ToString) -> Self {
                self.option("user", role)
            }

            /// The columns of the table's primary key.
            pub fn upsert_key(self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
                self.option("upsertkey", columns.into_iter().map(Into::into).collect::<Vec<_>>().join(","))
            }

            /// A row never replaces one with a higher value in this column.
            pub fn version_column(self, column: impl ToString) -> Self {
                self.option("versionColumn", column)
            }

            pub fn delivery(self, delivery: Delivery) -> Self {
                let spelling = match delivery {
                    Delivery::AtLeastOnce => "at_least_once",
                    Delivery::ExactlyOnce => "exactly_once",
                };
                self.option("delivery", spelling)
            }

            /// The most rows in one statement.
            pub fn batch_size(self, rows: usize) -> Self {
                self.option("batchsize", rows)
            }

            /// Holds a row back for up to this long while a batch fills.
            pub fn batch_interval(self, interval: Duration) -> Self {
                self.option("batchinterval", format_duration(interval))
            }

            pub fn tasks_per_connection(self, tasks: usize) -> Self {
                self.option("tasksPerConnection", tasks)
            }

            /// The deadline of each call to the server.
            pub fn timeout(self, timeout: Duration) -> Self {
                self.option("timeout", format_duration(timeout))
            }

            /// How long a write is tried before the flow fails.
            pub fn retry_timeout(self, timeout: Duration) -> Self {
                self.option("retryTimeout", format_duration(timeout))
            }
        }

        crate::with_options!($builder);

        batch_options!($builder);

        #[async_trait]
        impl IntoTable for $builder {
            async fn into_table(self) -> Result<Arc<dyn Table>> {
                database::open_table(&self.0, |reader| PostgresDriver::read(&self.0, reader)).await
            }
        }

        impl IntoDestination for $builder {
            fn into_destination(self) -> Result<Arc<dyn Destination>> {
                database::destination(&self.0, |reader| PostgresDriver::read(&self.0, reader))
            }
        }

        impl IntoSink for $builder {
            fn into_sink(self) -> Result<Arc<dyn Sink>> {
                Ok(Arc::new(PostgresSink(Arc::new(Settings::read(&self.0, &environment)?))))
            }
        }
    )*};
}

sink_options!(Postgres, Lakebase);
