//! The sink's options, checked.

use std::num::NonZero;
use std::sync::Arc;
use std::time::Duration;

use swiftwater_engine::time::parse_duration;
use swiftwater_engine::{Delivery, Error, Result};

use super::Environment;
use super::databricks::{Database, Target};
use super::server::{Address, Location, Server};
use super::table::TableName;
use crate::options::unreported;
use crate::sinks::{read_delivery, read_upsert_key};
use crate::{OptionReader, Options};

pub struct Settings {
    pub server: Arc<Server>,
    pub table: TableName,
    pub commit_table: TableName,
    pub upsert_key: Option<Vec<String>>,
    pub version_column: Option<String>,
    pub delivery: Option<Delivery>,
    pub batch_size: usize,
    pub batch_interval: Option<Duration>,
    pub tasks_per_connection: usize,
    pub retry_timeout: Duration,
}

impl Settings {
    pub fn read(options: &Options, environment: Environment) -> Result<Self> {
        let mut reader = options.reader();
        let pooled = reader.flag("pooled").unwrap_or(false);
        let (location, table) = read_target(options, &mut reader, pooled, environment);
        let commit_table = reader.parsed("commitTable", TableName::parse);
        if commit_table.is_some() && commit_table == table {
            reader.fail(Error::invalid("option `commitTable` names the target itself").for_option("commitTable"));
        }
        let upsert_key = read_upsert_key(&mut reader);
        let version_column = reader.text("versionColumn");
        let delivery = read_delivery(&mut reader);
        let batch_size = reader.number::<NonZero<u32>>("batchsize").map_or(1000, |rows| rows.get() as usize);
        let batch_interval = reader.parsed("batchinterval", |text| duration_from(Duration::ZERO, text));
        let tasks_per_connection = reader.number("tasksPerConnection").map_or(1, NonZero::get);
        let timeout = read_timeout(&mut reader);
        let retry_timeout = reader.duration("retryTimeout").unwrap_or(Duration::from_secs(300));
        reader.finish()?;

        let (location, table) = location.zip(table).ok_or_else(unreported)?;
        Ok(Self {
            server: Arc::new(Server::new(location, timeout, pooled)),
            commit_table: commit_table.unwrap_or_else(|| table.sibling("swiftwater_commits")),
            table,
            upsert_key,
            version_column,
            delivery,
            batch_size,
            batch_interval,
            tasks_per_connection,
            retry_timeout,
        })
    }
}

/// Reads whichever of the three ways of naming a target the options take.
fn read_target(
    options: &Options,
    reader: &mut OptionReader,
    pooled: bool,
    environment: Environment,
) -> (Option<Location>, Option<TableName>) {
    let has = |name| options.get(name).is_some();
    let (target, table) = if has("url") || has("host") || !(has("endpoint") || has("table")) {
        reader.refuse("endpoint", "names a Lakebase database, so it cannot go with `url` or `host`");
        reader.refuse("table", "names a table in Unity Catalog; with `url` or `host`, use `dbtable`");
        // These are absent by now. Asking makes them known, as suggestions for a misspelling.
        let _ = (reader.text("endpoint"), reader.text("table"));
        return (Address::read(reader, environment).map(Location::Fixed), read_dbtable(options, reader));
    } else if has("endpoint") {
        reader.refuse("table", "names a table in Unity Catalog; with `endpoint`, use `dbtable`");
        (read_endpoint(reader), read_dbtable(options, reader))
    } else {
        for name in ["dbtable", "database"] {
            reader.refuse(name, "cannot go with `table`, which names the database and the table");
        }
        reader.parsed("table", parse_catalog_table).unzip()
    };
    (Database::read(reader, target, pooled, environment).map(|database| Location::Lakebase(Box::new(database))), table)
}

/// A server's address or a Lakebase endpoint, with no table.
pub fn read_location(options: &Options, reader: &mut OptionReader) -> Option<Location> {
    let has = |name| options.get(name).is_some();
    if has("url") || has("host") || !has("endpoint") {
        reader.refuse("endpoint", "names a Lakebase database, so it cannot go with `url` or `host`");
        return Address::read(reader, &environment).map(Location::Fixed);
    }
    let target = read_endpoint(reader);
    Database::read(reader, target, false, &environment).map(|database| Location::Lakebase(Box::new(database)))
}

fn read_endpoint(reader: &mut OptionReader) -> Option<Target> {
    let database = reader.text("database").unwrap_or_else(|| "databricks_postgres".to_owned());
    reader.parsed("endpoint", |text| Target::endpoint(text, database))
}

pub fn read_timeout(reader: &mut OptionReader) -> Duration {
    reader.parsed("timeout", |text| duration_from(Duration::from_millis(10), text)).unwrap_or(Duration::from_secs(30))
}

/// The process's own variables. An empty one counts as unset.
pub fn environment(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn read_dbtable(options: &Options, reader: &mut OptionReader) -> Option<TableName> {
    if options.get("dbtable").is_none() && options.get("table").is_none() {
        reader.required("dbtable");
    }
    reader.parsed("dbtable", TableName::parse)
}

fn parse_catalog_table(text: &str) -> Result<(Target, TableName)> {
    match text.split_once('.') {
        Some((catalog, table)) if !catalog.is_empty() && table.contains('.') => {
            Ok((Target::Catalog(catalog.to_owned()), TableName::parse(table)?))
        }
        _ => Err(Error::invalid(format!("`{text}` is not `catalog.schema.table`"))
            .with_help("outside Unity Catalog, name the table with `dbtable`")),
    }
}

pub fn duration_from(shortest: Duration, text: &str) -> Result<Duration> {
    let duration = parse_duration(text)?;
    if (shortest..=Duration::from_hours(24)).contains(&duration) {
        return Ok(duration);
    }
    Err(Error::invalid(format!("`{text}` is not between {shortest:?} and 24 hours")))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mistakes(options: &[(&str, &str)]) -> String {
        Settings::read(&options.iter().copied().collect(), &|_| None).err().expect("a mistake").to_string()
    }

    #[test]
    fn each_mistake_is_named() {
        let base = [("host", "127.0.0.1"), ("dbtable", "t")];
        for (option, expected) in [
            (("batchsize", "0"), "option `batchsize`"),
            (("batchinterval", "100"), "is not a duration"),
            (("timeout", "0s"), "is not between"),
            (("upsertkey", " , "), "names no column"),
            (("upsertkeys", "id"), "did you mean `upsertkey`?"),
            (("dbtable", "my-table"), "letters, digits and underscores"),
            (("dbtable", "a.b.c"), "is not `schema.table`"),
            (("endpoint", "shop.production"), "cannot go with `url` or `host`"),
            (("table", "c.s.t"), "use `dbtable`"),
            (("commitTable", "public.t"), "names the target itself"),
            (("sslmode", "yes"), "`verify-full`"),
            (("delivery", "once"), "`exactly_once`"),
        ] {
            let found = mistakes(&[base[0], base[1], option]);
            assert!(found.contains(expected), "{option:?}: {found}");
        }
    }

    #[test]
    fn a_target_needs_a_server_and_a_table() {
        let found = mistakes(&[]);
        assert!(found.contains("no server is named") && found.contains("`dbtable` is required"), "{found}");
    }

    #[test]
    fn lakebase_refuses_a_password_and_plain_text() {
        let found = mistakes(&[
            ("table", "c.s.t"),
            ("databricks.host", "http://127.0.0.1:1"),
            ("databricks.token", "dummy"),
            ("password", "hunter2"),
            ("sslmode", "prefer"),
        ]);
        assert!(found.contains("option `password`") && found.contains("needs TLS") && !found.contains("hunter2"));
    }
}
