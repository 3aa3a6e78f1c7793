//! A connector that is chosen by its options.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use swiftwater_connectors::{IntoDestination, IntoSink, IntoSource, IntoTable, Options, suggest, with_options};
use swiftwater_engine::{Destination, Error, Result, Sink, Source, Table};

use super::connections::{self, Connection};
use super::{Format, Registry, Role};

/// A format's name or a connection's, and options as text. [`Pipeline::format`](crate::Pipeline::format) and
/// [`Pipeline::connection`](crate::Pipeline::connection) make one. It never holds a connection's secrets.
#[derive(Clone)]
#[must_use = "give it to `read_stream`, `read`, `create_sink` or `write`"]
pub struct Connector {
    registry: Registry,
    options: Options,
    /// Its name in a pipeline file.
    section: Option<String>,
}

with_options!(Connector.options);

/// What opens the connector in one role, and all that goes into it.
struct Choice<'a, Open> {
    open: Open,
    options: Options,
    connection: Option<&'a Connection>,
}

impl Connector {
    pub(super) fn new(registry: Registry) -> Self {
        Self { registry, options: Options::default(), section: None }
    }

    pub(crate) fn of_section(registry: Registry, name: &str, options: Options) -> Self {
        Self { registry, options, section: Some(name.to_owned()) }
    }

    fn choose<Open>(&self, role: Role, opener: fn(&Format) -> Option<Open>) -> Result<Choice<'_, Open>> {
        let mut options = self.options.clone();
        let connection = connections::take_name(&mut options)?;
        let connection = connection.map(|name| self.registry.connections()?.get(&name)).transpose()?;
        let mut name = options.remove("format").map(|name| name.trim().to_owned());
        if let Some(connection) = connection {
            name = Some(connection.format(name)?);
        }
        let found = name.as_deref().and_then(|name| self.registry.find(name));
        let Some((format, open)) = found.zip(found.and_then(opener)) else {
            return Err(self.no_such_format(role, name.as_deref(), found));
        };
        if let Some(connection) = connection {
            options = connection.complete(options, format.allowed)?;
        }
        Ok(Choice { open, options, connection })
    }

    fn no_such_format(&self, role: Role, name: Option<&str>, found: Option<&Format>) -> Error {
        let choices = self.registry.formats.iter().filter(|format| format.has(role));
        let choices = suggest(name.unwrap_or_default(), choices.map(|format| format.name));
        let Some(name) = name else { return Error::invalid(format!("a {role} needs a `format`")).with_help(choices) };
        let wrong = Error::invalid(format!("`{name}` is not a format of a {role}"));
        let error = match found.map(|format| (format.roles().next(), format.feature)) {
            Some((None, Some(feature))) => {
                Error::invalid(format!("the format `{name}` is not built into this program"))
                    .with_help(format!("build it with the cargo feature `{feature}` of `swiftwater`"))
            }
            Some((Some(other), _)) => wrong.with_help(match &self.section {
                Some(section) => format!("it belongs under `[{other}s.{section}]`; here, {choices}"),
                None => format!("it is one of a {other}; here, {choices}"),
            }),
            _ => wrong.with_help(choices),
        };
        error.for_option("format")
    }
}

/// Puts a mistake in one of the connection's options down to the connection.
fn blame<T>(connection: Option<&Connection>, outcome: Result<T>) -> Result<T> {
    let Some(connection) = connection else { return outcome };
    outcome.map_err(|errors| connection.claim(errors))
}

impl IntoSource for Connector {
    fn into_source(self) -> Result<Arc<dyn Source>> {
        let Choice { open, options, connection } = self.choose(Role::Source, |format| format.source)?;
        blame(connection, open(options))
    }
}

#[async_trait]
impl IntoTable for Connector {
    async fn into_table(self) -> Result<Arc<dyn Table>> {
        let Choice { open, options, connection } = self.choose(Role::Table, |format| format.table)?;
        blame(connection, open(options).await)
    }
}

impl IntoSink for Connector {
    fn into_sink(self) -> Result<Arc<dyn Sink>> {
        let Choice { open, options, connection } = self.choose(Role::Sink, |format| format.sink)?;
        blame(connection, open(options))
    }
}

impl IntoDestination for Connector {
    fn into_destination(self) -> Result<Arc<dyn Destination>> {
        let Choice { open, options, connection } = self.choose(Role::Job, |format| format.destination)?;
        blame(connection, open(options))
    }
}

impl fmt::Debug for Connector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Connector").field(&self.options).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_format_that_is_not_built_in_names_its_feature() {
        let mut registry = Registry::default();
        registry.add(Format { feature: Some("extras"), ..Format::new("extra") }).unwrap();
        let error = Connector::new(registry).option("format", "EXTRA").into_sink().err().unwrap();
        assert_eq!(error.help(), Some("build it with the cargo feature `extras` of `swiftwater`"));
    }
}
