//! Snowflake: the options of Spark's connector as those of the ADBC driver, and its SQL.

use arrow::datatypes::{DataType, Field, TimeUnit};
use swiftwater_engine::{Error, Literal, Result};

use super::driver::{AdbcDriver, DriverOptions, System, Transactions, no_column_type};
use crate::OptionReader;
use crate::database::{Column, Comparable, Dialect, TableName, standard_literal, timestamp_text};

const AUTHENTICATORS: [(&str, &str); 4] = [
    ("snowflake", "auth_snowflake"),
    ("snowflake_jwt", "auth_jwt"),
    ("oauth", "auth_oauth"),
    ("programmatic_access_token", "auth_pat"),
];

pub(super) fn read(reader: &mut OptionReader) -> Option<AdbcDriver> {
    let mut either = |name, older| reader.text(name).or_else(|| reader.text(older));
    let (address, database) = (either("host", "sfUrl"), either("database", "sfDatabase"));
    let schema = either("schema", "sfSchema").unwrap_or_else(|| "public".to_owned());
    let mut options = DriverOptions::default();
    options.set("username", either("user", "sfUser"));
    options.set("password", either("password", "sfPassword"));

    let address = address.unwrap_or_default();
    let address = address.trim().trim_start_matches("https://").trim_end_matches('/');
    let (host, port) = address.split_once(':').map_or((address, Ok(443)), |(host, port)| (host, port.parse::<u16>()));
    if host.is_empty() || address.contains(['/', '@', '?']) || port.is_err() {
        let error = Error::invalid("option `host` must name the account's host, such as `x-y.snowflakecomputing.com`");
        reader.fail(error.for_option("host"));
    }
    let key = reader.text("pem_private_key").map(in_pem);
    let authenticator = reader.choice("sfAuthenticator", &AUTHENTICATORS).or(key.as_ref().map(|_| "auth_jwt"));
    let account = reader.text("sfAccount").or_else(|| host.split('.').next().map(str::to_owned));
    let place = format!("at {host}/{}", database.as_deref().unwrap_or_default());
    for (name, value) in [
        ("account", account),
        ("uri.protocol", Some("https".to_owned())),
        ("uri.host", Some(host.to_owned())),
        ("uri.port", reader.number("port").or(port.ok()).map(|port: u16| port.to_string())),
        ("db", database),
        ("schema", Some(schema)),
        ("warehouse", reader.text("sfWarehouse")),
        ("role", reader.text("sfRole")),
        ("auth_type", authenticator.map(str::to_owned)),
        ("client_option.auth_token", reader.text("sfToken")),
        ("client_option.jwt_private_key_pkcs8_value", key),
        // Nanoseconds would overflow after the year 2262.
        ("client_option.max_timestamp_precision", Some("microseconds".to_owned())),
        ("client_option.disable_telemetry", Some("true".to_owned())),
    ] {
        options.set(&format!("adbc.snowflake.sql.{name}"), value);
    }
    let library = reader.text("driver").unwrap_or_else(|| "snowflake".to_owned());
    Some(AdbcDriver::read(reader, SnowflakeSql, library, place, options))
}

/// Spark's connector takes the key without its first and last line.
fn in_pem(key: String) -> String {
    match key.contains("-----BEGIN") {
        true => key,
        false => format!("-----BEGIN PRIVATE KEY-----\n{}\n-----END PRIVATE KEY-----\n", key.trim()),
    }
}

struct SnowflakeSql;

impl System for SnowflakeSql {
    fn refine(&self, column: &mut Column, stored: &Field) {
        let is = |kind| stored.metadata().get("SNOWFLAKE_TYPE").is_some_and(|name| name.eq_ignore_ascii_case(kind));
        if is("timestamp_ntz") {
            column.data_type = DataType::Timestamp(TimeUnit::Microsecond, None);
        }
        match column.data_type {
            DataType::Boolean | DataType::Decimal128(..) | DataType::Date32 => column.comparable = Comparable::Order,
            // A `VARIANT` arrives as text too, but is not compared as that text.
            DataType::Utf8 if is("text") => column.comparable = Comparable::Equality,
            DataType::Timestamp(..) => {
                column.expression = format!("DATE_TRUNC('MICROSECOND', {})", column.expression);
                column.comparable = Comparable::Order;
            }
            _ => {}
        }
    }

    fn transactions(&self) -> Transactions {
        Transactions::Sql
    }

    /// So that timestamps with and without a zone compare and convert as they are read.
    fn first_statement(&self) -> Option<&'static str> {
        Some("ALTER SESSION SET TIMEZONE = 'UTC'")
    }

    fn enter_schema(&self, table: &TableName) -> Option<String> {
        let (name, database) = table.qualifiers.split_last()?;
        Some(format!("USE SCHEMA {}", self.table(&TableName { qualifiers: database.to_vec(), name: name.clone() })))
    }
}

impl Dialect for SnowflakeSql {
    fn name(&self) -> &'static str {
        "snowflake"
    }

    fn load_creates_table(&self) -> bool {
        true
    }

    fn column_type(&self, _: &Field) -> Result<String> {
        Err(no_column_type())
    }

    fn fold(&self, name: &str) -> String {
        name.to_uppercase()
    }

    fn literal(&self, value: &Literal, data_type: &DataType) -> Option<String> {
        match value {
            Literal::Timestamp(micros) => Some(format!("CAST('{}' AS TIMESTAMP_NTZ)", timestamp_text(*micros)?)),
            _ => standard_literal(value, data_type),
        }
    }

    /// A bare new name would move the table into the current schema.
    fn rename(&self, from: &TableName, to: &TableName) -> String {
        format!("ALTER TABLE {} RENAME TO {}", self.table(from), self.table(to))
    }

    /// The replacement is atomic.
    fn swap(&self, stage: &TableName, table: &TableName) -> Vec<String> {
        let (stage, table) = (self.table(stage), self.table(table));
        vec![format!("CREATE OR REPLACE TABLE {table} AS SELECT * FROM {stage}"), format!("DROP TABLE {stage}")]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Options;

    #[test]
    fn sparks_options_become_the_drivers() {
        let given = [("sfURL", "https://org-shop.example.com/"), ("sfUser", "ann"), ("pem_private_key", "MIIE")];
        let mut reader = Options::from_iter(given).reader();
        let options = read(&mut reader).unwrap().options().join(" ").replace("adbc.snowflake.sql.", "");
        assert_eq!(reader.finish(), Ok(()));
        let expected = "username=ann account=org-shop uri.protocol=https uri.host=org-shop.example.com uri.port=443 \
            schema=public auth_type=auth_jwt client_option.jwt_private_key_pkcs8_value=\
            -----BEGIN PRIVATE KEY-----\nMIIE\n-----END PRIVATE KEY-----\n \
            client_option.max_timestamp_precision=microseconds client_option.disable_telemetry=true";
        assert_eq!(options, expected);
    }
}
