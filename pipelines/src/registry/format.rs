//! A format: a name, and the connector that its options fill in each role.

use std::fmt;
use std::sync::Arc;

use futures::future::BoxFuture;
use swiftwater_connectors::{IntoDestination, IntoSink, IntoSource, IntoTable, Options};
use swiftwater_engine::{Destination, Result, Sink, Source, Table};

type Open<T> = fn(Options) -> Result<Arc<T>>;
type OpenLater<T> = fn(Options) -> BoxFuture<'static, Result<Arc<T>>>;

/// What `format = "NAME"` stands for. A format has only the roles that it is given.
///
/// ```
/// # use swiftwater::{Format, prelude::*};
/// Format::new("lines").table::<Json>().source::<Json>().sink::<Console>();
/// ```
#[derive(Clone)]
#[must_use = "give it to `Pipeline::register_format` or `cli::main_with`"]
pub struct Format {
    pub(super) name: &'static str,
    /// The cargo feature without which it has no roles.
    pub(super) feature: Option<&'static str>,
    pub(super) allowed: &'static [&'static str],
    pub(super) source: Option<Open<dyn Source>>,
    pub(super) table: Option<OpenLater<dyn Table>>,
    pub(super) sink: Option<Open<dyn Sink>>,
    pub(super) destination: Option<Open<dyn Destination>>,
}

impl Format {
    /// Names ignore letter case.
    pub fn new(name: &'static str) -> Self {
        Self { name, feature: None, allowed: &[], source: None, table: None, sink: None, destination: None }
    }

    /// Makes it a stream to read.
    pub fn source<C: From<Options> + IntoSource>(self) -> Self {
        Self { source: Some(|options| C::from(options).into_source()), ..self }
    }

    /// Makes it a static table to read.
    pub fn table<C: From<Options> + IntoTable + 'static>(self) -> Self {
        Self { table: Some(|options| C::from(options).into_table()), ..self }
    }

    /// Makes it a sink for flows.
    pub fn sink<C: From<Options> + IntoSink>(self) -> Self {
        Self { sink: Some(|options| C::from(options).into_sink()), ..self }
    }

    /// Makes it a destination for batch writes and jobs.
    pub fn destination<C: From<Options> + IntoDestination>(self) -> Self {
        Self { destination: Some(|options| C::from(options).into_destination()), ..self }
    }

    /// Options of its own that a pipeline may set beside a named connection, unless that has a list of its own.
    /// Name none that decides where the secrets go.
    pub fn allow(self, options: &'static [&'static str]) -> Self {
        Self { allowed: options, ..self }
    }

    pub(super) fn has(&self, role: Role) -> bool {
        match role {
            Role::Source => self.source.is_some(),
            Role::Table => self.table.is_some(),
            Role::Sink => self.sink.is_some(),
            Role::Job => self.destination.is_some(),
        }
    }

    pub(super) fn roles(&self) -> impl Iterator<Item = Role> {
        [Role::Source, Role::Table, Role::Sink, Role::Job].into_iter().filter(|&role| self.has(role))
    }
}

impl fmt::Debug for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Format").field(&self.name).field(&Vec::from_iter(self.roles())).finish()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Role {
    Source,
    Table,
    Sink,
    Job,
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Source => "source",
            Self::Table => "table",
            Self::Sink => "sink",
            Self::Job => "job",
        })
    }
}
