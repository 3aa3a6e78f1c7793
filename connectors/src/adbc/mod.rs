//! Any database that has an ADBC driver, which is loaded at run time. Snowflake and BigQuery are two such, with
//! options and SQL of their own.

mod bigquery;
mod driver;
mod generic;
mod secrets;
mod session;
mod snowflake;
mod sqlite;

use crate::database::database_format;

database_format!(
    /// A table or a query behind an installed ADBC driver.
    Adbc,
    generic::read
);

database_format!(
    /// A table or a query in Snowflake.
    Snowflake,
    snowflake::read
);

database_format!(
    /// A table or a query in Google BigQuery.
    BigQuery,
    bigquery::read
);

impl Adbc {
    /// The name of an installed driver, or the path of its library or its manifest.
    pub fn driver(self, name_or_path: impl ToString) -> Self {
        self.option("driver", name_or_path)
    }

    pub fn uri(self, uri: impl ToString) -> Self {
        self.option("uri", uri)
    }
}
