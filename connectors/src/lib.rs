//! Swiftwater's sources, sinks and formats: one module for each system.

pub mod delta;
pub mod feed;
pub mod files;
pub mod formats;
pub mod kafka;
pub mod local;
mod options;
pub mod postgres;

use std::sync::Arc;

use async_trait::async_trait;
pub use options::{OptionReader, Options, suggest};
use swiftwater_engine::{Result, Sink, Source, Table};

/// A connector's options, as what `read_stream` takes. Checks them, and connects only to learn its columns.
pub trait IntoSource {
    fn into_source(self) -> Result<Arc<dyn Source>>;
}

/// A connector's options, as what `create_sink` takes. Checks them and connects to nothing.
pub trait IntoSink {
    /// Lets the pipeline take out `checkpointLocation`, which every sink accepts but its flow acts on.
    fn options_mut(&mut self) -> &mut Options;

    fn into_sink(self) -> Result<Arc<dyn Sink>>;
}

/// A connector's options, as what `read` takes. May read the table to learn its schema.
#[async_trait]
pub trait IntoTable {
    async fn into_table(self) -> Result<Arc<dyn Table>>;
}
