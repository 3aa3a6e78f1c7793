//! Swiftwater's sources, sinks and formats: one module for each system.

#[cfg(feature = "adbc")]
pub mod adbc;
mod aws;
pub mod database;
pub mod delta;
pub mod feed;
pub mod files;
pub mod formats;
pub mod http;
pub mod kafka;
pub mod kinesis;
pub mod local;
#[cfg(feature = "mysql")]
pub mod mysql;
mod net;
mod options;
pub mod postgres;
#[cfg(any(feature = "mysql", feature = "sqlserver"))]
mod rowwise;
pub mod simple;
mod sinks;
#[cfg(feature = "sqlserver")]
pub mod sqlserver;

use std::sync::Arc;

use async_trait::async_trait;
pub use options::{OptionReader, Options, suggest};
use swiftwater_engine::{Destination, Result, Sink, Source, Table};

/// A connector's options, as what `read_stream` takes. Checks them, and connects only to learn its columns.
pub trait IntoSource {
    fn into_source(self) -> Result<Arc<dyn Source>>;
}

impl<S: Source + 'static> IntoSource for S {
    fn into_source(self) -> Result<Arc<dyn Source>> {
        Ok(Arc::new(self))
    }
}

/// A connector's options, as what `create_sink` takes. Checks them and connects to nothing.
pub trait IntoSink: TakeOption {
    fn into_sink(self) -> Result<Arc<dyn Sink>>;
}

/// Lets the pipeline take out an option that it acts on itself, such as a sink's `checkpointLocation`.
/// [`with_options!`] implements it.
pub trait TakeOption {
    fn take_option(&mut self, name: &str) -> Option<String>;
}

impl<S: Sink + 'static> IntoSink for S {
    fn into_sink(self) -> Result<Arc<dyn Sink>> {
        Ok(Arc::new(self))
    }
}

impl<S: Sink> TakeOption for S {
    fn take_option(&mut self, _: &str) -> Option<String> {
        None
    }
}

/// A connector's options, as what `read` takes. May read the table to learn its schema.
#[async_trait]
pub trait IntoTable {
    async fn into_table(self) -> Result<Arc<dyn Table>>;
}

/// A connector's options, as what `write` takes. Checks them and connects to nothing.
pub trait IntoDestination {
    fn into_destination(self) -> Result<Arc<dyn Destination>>;
}

impl IntoDestination for Arc<dyn Destination> {
    fn into_destination(self) -> Result<Arc<dyn Destination>> {
        Ok(self)
    }
}
