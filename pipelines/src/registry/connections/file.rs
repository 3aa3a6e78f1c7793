//! Reads the file of connections. No message here quotes a value.

use std::path::Path;

use swiftwater_connectors::Options;
use swiftwater_engine::{Error, Result};
use toml::{Table, Value};

use super::{Connection, rules};
use crate::file::read_small_file;

pub(super) const ALLOW_LIST: &str = "externalOptionsAllowList";

pub(super) fn read(file: &Path) -> Result<Vec<Connection>> {
    let text = read_small_file(file, "a file of connections")?;
    let root: Table = text.parse().map_err(|cause: toml::de::Error| {
        let line = text.bytes().take(cause.span().map_or(0, |span| span.start)).filter(|&byte| byte == b'\n').count();
        Error::invalid(format!("{}, line {}: this is not valid TOML: {}", file.display(), line + 1, cause.message()))
    })?;
    let connections = root.iter().map(|(name, options)| {
        connection(name, options, file.parent().unwrap_or(file))
            .map_err(|error| error.context(format!("{}: connection `{name}`", file.display())))
    });
    connections.collect()
}

fn connection(name: &str, table: &Value, folder: &Path) -> Result<Connection> {
    let table = table.as_table().ok_or_else(|| {
        Error::invalid("it is not a table").with_help("put each connection's options under a heading, `[NAME]`")
    })?;
    let mut options = Options::default();
    table.iter().try_for_each(|(key, value)| flatten(key, value, &mut options))?;
    let mut list = |option| options.remove(option).map(|text| split(&text));
    let (formats, allowed) = (list("format").unwrap_or_default(), list(ALLOW_LIST));
    if formats.is_empty() {
        return Err(Error::invalid("option `format` is required").with_help("it says who may be given the secrets"));
    }
    if let Some(option) = allowed.iter().flatten().find(|option| rules::steers(option)) {
        return Err(Error::invalid(format!("`{ALLOW_LIST}` cannot hold `{option}`")).with_help(rules::WHY_NOT));
    }
    Ok(Connection { name: name.to_owned(), formats, allowed, written: options, folder: folder.to_owned() })
}

fn flatten(key: &str, value: &Value, options: &mut Options) -> Result<()> {
    match value {
        Value::Table(inner) if !inner.is_empty() => {
            return inner.iter().try_for_each(|(last, value)| flatten(&format!("{key}.{last}"), value, options));
        }
        _ if options.get(key).is_some() => return Err(Error::invalid(format!("option `{key}` is set twice"))),
        Value::String(text) => options.set(key, text),
        Value::Integer(number) => options.set(key, number),
        Value::Float(number) => options.set(key, number),
        Value::Boolean(flag) => options.set(key, flag),
        other => {
            return Err(Error::invalid(format!("option `{key}` is a TOML {}", other.type_str()))
                .with_help("put the value in quotes; a list is one string with commas, such as \"a, b\""));
        }
    }
    Ok(())
}

fn split(list: &str) -> Vec<String> {
    list.split(',').map(str::trim).filter(|entry| !entry.is_empty()).map(str::to_owned).collect()
}
