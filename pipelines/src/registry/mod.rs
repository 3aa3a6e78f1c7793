//! Connectors by name. Bundled formats and the user's own are found here alike, from Rust and from a pipeline file.

mod bundled;
mod connections;
mod connector;
mod format;

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use connections::Connections;
pub(crate) use connections::Guard;
pub use connector::Connector;
pub use format::Format;
pub(crate) use format::Role;
use swiftwater_engine::{Error, Result};

use crate::Pipeline;

/// The formats that a pipeline knows, and its named connections.
#[derive(Clone)]
pub(crate) struct Registry {
    formats: Vec<Format>,
    connections_file: Option<PathBuf>,
    connections: Arc<OnceLock<Result<Connections>>>,
}

impl Default for Registry {
    fn default() -> Self {
        Self { formats: bundled::formats(), connections_file: None, connections: Arc::default() }
    }
}

impl Registry {
    /// No format replaces another, which would be handed the secrets of that one's connections.
    pub(crate) fn add(&mut self, format: Format) -> Result<()> {
        if self.find(format.name).is_some() {
            return Err(Error::invalid(format!("there is already a format named `{}`", format.name)));
        }
        self.formats.push(format);
        Ok(())
    }

    pub(crate) fn with_connections(self, file: Option<PathBuf>) -> Self {
        Self { connections_file: file, connections: Arc::default(), ..self }
    }

    /// Reads their file the first time.
    pub(crate) fn connections(&self) -> Result<&Connections> {
        self.connections.get_or_init(|| Connections::find(self.connections_file.clone())).as_ref().map_err(Error::clone)
    }

    fn find(&self, name: &str) -> Option<&Format> {
        self.formats.iter().find(|format| format.name.eq_ignore_ascii_case(name))
    }
}

impl Pipeline {
    /// Lets [`format`](Self::format) and connections name a connector of your own.
    pub fn register_format(&mut self, format: Format) -> Result<()> {
        self.registry.add(format)
    }

    /// The connector with this name in a pipeline file. Give it options, and then read or write it like any other.
    pub fn format(&self, name: impl ToString) -> Connector {
        Connector::new(self.registry.clone()).option("format", name)
    }

    /// The connector that a named connection leads to, with that connection's address and secrets.
    pub fn connection(&self, name: impl ToString) -> Connector {
        Connector::new(self.registry.clone()).option(connections::OPTION, name)
    }

    /// The file of named connections. By default `SWIFTWATER_CONNECTIONS` names it, or else it is
    /// `swiftwater/connections.toml` in the user's folder of settings.
    #[must_use]
    pub fn connections(mut self, file: impl AsRef<Path>) -> Self {
        self.registry = self.registry.with_connections(Some(file.as_ref().to_owned()));
        self
    }
}
